"""Trains a recipe with one change at a time, and prints each one's scores on OSIE val as a Markdown table.

    python scripts/ablate.py runs/ablations --jobs 8

A row is the mean over seeds of the last epoch's scores. Finished runs are kept, so the command resumes.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

import saltrain
from saltrain.training.recipes import merged, read_settings

METRICS = ["cc", "nss", "kl", "sauc"]
ROWS = Path(__file__).with_name("ablations.yaml")


def train(folder: Path, changes: dict[str, Any], seed: int) -> pd.Series:
    """`config` names the recipe, and `first` holds the further changes of a run to start from."""
    changes = dict(changes)
    recipe = changes.pop("config", "readout")
    if first := changes.pop("first", None):
        train(folder.with_name(f"{folder.name}-first"), merged(changes, first), seed)
        changes["init"] = f"{folder}-first"
    epochs = merged(read_settings(recipe), changes)["trainer"]["max_epochs"]
    fixed = {
        "data": {"name": "osie"},
        "val": {"metrics": METRICS, "contextual": False, "overlays": 0},
        "trainer": {"check_val_every_n_epoch": epochs},
    }
    saltrain.fit(folder, recipe, monitor="last", seed=seed, **merged(fixed, changes))
    return pd.read_csv(folder / "metrics.csv").iloc[-1][[f"val/{metric}" for metric in METRICS]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--rows", type=Path, default=ROWS, help="A YAML mapping from each row's name to its changes.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--jobs", type=int, default=1, help="Runs at once. One GPU has room for several.")
    options = parser.parse_args()
    rows = yaml.safe_load(options.rows.read_text(encoding="utf-8"))
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        runs = {
            (name, seed): pool.submit(train, options.out / name.replace(" ", "_") / str(seed), changes, seed)
            for name, changes in rows.items()
            for seed in options.seeds
        }
        print(f"| change | {' | '.join(METRICS)} | range of cc over seeds |\n|{'---|' * (len(METRICS) + 2)}")
        for name in rows:
            scores = pd.DataFrame([runs[name, seed].result() for seed in options.seeds])
            cells = [*scores.mean(), scores["val/cc"].max() - scores["val/cc"].min()]
            print(f"| {name} | {' | '.join(f'{cell:.3f}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    main()
