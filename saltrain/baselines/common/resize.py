"""Resizing as MATLAB does it, and the choice of a working size.

Several models keep only the signs or phases of a small image's spectrum, so the kernel matters. OpenCV's
cubic resize does not antialias, and Pillow's needs a full-size float copy of each channel.
"""

import math

import cv2
import numba
import numpy as np

from saltrain.baselines.common import checks

Shape = tuple[int, int]
Taps = tuple[np.ndarray, np.ndarray]  # for each output sample, its input indices and their weights

MAX_SIDE = 2048  # models that work at full resolution shrink anything larger


@numba.njit(nogil=True, cache=True, fastmath=True)
def _mix_rows(source: np.ndarray, indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    mixed = np.zeros((len(indices), source.shape[1]), np.float32)
    for row in range(len(indices)):
        target = mixed[row]
        for tap in range(indices.shape[1]):
            line, weight = source[indices[row, tap]], weights[row, tap]
            for column in range(len(target)):
                target[column] += weight * np.float32(line[column])
    return mixed


def resample(image: np.ndarray, rows: Taps, columns: Taps) -> np.ndarray:
    """Apply a separable linear map, given by its taps along each axis."""
    planes = np.ascontiguousarray(image, np.uint8 if image.dtype == np.uint8 else np.float32)
    for indices, weights in (rows, columns):
        mixed = _mix_rows(planes.reshape(len(planes), -1), indices, weights.astype(np.float32))
        planes = cv2.transpose(mixed.reshape(len(indices), *planes.shape[1:]))
    return planes


def _keys(distance: np.ndarray) -> np.ndarray:
    near = (1.5 * distance - 2.5) * distance**2 + 1
    far = ((2.5 - 0.5 * distance) * distance - 4) * distance + 2
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _taps(source: int, target: int, cubic: bool) -> Taps:
    step = source / target
    widening = max(step, 1)
    radius = widening * (2 if cubic else 1)
    centres = (np.arange(target)[:, None] + 0.5) * step - 0.5
    indices = np.ceil(centres - radius).astype(np.int64) + np.arange(math.ceil(2 * radius))
    distance = np.abs(indices - centres) / widening
    weights = _keys(distance) if cubic else np.maximum(1 - distance, 0)
    indices %= 2 * source
    return np.minimum(indices, 2 * source - 1 - indices), weights / weights.sum(axis=1, keepdims=True)


def _resize(image: np.ndarray, shape: Shape, cubic: bool) -> np.ndarray:
    # Averaging a huge side down first bounds the memory, and at 8 samples to 1 barely changes the kernel.
    rows, columns = (min(side, max(2 * MAX_SIDE, 8 * target)) for side, target in zip(image.shape, shape, strict=False))
    if (rows, columns) != image.shape[:2]:
        image = by_area(image, (rows, columns))
    return resample(image, _taps(rows, shape[0], cubic), _taps(columns, shape[1], cubic))


def bicubic(image: np.ndarray, shape: Shape) -> np.ndarray:
    """Keys' kernel, widened when shrinking, with mirrored edges. At most four channels."""
    if image.shape[:2] == shape:
        return image.astype(np.float32)
    return _resize(image, shape, cubic=True)


def bilinear(image: np.ndarray, shape: Shape) -> np.ndarray:
    """The triangle kernel, widened when shrinking, with mirrored edges. At most four channels."""
    if shape[0] >= image.shape[0] and shape[1] >= image.shape[1]:
        return cv2.resize(np.asarray(image, np.float32), shape[::-1], interpolation=cv2.INTER_LINEAR)
    return _resize(image, shape, cubic=False)


def nearest(plane: np.ndarray, shape: Shape) -> np.ndarray:
    rows, columns = (
        ((np.arange(target) + 0.5) * source / target).astype(int)
        for source, target in zip(plane.shape, shape, strict=True)
    )
    return plane[rows][:, columns]


def by_area(image: np.ndarray, shape: Shape) -> np.ndarray:
    """Area averaging, which keeps the type."""
    return cv2.resize(image, shape[::-1], interpolation=cv2.INTER_AREA)


def scaled(image: np.ndarray, factor: float, least: int = 1) -> Shape:
    """The image's shape times `factor`, rounded up, with no side under `least`."""
    rows, columns = (max(math.ceil(side * factor - 1e-9), least) for side in image.shape[:2])
    return rows, columns


def with_longer_side(image: np.ndarray, side: int, least: int = 1) -> Shape:
    """The image's shape scaled to a longer side of `side`, with no side under `least`."""
    factor = side / max(image.shape[:2])
    rows, columns = (max(int(length * factor + 0.5), least) for length in image.shape[:2])
    return rows, columns


def with_width(image: np.ndarray, width: int) -> Shape:
    """The image's shape scaled to `width`. A sliver is cut off at 16 widths, or it would grow without end."""
    return min(scaled(image, width / image.shape[1])[0], 16 * width), width


def within(image: np.ndarray, min_side: int, max_side: int) -> np.ndarray:
    """The 8-bit image itself if its sides lie within the limits, and otherwise resized so that they do.

    The aspect ratio is kept unless it breaks both limits.
    """
    checks.whole(32, max_side=max_side)
    shorter, longer = sorted(image.shape[:2])
    if shorter >= min_side and longer <= max_side:
        return np.ascontiguousarray(image)
    side = min(max_side, math.ceil(longer * max(1, min_side / shorter)))
    shape = with_longer_side(image, side, min_side)
    return by_area(image, shape) if side < longer else to_bytes(bilinear(image, shape))


def to_bytes(image: np.ndarray) -> np.ndarray:
    """Round and clip to 8 bits."""
    return cv2.convertScaleAbs(np.maximum(image, 0))
