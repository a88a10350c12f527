"""The scripts that make the learned files, and what those files record."""

import os
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import saltrain
from saltrain.baselines import FITTED, fitted_fingerprints
from saltrain.baselines.common.stored import stored

SCRIPTS = Path(__file__).parents[2] / "scripts"


def run(monkeypatch, script, *arguments):
    monkeypatch.setattr(sys, "argv", [script, "--dataset", "scenes", *map(str, arguments)])
    runpy.run_path(str(SCRIPTS / script), run_name="__main__")


@pytest.fixture(scope="module")
def learning():
    return runpy.run_path(str(SCRIPTS / "learn_filters.py"))


def test_ica_unmixes_sparse_sources(learning):
    generator = np.random.default_rng(0)
    mixing = generator.normal(size=(4, 12))
    patches = generator.laplace(scale=0.5**0.5, size=(20_000, 4)) @ mixing
    gains = np.abs(learning["independent_filters"](patches, 4, iterations=200, seed=0) @ mixing.T)
    np.testing.assert_allclose(gains[np.argsort(gains.argmax(axis=1))], np.eye(4), atol=0.06)


def test_generalised_gaussians_are_recovered(learning):
    responses = stats.gennorm.rvs([0.7, 1.5], scale=[0.4, 3], size=(200_000, 2), random_state=0)
    fit = learning["fit_generalised_gaussians"](responses)
    np.testing.assert_allclose([fit["shapes"], fit["widths"]], [[0.7, 1.5], [0.4, 3]], rtol=0.05)


@pytest.mark.filterwarnings("ignore:FastICA did not converge")
def test_learned_filters_have_the_shipped_layout(monkeypatch, tmp_path):
    run(monkeypatch, "learn_filters.py", "--limit", 4, "--patches", 2000, "--iterations", 2, "--out", tmp_path)
    for name in ("aim", "sun", "icl"):
        with np.load(tmp_path / f"{name}.npz") as arrays:
            assert {key: array.shape for key, array in arrays.items()} == {
                key: array.shape for key, array in stored(name).items()
            }
            assert all(np.isfinite(array).all() for array in arrays.values())


def test_fitting_records_its_images_and_resumes(monkeypatch, tmp_path):
    for out in ("first", "resumed"):
        options = ("--models", "judd", "--limit", 4, "--work", tmp_path / "work", "--out", tmp_path / out)
        run(monkeypatch, "fit_learned_baselines.py", *options)
        monkeypatch.setattr("saltrain.baselines.judd.features", None)  # the second run must not need them
    data = saltrain.load_dataset("scenes", split="train", limit=4)
    with np.load(tmp_path / "first/judd.npz") as first, np.load(tmp_path / "resumed/judd.npz") as resumed:
        assert set(first["fitted"]) == {name for stimulus in data for name in stimulus.fingerprints}
        assert first["weights"].shape == stored("judd")["weights"].shape
        np.testing.assert_array_equal(first["weights"], resumed["weights"])


def test_unfitted_baselines_have_seen_no_fixations():
    assert fitted_fingerprints("gbvs") == frozenset()


@pytest.mark.skipif(not Path(os.environ.get("SALTRAIN_DATA", "absent"), "osie").exists(), reason="needs OSIE")
@pytest.mark.parametrize("name", FITTED)
def test_shipped_weights_were_fitted_on_the_training_split_alone(name):
    fitted = fitted_fingerprints(name)
    for stimulus in saltrain.load_dataset("osie", split="all"):
        assert (stimulus.file_digest in fitted) == (stimulus.split == "train")
