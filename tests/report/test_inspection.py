import re

import numpy as np
import pytest
from PIL import Image

from saltrain.report.inspection import facts, write_contact_sheet
from tests.datasets import layouts
from tests.miniatures import dataset


def fitted(printed):
    return float(re.search(r"fitted sigma +([\d.]+)", printed)[1])


def test_counts_and_the_fitted_sigma(tmp_path, cli):
    layouts.salicon(tmp_path)
    printed = cli(f"data inspect --data.name salicon --data.root {tmp_path} --out {tmp_path / 'sheet.png'}")
    assert all(fact in printed for fact in ("48x32 (15)", "train (12), val (3)", "105, 7 an image", "15 outside"))
    assert fitted(printed) == pytest.approx(4, abs=0.1) and (tmp_path / "sheet.png").is_file()


def test_the_fitted_sigma_of_mit1003(real, cli):
    assert fitted(cli(f"data inspect --data.name mit1003 --data.root {real('mit1003_points')}")) == pytest.approx(
        24, abs=1
    )


def test_misplaced_points_are_drawn_before_they_are_refused(tmp_path, cli):
    table = layouts.table(tmp_path)["fixations"]
    table.write_text("image,x,y\n0,9,40\n0,9,20\n")
    printed = cli(
        f"data inspect --data.name table --data.root {tmp_path} --data.fixations {table} --out {tmp_path / 'out'}",
        status=2,
    )
    assert "swapped" in printed and (tmp_path / "out/table.png").is_file()


def test_images_without_points_are_counted_and_then_named():
    assert dict(facts(dataset([[], [(3, 4)], []], ids=["10", "a", "b"])))["without points"] == "2 images: 10, b"


def test_a_region_is_drawn_round_its_own_point(tmp_path):
    mask = np.zeros((30, 40), bool)
    mask[3:10, 27:34] = True
    data = dataset([[(30, 6)]], regions=[[(mask, ["a"])]], ids=[r"$\bad{x$"])
    data[0].pixels = lambda: np.zeros((30, 40, 3), np.uint8)
    write_contact_sheet(data, tmp_path / "sheet.png")
    red, green, blue = np.asarray(Image.open(tmp_path / "sheet.png").convert("RGB"), int).transpose(2, 0, 1)
    outline, point = (np.argwhere(found).mean(axis=0) for found in (blue - red > 150, red - blue > 150))
    assert outline == pytest.approx(point, abs=10)  # one pixel of the image
    assert point[0] < len(green) / 2 and point[1] > green.shape[1] / 2
