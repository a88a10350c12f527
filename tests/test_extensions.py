"""A package of somebody's own, as pip would install it, adds names to the commands."""

import os
import subprocess
import sys

import pandas as pd
import pytest

import saltrain
from saltrain.metrics import METRICS
from saltrain.metrics.comparison import metric

MODULE = """
from saltrain.metrics.comparison import metric

@metric(needs="fixations")
def mean_value(pair):
    return float(pair.saliency.mean)

def red(image):
    return image[..., 0]
"""
ENTRY_POINTS = """
[saltrain.metric]
mean_value = my_lab:mean_value
cc = my_lab:mean_value
[saltrain.baseline]
red = my_lab:red
gone = my_lab:gone
"""


def test_an_installed_package_adds_names_and_replaces_none(tmp_path, scenes):
    (tmp_path / "my_lab.py").write_text(MODULE)
    (info := tmp_path / "my_lab-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: my-lab\nVersion: 1\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)

    def run(*arguments):
        variables = os.environ | {"PYTHONPATH": str(tmp_path)}
        return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, env=variables)

    assert "from my_lab:red" in run("-m", "saltrain", "list", "models").stdout
    assert run("-c", "from saltrain.metrics import *").returncode == 0
    line = f"-m saltrain evaluate MODEL --metrics mean_value cc --data.limit 8 --out {tmp_path / 'out'}"
    refused = run(*line.replace("MODEL", "gone").split())
    assert refused.returncode == 2 and "my_lab:gone" in refused.stderr
    assert run(*line.replace("MODEL", "red").split()).returncode == 0
    means = pd.read_csv(tmp_path / "out/summary.csv").set_index("metric")["mean"]
    assert means["mean_value"] == pytest.approx(sum(s.image()[..., 0].mean() for s in scenes) / 8)
    assert means["cc"] == pytest.approx(
        saltrain.evaluate(lambda image: image[..., 0], scenes, ["cc"]).summary["mean"][0]
    )


def test_a_faulty_metric_is_named(scenes, monkeypatch):
    monkeypatch.setattr(METRICS, "_entries", dict(METRICS._entries))
    METRICS.register("bare", lambda pair: 1)
    METRICS.register("many", metric("density")(lambda pair: pair.saliency.values))
    for name, cause in (("bare", "bare needs the decorator"), ("many", "many must return one number")):
        with pytest.raises(saltrain.InputError, match=cause):
            saltrain.evaluate("center", scenes, [name])
    with pytest.raises(saltrain.InputError, match="Did you mean 'fixations'"):
        metric("fixation")
