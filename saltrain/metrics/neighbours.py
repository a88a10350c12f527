"""FN-AUC's farthest neighbours: the images whose densities correlate least with an image's own."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from saltrain.gaze.density import spread
from saltrain.gaze.fixations import PixelCounts
from saltrain.metrics.conventions import Search

MODES_PER_SIGMA = 1.5
MOST_MODES = 128
BLOCK_IMAGES = 512


@lru_cache(maxsize=64)
def _projection(pixels: int, sigma: float, modes: int) -> np.ndarray:
    """Each pixel's Gaussian in the first cosine modes of its axis."""
    cosines = np.cos(np.pi * np.outer((np.arange(pixels) + 0.5) / pixels, np.arange(modes)))
    cosines[:, 0] /= math.sqrt(2)
    cosines[:, pixels:] = 0  # a short axis has no more modes than pixels
    blocks = np.array_split(spread(pixels, pixels, sigma).weights, pixels // 1024 + 1)  # each is copied in turn
    return np.concatenate([np.ascontiguousarray(block) @ cosines.astype(np.float32) for block in blocks])


def signatures(images: Sequence[PixelCounts], sigma: float) -> np.ndarray:
    """Unit vectors whose dot products are the correlations of the images' densities.

    A density is smooth, so its low cosine modes hold almost all of it: a tenth of the numbers of a grid of every
    fourth pixel, for a smaller error. The modes span the image, so that sizes compare by relative position.
    """
    sides = np.median([image.shape for image in images], axis=0)
    down, across = (int(np.clip(MODES_PER_SIGMA * side / sigma, 16, MOST_MODES)) for side in sides)
    vectors = np.empty((len(images), down * across), np.float32)
    for vector, image in zip(vectors, images, strict=True):
        x, y = image.coordinates()
        rows = _projection(image.shape[0], sigma, down)[y] * image.counts[:, None].astype(np.float32)
        vector[:] = (rows.T @ _projection(image.shape[1], sigma, across)[x]).ravel()
        vector[0] = 0  # the mean
        vector /= np.linalg.norm(vector) or 1
    return vectors


def farthest_neighbours(
    images: Sequence[PixelCounts], sigma: float, k: int, search: Search = "exhaustive"
) -> np.ndarray:
    """For each image, the positions in `images` of its `k` farthest others, in the order that they were chosen.

    The `fast` search takes the first images whose correlation is below 0, then the least correlated.
    """
    vectors = signatures(images, sigma)
    chosen = np.empty((len(images), k), np.intp)
    pending = np.arange(len(images))
    if search == "fast" and k < BLOCK_IMAGES < len(images):
        # Most images find their neighbours among the first few, and need no other comparison.
        chosen, correlations = _choose(vectors, pending, BLOCK_IMAGES, k, search)
        pending = np.flatnonzero((correlations >= 0).any(axis=1))
    for start in range(0, len(pending), BLOCK_IMAGES):
        rows = pending[start : start + BLOCK_IMAGES]
        chosen[rows], _ = _choose(vectors, rows, len(images), k, search)
    return chosen


def _choose(
    vectors: np.ndarray, rows: np.ndarray, candidates: int, k: int, search: Search
) -> tuple[np.ndarray, np.ndarray]:
    correlations = vectors[rows] @ vectors[:candidates].T
    among = np.flatnonzero(rows < candidates)
    correlations[among, rows[among]] = np.inf
    keys = correlations
    if search == "fast":
        keys = np.where(correlations < 0, np.arange(-candidates, 0, dtype=np.float32), correlations)
    least = np.argpartition(keys, k - 1, axis=1)[:, :k]
    least = np.take_along_axis(least, np.take_along_axis(keys, least, 1).argsort(axis=1), 1)
    return least, np.take_along_axis(correlations, least, 1)
