"""Times opening OSIE, 10,000 generated files in SALICON's layout, and a generated table of 5 million rows."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy.io import savemat

# A process of its own for each case, so that nothing is warm and its peak memory is its own.
TIMED = """
import time; started = time.perf_counter()
from saltrain import load_dataset; imported = time.perf_counter()
data = load_dataset({arguments}); seconds = time.perf_counter() - imported
peak = int(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1]) / 1e6
print(f"{label}: {{seconds:.2f}} s after {{imported - started:.2f}} s of imports, peak {{peak:.2f}} GB")
"""


def timed(label: str, arguments: str) -> None:
    subprocess.run([sys.executable, "-c", TIMED.format(label=label, arguments=arguments)], check=True)


def write_salicon(root: Path, random: np.random.Generator) -> None:
    for folder in ("images/train", "fixations/train"):
        (root / folder).mkdir(parents=True)
    Image.new("RGB", (640, 480)).save(root / "image.jpg")
    gaze = np.empty((60, 1), [("location", object), ("timestamp", object), ("fixations", object)])
    for observer in range(60):
        points = random.integers(1, (640, 480), (10, 2), dtype=np.uint16)
        gaze[observer, 0] = (points, np.arange(10), points)
    savemat(root / "gaze.mat", {"resolution": [480, 640], "gaze": gaze})
    for stem in (f"COCO_train2014_{number:012}" for number in range(10_000)):
        (root / f"images/train/{stem}.jpg").write_bytes((root / "image.jpg").read_bytes())
        (root / f"fixations/train/{stem}.mat").write_bytes((root / "gaze.mat").read_bytes())


def write_table(root: Path, random: np.random.Generator, rows: int = 5_000_000) -> None:
    root.mkdir()
    for number in range(1000):
        Image.new("RGB", (800, 600)).save(root / f"{number}.jpg")
    table = {
        "image": pd.Categorical.from_codes(random.integers(1000, size=rows), [f"{i}.jpg" for i in range(1000)]),
        "subject": pd.Categorical.from_codes(random.integers(500, size=rows), [f"s{i}" for i in range(500)]),
        "x": random.uniform(0, 800, rows).round(1),
        "y": random.uniform(0, 600, rows).round(1),
        "duration": random.integers(50, 600, rows),
    }
    pd.DataFrame(table).to_csv(root / "gaze.csv", index=False)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, random = Path(name), np.random.default_rng(0)
        os.environ["SALTRAIN_CACHE"] = str(folder / "cache")
        timed("OSIE with regions", "'osie', split='all'")
        write_salicon(folder / "salicon", random)
        for label in ("SALICON, first time", "SALICON, indexed"):
            timed(label, f"'salicon', r'{folder / 'salicon'}'")
        write_table(folder / "table", random)
        timed("table", f"'table', r'{folder / 'table'}', sigma=24, fixations=r'{folder / 'table/gaze.csv'}'")


if __name__ == "__main__":
    main()
