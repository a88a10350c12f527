import sys

import numpy as np
import pytest

import saltrain
from saltrain import InputError
from saltrain.baselines import BASELINES, signature
from saltrain.cli.main import guarded
from scripts import evaluate_baselines


def test_parameters_follow_the_name_or_come_as_keywords(scenes):
    image = scenes[0].image()
    written, keyword = saltrain.load_model("swd:center_prior=false"), saltrain.load_model("swd", center_prior=False)
    assert written(image).shape == (240, 320)
    np.testing.assert_array_equal(written(image), keyword(image))
    scores = saltrain.evaluate(["swd", written], scenes, ["cc"]).summary
    assert scores["model"].tolist() == ["swd", "swd:center_prior=false"] and scores["mean"].nunique() == 2


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("swd:centre_prior=false", "Did you mean 'center_prior'"),
        ("swd:center_prior=maybe", "like True"),
        ("center:a=1", "no parameters"),
        ("swd:a=[", "Cannot read"),
    ],
)
def test_wrong_parameters(argument, cause):
    with pytest.raises(InputError, match=cause):
        saltrain.load_model(argument)


def test_the_script_prints_a_leaderboard_and_computes_no_map_twice(tmp_path, monkeypatch, capsys):
    calls, original = [], signature.signature

    def counted(image):
        calls.append(1)
        return original(image)

    counted.__module__ = original.__module__
    monkeypatch.setattr(signature, "signature", counted)
    monkeypatch.setattr(evaluate_baselines, "BASELINES", ["uniform", "signature"])
    monkeypatch.chdir(tmp_path)
    for options in ("", "", "--protocol mit"):
        assert (
            guarded(evaluate_baselines.run, f"--data.limit 3 --data.seed 9 --contextual false {options}".split()) == 0
        )
    printed = capsys.readouterr().out
    assert len(calls) == 3 and printed.index("signature") < printed.index("uniform")
    assert len(list(tmp_path.glob("runs/*/summary.csv"))) == 2


def test_a_baseline_from_outside_the_package(scenes, monkeypatch):
    monkeypatch.setattr(BASELINES, "_entries", dict(BASELINES._entries))
    monkeypatch.setattr(sys.modules[__name__], "red", lambda image: image[::4, ::4, 0], raising=False)
    BASELINES.register("red", f"{__name__}:red")
    assert saltrain.evaluate("red", scenes, ["cc"]).summary["mean"].item() > 0.2


def test_the_fitted_baselines_are_not_scored_on_their_training_images(real):
    with pytest.raises(InputError, match="judd was fitted on 2 of the 2"):
        saltrain.evaluate("judd", saltrain.load_dataset("osie", real("osie"), split="all", limit=2))
