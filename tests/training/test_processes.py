"""Runs in processes of their own: killed, and distributed."""

import shlex
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

import saltrain
from tests.miniatures import TINY_OPTIONS
from tests.training.test_fit import assert_same_weights


def checkpoint_time(run):
    return (run / "last.ckpt").exists() and (run / "last.ckpt").stat().st_mtime_ns


def command(line):
    return [sys.executable, "-m", "saltrain", *shlex.split(line)]


def test_a_stopped_and_a_killed_run_resume_to_the_same_weights_and_history(tmp_path, cli):
    line = f"fit {TINY_OPTIONS} --model.frozen false --model.flip true --data.limit 40 --val.metrics cc sauc fn_auc --val.contextual false --trainer.max_epochs 7 --out "
    cli(line + str(tmp_path / "whole"))
    run, line = tmp_path / "killed", line.replace("fit ", "fit --workers 1 ")
    for stop, status in ((signal.SIGTERM, 143), (signal.SIGKILL, -9)):
        saved = checkpoint_time(run)
        with subprocess.Popen(command(line + str(run)), stderr=subprocess.DEVNULL) as process:
            while checkpoint_time(run) == saved and process.poll() is None:
                time.sleep(0.01)
            time.sleep(0.05)
            process.send_signal(stop)
        assert process.returncode == status
    assert len(pd.read_csv(run / "metrics.csv")) < 7
    assert "Resuming" in cli(line + str(run))
    assert_same_weights(run, tmp_path / "whole")
    pd.testing.assert_frame_equal(
        *(
            pd.read_csv(f / "metrics.csv").drop(columns=["seconds", "seconds_validating"])
            for f in (run, tmp_path / "whole")
        )
    )


def test_two_processes_log_the_scores_of_one_on_an_odd_validation_set(tmp_path):
    line = f"fit {TINY_OPTIONS} --model.backbone test_efficientnet --model.frozen false --model.levels 1 2 --data.limit 9 --trainer.max_epochs 1 --trainer.devices 2 --trainer.strategy ddp --device cpu --out {tmp_path}"
    finished = subprocess.run(command(line), capture_output=True, text=True, timeout=240)
    assert finished.returncode == 0, finished.stderr
    assert finished.stdout.count("The model is") == 1
    logged = pd.read_csv(tmp_path / "metrics.csv").iloc[0]
    result = saltrain.evaluate(tmp_path, saltrain.load_dataset(split="val", limit=9))
    assert [logged[f"val/{name}"] for name in result.summary["metric"]] == pytest.approx(
        result.summary["mean"].tolist(), abs=1e-5
    )
