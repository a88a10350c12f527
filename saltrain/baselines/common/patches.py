"""Square patches as vectors."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def patch_view(image: np.ndarray, size: int, step: int = 1) -> np.ndarray:
    """Every `step`-th patch that fits, as a view shaped (rows, columns, size, size, channels)."""
    return sliding_window_view(image, (size, size, image.shape[2]))[::step, ::step, 0]


def patch_vectors(image: np.ndarray, size: int, step: int = 1) -> np.ndarray:
    """A float32 copy of `patch_view`, shaped (rows, columns, values)."""
    patches = patch_view(image, size, step)
    return np.array(patches, np.float32, order="C").reshape(*patches.shape[:2], -1)
