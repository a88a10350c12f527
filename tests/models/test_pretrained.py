"""The packaged model. Its backbone is a download, so these run only with the real data."""

import numpy as np
import pytest
from PIL import Image

import saltrain
from saltrain import InputError
from saltrain.models.trained import PRETRAINED
from tests.mishaps import run


def test_it_is_small():
    assert PRETRAINED.stat().st_size < 5e6


def test_it_predicts_unseen_images_and_refuses_those_it_was_fitted_on(real, tmp_path):
    model = saltrain.load_model("pretrained")
    assert (
        saltrain.evaluate(model, saltrain.load_dataset("osie", real("osie"), limit=6), ["cc"]).summary["mean"].item()
        > 0.8
    )
    with pytest.raises(InputError, match="was fitted on"):
        saltrain.evaluate(model, saltrain.load_dataset("osie", real("osie"), split="train", limit=2))
    outcome = run(f"predict pretrained {real('osie/stimuli/1700.jpg')} --out .", tmp_path)
    assert (outcome.status, outcome.contacted) == (0, ())  # the backbones are here by now
    assert np.asarray(Image.open(tmp_path / "1700.png")).shape == (600, 800)
