"""A steerable pyramid with four third-derivative orientations (Simoncelli & Freeman, ICIP 1995).

The kernels are designed here from the pyramid's frequency responses. They have the sizes of Simoncelli's
"sp3" set but are not its published coefficients.
"""

from functools import cache

import cv2
import numpy as np


def _kernel(response: np.ndarray, size: int) -> np.ndarray:
    taps = np.roll(np.fft.ifft2(response).real, (size // 2, size // 2), axis=(0, 1))[:size, :size]
    return (taps + (response[0, 0].real - taps.sum()) / taps.size).astype(np.float32)


@cache
def _kernels() -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """The first low-pass, the low-pass before each halving, and the oriented band-passes."""
    frequencies = np.fft.fftfreq(64, 0.5)  # 1 is the Nyquist frequency
    radius = np.hypot(frequencies[:, None], frequencies)
    angle = np.arctan2(frequencies[:, None], frequencies)

    def transition(top: float) -> np.ndarray:
        return np.pi / 2 * np.log2(np.clip(2 * radius / top, 1, 2))

    bands = [1j * np.sin(transition(0.5)) * np.cos(angle - step * np.pi / 4) ** 3 for step in range(4)]
    first, low = np.cos(transition(1)), 2 * np.cos(transition(0.5))
    return _kernel(first, 9), _kernel(low, 17), [_kernel(band, 9) for band in bands]


def steerable_pyramid(plane: np.ndarray, scales: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """The high-pass residual, and the bands from fine to coarse with orientation changing fastest."""
    first, low, oriented = _kernels()
    plane = plane - plane[0, 0]  # so that a flat image gives zeros instead of rounding noise
    level = cv2.filter2D(plane, -1, first)
    residual, bands = plane - level, []
    for scale in range(scales):
        if scale:
            level = np.ascontiguousarray(cv2.filter2D(level, -1, low)[::2, ::2])
        bands += [cv2.filter2D(level, -1, kernel) for kernel in oriented]
    return residual, bands
