"""Time the baselines on one core, and compare them with the maps of their authors' programs.

    python scripts/benchmarks/baselines.py IMAGES [--reference FOLDER] [--models gbvs bms ...]

The reference folder holds `index.csv` (model, min_cc, seconds) and `maps/<model>/<image stem>.png`. A time
covers the model and the stretch of its map to the image's size. It is the median over the images, after one
call that loads weights and compiled code.
"""

import argparse
import csv
import time
from pathlib import Path
from statistics import geometric_mean, mean, median

import cv2
import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from saltrain.baselines import BASELINES


def predict(name: str, image: np.ndarray) -> tuple[Image.Image, float]:
    start = time.perf_counter()
    saliency = Image.fromarray(BASELINES[name](image)).resize(image.shape[1::-1], Image.Resampling.BILINEAR)
    return saliency, time.perf_counter() - start


def agreement(saliency: Image.Image, reference: Path) -> float:
    with Image.open(reference) as original:
        shrunk = saliency.resize(original.size, Image.Resampling.BOX)
        return float(np.corrcoef(np.asarray(shrunk).ravel(), np.asarray(original).ravel())[0, 1])


def main() -> None:
    classics = [name for name in BASELINES if name not in ("uniform", "center")]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("images", type=Path, help="a folder of JPEG images")
    parser.add_argument("--reference", type=Path)
    parser.add_argument("--models", nargs="+", default=classics, choices=classics, metavar="NAME")
    parser.add_argument("--limit", type=int, default=8, help="how many of the images to use")
    args = parser.parse_args()
    paths = sorted(args.images.glob("*.jpg"))[: args.limit]
    if not paths:
        parser.error(f"{args.images} holds no .jpg files")
    images = [np.asarray(Image.open(path).convert("RGB")) for path in paths]
    lines = (args.reference / "index.csv").read_text().splitlines() if args.reference else []
    originals = {row["model"]: row for row in csv.DictReader(lines)}

    cv2.setNumThreads(1)
    times, speedups = [], []
    print(f"{'model':18} seconds original speed-up mean cc lowest min_cc")
    for name in args.models:
        predict(name, images[0])
        with threadpool_limits(1):
            maps, seconds = zip(*(predict(name, image) for image in images), strict=True)
        times.append(median(seconds))
        line = f"{name:18} {times[-1]:7.4f}"
        if name in originals:
            original, floor = float(originals[name]["seconds"]), float(originals[name]["min_cc"])
            speedups.append(original / times[-1])
            line += f" {original:8.2f} {speedups[-1]:8.1f}"
            files = [args.reference / "maps" / name / f"{path.stem}.png" for path in paths]
            scores = [agreement(ours, file) for ours, file in zip(maps, files, strict=True) if file.exists()]
            line += f" {mean(scores):7.4f} {min(scores):6.3f} {floor:6.2f}" if scores else ""
        print(line, flush=True)
    print(f"seconds: median {median(times):.3f}, slowest {max(times):.3f}, sum {sum(times):.2f}")
    if speedups:
        print(f"speed-up: geometric mean {geometric_mean(speedups):.1f}, least {min(speedups):.1f}")


if __name__ == "__main__":
    main()
