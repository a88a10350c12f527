"""Dyadic low-pass pyramids."""

import numpy as np

from saltrain.baselines.common.resize import Taps, resample

BINOMIAL = (1, 5, 10, 10, 5, 1)


def _halving_taps(length: int, kernel: tuple[int, ...]) -> Taps:
    indices = 2 * np.arange(length // 2)[:, None] + np.arange(4 - len(kernel), 4)
    weights = np.array(kernel) * ((indices >= 0) & (indices < length))
    return indices.clip(0, length - 1), weights / weights.sum(axis=1, keepdims=True)


def pyramid(image: np.ndarray, depth: int, kernel: tuple[int, ...] = BINOMIAL, smallest: int = 1) -> list[np.ndarray]:
    """Levels 0 to `depth`, each half the last. A level with a side of `smallest` or less is passed on.

    The kernel's last tap falls on input 2i + 3, and it is renormalised where taps fall outside.
    """
    levels = [image]
    for _ in range(depth):
        rows, columns = image.shape[:2]
        if min(rows, columns) > smallest:
            image = resample(image, _halving_taps(rows, kernel), _halving_taps(columns, kernel))
        levels.append(image)
    return levels
