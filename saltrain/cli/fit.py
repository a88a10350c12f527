"""`saltrain fit`."""

import argparse
import os
from pathlib import Path

from saltrain.cli.common import add_output
from saltrain.support.options import explained, instantiate, new_parser, parse_arguments
from saltrain.training.config import FitConfig
from saltrain.training.recipes import DEFAULT_RECIPE, read_settings


def run(argv: list[str]) -> None:
    parser = new_parser("saltrain fit", "Train a network. Options are laid over the recipe that --config names.")
    parser.add_argument(
        "--config", type=str, default=DEFAULT_RECIPE, metavar="NAME|FILE", help="See `saltrain list recipes`."
    )
    add_output(parser, "RUN")
    parser.add_class_arguments(FitConfig)
    first = argparse.ArgumentParser("saltrain fit", add_help=False, allow_abbrev=False)
    first.add_argument("--config", default=DEFAULT_RECIPE)
    with explained(parser):
        recipe = parser.parse_object({"out": ""} | read_settings(first.parse_known_args(argv)[0].config))
    recipe["out"] = None
    options = instantiate(parser, parse_arguments(parser, argv, recipe))
    out, overwrite, _ = (options.pop(name) for name in ("out", "overwrite", "config"))
    config = FitConfig(**options)

    from saltrain.training.api import fit

    folder = fit(out, config, overwrite=overwrite)
    if all(os.environ.get(name, "0") == "0" for name in ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID")):
        _print_best(folder, config.monitor)


def _print_best(folder: Path, monitor: str) -> None:
    import pandas as pd

    from saltrain.cli.printing import print_means
    from saltrain.support.output import read_record

    best = (read_record(folder) or {})["best_step"]
    for name, step in (best if isinstance(best, dict) else {"": best}).items():
        history = pd.read_csv(folder / name / "metrics.csv")
        history = history[history["step"] == step]
        logged = history.filter(regex="^val").melt().dropna()
        rows = [(*key.rsplit("/", 1), mean) for key, mean in logged.itertuples(index=False)]
        if rows:
            table = pd.DataFrame(rows, columns=["set", "metric", "mean"])
            print_means(f"Epoch {history['epoch'].item()}, chosen by --monitor {monitor}", table, "set")
        print(f"\nThe model is {folder / name}")
