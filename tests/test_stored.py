"""What each release stored still opens. The folders were written by those releases, and must never be made again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import saltrain

STORED = Path(__file__).with_name("stored")


@pytest.fixture
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / request.param, tmp_path / "copy"))


def release(version):
    return pytest.mark.parametrize("stored", [version], indirect=True)


def test_every_record_has_its_format_version():
    assert {json.loads(path.read_text())["format_version"] for path in STORED.rglob("run.json")} == {1}


@release("0.1.0")
def test_weights_give_the_stored_scores_and_maps_and_remember_their_images(stored, cli):
    result = saltrain.evaluate(["run", "center"], saltrain.load_dataset(limit=4), ["cc", "sauc"])
    assert result.scores["value"].tolist() == pytest.approx(pd.read_csv("scores/scores.csv")["value"], abs=2e-3)
    cli("predict run --data.name scenes --data.limit 1 --out again")
    np.testing.assert_allclose(*(np.array(Image.open(f"{name}/145.png"), float) for name in ("again", "maps")), atol=65)
    assert "was fitted on 8" in cli("evaluate run --data.split train --out seen", status=2)


@release("0.1.0")
def test_finished_work_is_recognised_and_reported(stored, cli):
    before = Path("scores/scores.csv").read_bytes()
    assert "already finished" in cli("fit --config run/config.yaml --out run")
    cli("evaluate run center --data.limit 4 --metrics cc sauc --out scores")
    assert Path("scores/scores.csv").read_bytes() == before
    cli("predict run --data.name scenes --data.limit 2 --out maps")
    cli("report run scores --pictures 1 --out page.html")
    assert "Learning curves" in Path("page.html").read_text()


@release("0.1.0")
@pytest.mark.filterwarnings("error::UserWarning")
def test_an_interrupted_run_resumes_to_the_stored_end(stored, cli):
    assert "Resuming" in cli("fit --config interrupted/config.yaml --out interrupted")
    resumed, whole = (pd.read_csv(f"{name}/metrics.csv") for name in ("interrupted", "run"))
    assert resumed["val/cc"].tolist() == pytest.approx(whole["val/cc"], abs=2e-3)


@release("0.2.0")
def test_a_study_concludes_from_its_stored_cells(stored, cli):
    """Its figures and page are left out of the repository for their size."""
    before = pd.read_csv("study/results.csv")
    options = "--data.name scenes --data.limit 3 --counts 1 3 --group 5 --repeats 2"
    assert "0 of 2 cells to compute" in cli(f"study congruency {options} --out study")
    pd.testing.assert_frame_equal(pd.read_csv("study/results.csv"), before)
    assert "Observers agree most in mouse" in Path("study/report.html").read_text()
