"""Learn the ICA filter banks of AIM, SUN and ICL from the images of a training split.

    python scripts/learn_filters.py [--models aim sun icl] [--dataset osie] [--split train]

No fixations are used. The defaults make the files that ship in saltrain/baselines/weights.
"""

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln
from sklearn.decomposition import FastICA

import saltrain
from saltrain.baselines.common.patches import patch_view
from saltrain.baselines.common.resize import bicubic
from saltrain.baselines.common.stored import FOLDER
from saltrain.baselines.sun import standardise


class Recipe(NamedTuple):
    prepare: Callable[[np.ndarray], np.ndarray]  # the image as the model's filters see it
    size: int
    filters: int
    patches: int
    zero_sum: bool = False


RECIPES = {
    "aim": Recipe(lambda image: image / np.float32(255), size=21, filters=25, patches=100_000),
    "sun": Recipe(lambda image: standardise(image, 0.5), size=11, filters=362, patches=100_000, zero_sum=True),
    "icl": Recipe(lambda image: bicubic(image, (80, 120)) / 255, size=8, filters=192, patches=120_000),
}


def sample_patches(images: Iterable[np.ndarray], recipe: Recipe, each: int, seed: int) -> np.ndarray:
    generator, samples = np.random.default_rng(seed), []
    for image in images:
        patches = patch_view(recipe.prepare(image), recipe.size)
        rows, columns = (generator.integers(side, size=each) for side in patches.shape[:2])
        samples.append(patches[rows, columns].reshape(each, -1))
    vectors = np.concatenate(samples)
    return vectors - vectors.mean(axis=1, keepdims=True) if recipe.zero_sum else vectors


def independent_filters(patches: np.ndarray, count: int, iterations: int, seed: int) -> np.ndarray:
    """Filters whose responses are independent and have unit variance, within the leading components."""
    centred = patches - patches.mean(axis=0, dtype=float)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    whitening = axes[:, -count:] / np.sqrt(variances[-count:])
    ica = FastICA(whiten=False, max_iter=iterations, tol=1e-3, random_state=seed)
    ica.fit((centred @ whitening).astype(np.float32))
    print(f"  {variances[-count:].sum() / variances.sum():.1%} of the variance, {ica.n_iter_} iterations")
    return ica.components_ @ whitening.T


def fit_generalised_gaussians(responses: np.ndarray) -> dict[str, np.ndarray]:
    """For each column, the density exp(-|f / width|^shape) with the same first two absolute moments."""
    first, second = np.abs(responses).mean(axis=0, dtype=float), (responses**2).mean(axis=0, dtype=float)
    grid = np.geomspace(0.1, 4, 2000)
    ratios = np.exp(2 * gammaln(2 / grid) - gammaln(1 / grid) - gammaln(3 / grid))
    shapes = np.interp(first**2 / second, ratios, grid)
    return {"shapes": shapes, "widths": first * np.exp(gammaln(1 / shapes) - gammaln(2 / shapes))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", nargs="+", default=list(RECIPES), choices=list(RECIPES))
    parser.add_argument("--dataset", default="osie")
    parser.add_argument("--root", type=Path)
    parser.add_argument("--split", default="train")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--patches", type=int, help="how many to learn from, in place of each recipe's own")
    parser.add_argument("--iterations", type=int, default=200, help="the most that FastICA may take")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=FOLDER)
    args = parser.parse_args()
    try:
        data = saltrain.load_dataset(args.dataset, root=args.root, split=args.split, limit=args.limit)
    except saltrain.InputError as error:
        parser.error(str(error))
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.models:
        recipe = RECIPES[name]._replace(patches=args.patches or RECIPES[name].patches)
        print(f"{name}: {recipe.patches} patches from {len(data)} images", flush=True)
        images = (stimulus.image() for stimulus in data)
        patches = sample_patches(images, recipe, -(-recipe.patches // len(data)), args.seed)
        filters = independent_filters(patches, recipe.filters, args.iterations, args.seed).astype(np.float32)
        arrays: dict[str, Any] = {"filters": filters.reshape(-1, recipe.size, recipe.size, 3)}
        if name == "sun":
            arrays |= fit_generalised_gaussians(patches @ filters.T)
        np.savez_compressed(args.out / f"{name}.npz", **{k: v.astype(np.float32) for k, v in arrays.items()})


if __name__ == "__main__":
    main()
