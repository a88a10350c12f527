"""Scaling, weighting and counting of the values in a map."""

import numba
import numpy as np

from saltrain.baselines.common.resize import Shape


def min_max(plane: np.ndarray, noise: float = 1e-30) -> np.ndarray:
    """Scale to [0, 1]. A plane that is flat up to rounding, or up to `noise`, becomes zero instead."""
    low, high = float(plane.min()), float(plane.max())
    if high - low <= max(1e-6 * max(abs(low), abs(high)), noise):
        return np.zeros(plane.shape, np.float32)
    return np.asarray((plane - low) / (high - low), np.float32)


def over_max(plane: np.ndarray) -> np.ndarray:
    """Divide a non-negative plane by its maximum, unless that is zero."""
    return plane / (float(plane.max()) or 1.0)


def border_ramp(plane: np.ndarray, width: int) -> np.ndarray:
    """Fade the outer `width` rows and columns linearly."""
    width = min(width, min(plane.shape) // 2)
    rows, columns = (
        np.minimum(np.minimum(steps, steps[::-1]) / (width + 1), 1)
        for steps in (np.arange(1, side + 1, dtype=np.float32) for side in plane.shape)
    )
    return plane * rows[:, None] * columns


def with_margin(plane: np.ndarray, width: int) -> np.ndarray:
    """Restore the margin that a filter could not reach, filled with the minimum."""
    return np.pad(plane, width, constant_values=plane.min())


def distance_from(shape: Shape, row: float, column: float) -> np.ndarray:
    """Each cell's Euclidean distance from a point."""
    rows, columns = np.arange(shape[0])[:, None] - row, np.arange(shape[1]) - column
    return np.sqrt(rows**2 + columns**2).astype(np.float32)


def center_distance(shape: Shape) -> np.ndarray:
    """Each cell's distance from the centre, as a share of the largest."""
    return over_max(distance_from(shape, (shape[0] - 1) / 2, (shape[1] - 1) / 2))


@numba.njit(nogil=True, cache=True)
def quantise(plane: np.ndarray, low: float, gain: float, bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Each value's bin, floor((value - low) * gain) clipped to `bins` of them, and each bin's count."""
    values = plane.ravel()
    indices = np.empty(values.size, np.uint16)
    offset, factor, last = np.float32(low), np.float32(gain), np.float32(bins - 1)
    for i in range(values.size):
        indices[i] = np.int32(min(max((values[i] - offset) * factor, np.float32(0)), last))
    counts = np.zeros(bins, np.int64)
    for index in indices:
        counts[index] += 1
    return indices.reshape(plane.shape), counts


@numba.njit(nogil=True, cache=True)
def look_up(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """`table[indices]` as float32, without NumPy's widening of the indices to 64 bits."""
    flat = indices.ravel()
    values = np.empty(flat.size, np.float32)
    for i in range(flat.size):
        values[i] = table[flat[i]]
    return values.reshape(indices.shape)


def bin_probabilities(plane: np.ndarray, bins: int) -> tuple[np.ndarray, np.ndarray]:
    """The smoothed histogram probability of each value, as a table and the indices into it.

    The table has two entries for each bin, so that its first and last hold just the values beyond the outer
    bin centres, which Torralba's and Judd's programs treat apart.
    """
    low, high = float(plane.min()), float(plane.max())
    halves, counts = quantise(plane, low, 2 * bins / max(high - low, 1e-3), 2 * bins)
    smoothed = counts.reshape(bins, 2).sum(axis=1) + 1
    return np.repeat(smoothed / smoothed.sum(), 2), halves
