"""Fit the linear SVMs of the `judd` and `edn` baselines on a training split.

    python scripts/fit_learned_baselines.py [--models judd edn] [--dataset osie] [--split train]

The defaults make the files that ship in saltrain/baselines/weights. As in both papers, each image gives 10
samples from the top 20% of its fixation density and 10 from the bottom 70%.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import saltrain
from saltrain.baselines import edn, judd
from saltrain.baselines.common.resize import by_area
from saltrain.baselines.common.stored import FOLDER
from saltrain.datasets.ground_truth import GroundTruth, ImageTruth
from saltrain.support.files import atomic, digest
from saltrain.support.progress import track
from saltrain.support.threads import map_in_threads

SAMPLES = 10  # of each class, from each image
FEATURES = {"judd": judd.features, "edn": edn.features}
# Judd's cost is the paper's. eDN's is chosen by cross-validation over the same training images.
COSTS = {"judd": [1.0], "edn": [1e-4, 1e-3, 1e-2, 1e-1]}


def draw_samples(name: str, truth: ImageTruth, seed: int) -> np.ndarray:
    """The features of the salient samples and then of the others."""
    features = FEATURES[name](truth.stimulus.image())
    density = by_area(truth.density.grid, features.shape[:2]).ravel()
    generator = np.random.default_rng([seed, int(truth.stimulus.pixel_digest, 16)])
    order = np.lexsort((generator.random(density.size), density))  # ties, such as zeros, fall at random
    classes = order[int(0.8 * len(order)) :], order[: int(0.7 * len(order))]
    cells = np.concatenate([generator.choice(cells, SAMPLES, replace=False) for cells in classes])
    return features[np.unravel_index(cells, features.shape[:2])]


def kept_samples(name: str, seed: int, work: Path | None, truth: ImageTruth) -> np.ndarray:
    if work is None:
        return draw_samples(name, truth, seed)
    path = work / f"{digest(name, str(seed), truth.stimulus.pixel_digest, truth.density.grid.tobytes())}.npy"
    if not path.exists():
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.save(file, draw_samples(name, truth, seed))
    return np.load(path)


def fit_weights(name: str, samples: list[np.ndarray]) -> np.ndarray:
    """Weights on the raw features. Offsets are dropped, because a map is scaled to [0, 1] anyway."""
    scaler = StandardScaler()
    features = scaler.fit_transform(np.concatenate(samples).astype(float))
    labels = np.tile(np.repeat([1, 0], SAMPLES), len(samples))
    svm = LinearSVC(dual=False, fit_intercept=name == "judd", tol=1e-3)
    search = GridSearchCV(svm, {"C": COSTS[name]}, scoring="roc_auc", cv=GroupKFold(3))
    search.fit(features, labels, groups=np.arange(len(labels)) // (2 * SAMPLES))
    print(f"{name}: C = {search.best_params_['C']:g}, cross-validated AUC {search.best_score_:.3f}")
    return (search.best_estimator_.coef_[0] / scaler.scale_).astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", nargs="+", default=list(FEATURES), choices=list(FEATURES))
    parser.add_argument("--dataset", default="osie")
    parser.add_argument("--root", type=Path)
    parser.add_argument("--source")
    parser.add_argument("--sigma", type=float)
    parser.add_argument("--split", default="train")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--work", type=Path, help="keeps each image's samples, so that a stopped run resumes")
    parser.add_argument("--out", type=Path, default=FOLDER)
    args = parser.parse_args()
    try:
        data = saltrain.load_dataset(args.dataset, args.root, args.source, args.sigma, args.split, args.limit)
    except saltrain.InputError as error:
        parser.error(str(error))
    shared = GroundTruth(data)
    stimuli = [stimulus for stimulus in data if not ImageTruth(shared, stimulus).empty]
    if len(stimuli) < 3:
        parser.error(f"Fitting needs 3 or more images with fixations, and there are {len(stimuli)}.")
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.models:
        truths = (ImageTruth(shared, stimulus) for stimulus in stimuli)
        drawn = map_in_threads(partial(kept_samples, name, args.seed, args.work), truths)
        weights = fit_weights(name, list(track(drawn, name, len(stimuli))))
        fitted = np.array(sorted(frozenset().union(*(stimulus.fingerprints for stimulus in stimuli))))
        np.savez_compressed(args.out / f"{name}.npz", weights=weights, fitted=fitted)


if __name__ == "__main__":
    main()
