"""Maps that ignore the image."""

import numpy as np


def uniform(image: np.ndarray) -> np.ndarray:
    """The same value everywhere."""
    return np.ones((1, 1), np.float32)


def center(image: np.ndarray) -> np.ndarray:
    """The centre map of the MIT benchmark: a paraboloid on a 100x100 grid."""
    squared = (np.arange(1, 101, dtype=np.float32) - 50) ** 2
    return 1 - (squared[:, None] + squared) / 5000
