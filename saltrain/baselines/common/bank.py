"""Correlation of an image with many filters at once.

Multiplying every patch by every filter costs size^2 per output and channel. Here a strip of rows is
Fourier-transformed down its columns, which leaves a one-dimensional correlation for each frequency, and
every step is a real matrix product. That needs three to six times less arithmetic, and unlike a
two-dimensional transform it keeps the transformed filters small and the work inside the processor's cache.
"""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_BLOCK_VALUES = 1 << 20  # of each intermediate array


def _transforms(length: int, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Matrices with `inverse @ ((forward @ signal) * (of_filter @ taps))` the valid correlation.

    A complex product takes three real ones: (a + ib)(c + id) = c(a + b) - b(c + d) + i(c(a + b) + a(d - c)).
    """
    phases = 2 * np.pi * np.outer(np.arange(length // 2 + 1), np.arange(length)) / length
    cos, sin = np.cos(phases), np.sin(phases)
    real, cos, sin = cos[[0, -1]], cos[1:-1], sin[1:-1]
    forward = np.concatenate([real, cos - sin, -sin, cos])
    of_filter = np.concatenate([real, cos, cos + sin, sin - cos])[:, :size]
    inverse = np.concatenate([real / 2, cos - sin, -cos, -sin]).T[: length - size + 1] * 2 / length
    return forward.astype(np.float32), of_filter.astype(np.float32), inverse.astype(np.float32)


class FilterBank:
    """Filters shaped (count, size, size, depth). Never changed once built, so threads may share one."""

    def __init__(self, filters: np.ndarray) -> None:
        self.count, self.size = filters.shape[:2]
        length = 16 if self.size <= 5 else 32 if self.size <= 13 else 2 * (self.size + 11)
        self._forward, of_filter, self._inverse = _transforms(length, self.size)
        taps = np.moveaxis(filters, 0, -1).astype(np.float32).reshape(self.size, -1)
        self._spectra = (of_filter @ taps).reshape(len(of_filter), -1, self.count)

    def valid_shape(self, image: np.ndarray) -> tuple[int, int]:
        return image.shape[0] - self.size + 1, image.shape[1] - self.size + 1

    def blocks(self, image: np.ndarray) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
        """The responses where the whole patch fits, as (place, rows x columns x count) pieces."""
        height, width = self.valid_shape(image)
        products, patch, _ = self._spectra.shape
        depth, step = patch // self.size, len(self._inverse)
        span = max(128, _BLOCK_VALUES // (products * max(patch, self.count)))
        lines = np.asarray(image, np.float32).reshape(len(image), -1)
        for top in range(0, height, step):
            strip = lines[top : top + step + self.size - 1]
            rows = len(strip) - self.size + 1
            windows = sliding_window_view(self._forward[:, : len(strip)] @ strip, patch, axis=1)[:, ::depth]
            for left in range(0, width, span):
                spectra = np.ascontiguousarray(windows[:, left : left + span]) @ self._spectra
                block = self._inverse[:rows] @ spectra.reshape(products, -1)
                yield (slice(top, top + rows), slice(left, left + span)), block.reshape(rows, -1, self.count)

    def valid(self, image: np.ndarray) -> np.ndarray:
        """All responses where the whole patch fits, shaped rows x columns x count."""
        responses = np.empty((*self.valid_shape(image), self.count), np.float32)
        for place, block in self.blocks(image):
            responses[place] = block
        return responses

    def same(self, image: np.ndarray, padding: Literal["constant", "edge"] = "constant") -> np.ndarray:
        """Responses at every pixel, for filters of odd size."""
        margins = [(self.size // 2, self.size // 2)] * 2 + [(0, 0)] * (image.ndim - 2)
        return self.valid(np.pad(image, margins, mode=padding))
