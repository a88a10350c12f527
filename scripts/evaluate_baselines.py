#!/usr/bin/env python
"""Score any or all of the baselines over all cores, and print a leaderboard.

    python scripts/evaluate_baselines.py [NAME...] --data.name toronto [--protocol mit] [--out DIR]

It takes the options of `saltrain evaluate`. Maps stay in the cache and scores in the output folder, so a second
or an interrupted run repeats nothing.
"""

import sys
from pathlib import Path

import saltrain
from saltrain.baselines import BASELINES
from saltrain.cli.evaluate import evaluate_and_print, parse
from saltrain.cli.main import guarded
from saltrain.evaluation.leakage import guard
from saltrain.support.files import digest
from saltrain.support.threads import cores


def run(argv: list[str]) -> None:
    named = bool(argv) and not argv[0].startswith("-")
    options = parse([*([] if named else BASELINES), "--out", "", *argv])
    data = options["data"]
    for name in [] if named else list(BASELINES):
        try:
            guard([saltrain.load_model(name)], data, options["allow_seen"])
        except saltrain.InputError:
            print(f"Left out {name}, which was fitted on these images.", file=sys.stderr)
            options["model"].remove(name)
    options["out"] = options["out"] or Path("runs", f"baselines-{data.name}-{digest(*argv)[:6]}")
    if options["workers"] is None:
        options["workers"] = cores()
    evaluate_and_print(options)


if __name__ == "__main__":
    sys.exit(guarded(run, sys.argv[1:]))
