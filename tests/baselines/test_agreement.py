"""Agreement with maps made by the authors' programs, which are not part of the repository.

They are read from `$SALTRAIN_DATA/../reference/baselines`: `index.csv` and `maps/<model>/<OSIE id>.png`.
"""

import csv
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from saltrain.baselines import BASELINES

DATA = Path(os.environ.get("SALTRAIN_DATA", "absent"))
REFERENCE = DATA / ".." / "reference" / "baselines"
STIMULI = DATA / "osie" / "stimuli"

if not ((REFERENCE / "index.csv").exists() and STIMULI.exists()):
    pytest.skip("needs OSIE and the reference maps", allow_module_level=True)

FLOORS = {
    row["model"]: float(row["min_cc"]) for row in csv.DictReader((REFERENCE / "index.csv").read_text().splitlines())
}


def correlation(name, reference):
    with Image.open(STIMULI / f"{reference.stem}.jpg") as image, Image.open(reference) as original:
        saliency = Image.fromarray(BASELINES[name](np.asarray(image.convert("RGB"))))
        shrunk = saliency.resize(image.size, Image.Resampling.BILINEAR).resize(original.size, Image.Resampling.BOX)
        return np.corrcoef(np.ravel(shrunk), np.ravel(original))[0, 1]


@pytest.mark.parametrize("name", FLOORS)
def test_maps_agree_with_the_original_program(name):
    references = sorted((REFERENCE / "maps" / name).glob("*.png"))
    assert references
    assert np.mean([correlation(name, reference) for reference in references]) >= FLOORS[name]
