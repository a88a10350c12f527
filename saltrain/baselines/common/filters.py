"""Smoothing and Gabor kernels."""

import cv2
import numpy as np

ZEROS = cv2.BORDER_CONSTANT
REPLICATE = cv2.BORDER_REPLICATE
MIRROR = cv2.BORDER_REFLECT


def separable(image: np.ndarray, kernel: np.ndarray, border: int = ZEROS) -> np.ndarray:
    """Correlate both axes with `kernel`. An even window reaches further forward than back, as in MATLAB."""
    anchor = (len(kernel) - 1) // 2
    planes = np.asarray(image, np.float32)
    return cv2.sepFilter2D(planes, -1, kernel, kernel, anchor=(anchor, anchor), borderType=border)


def gaussian(image: np.ndarray, size: int, sigma: float, border: int = ZEROS) -> np.ndarray:
    """Blur with a sampled Gaussian of unit sum in a size x size window. A sigma of 0 means no blur."""
    if sigma == 0 or size <= 1:
        return np.asarray(image, np.float32)
    squared = (np.arange(size) - (size - 1) / 2) ** 2
    kernel = np.exp((squared.min() - squared) / (2 * sigma**2))
    return separable(image, kernel / kernel.sum(), border)


def blur(image: np.ndarray, sigma: float, border: int = MIRROR, reach: float = 4) -> np.ndarray:
    """Blur with a centred Gaussian that is cut off at `reach` sigmas."""
    return gaussian(image, 2 * int(reach * sigma + 0.5) + 1, sigma, border)


def gabor_pairs(orientations: int, radius: int, period: float, across: float, along: float) -> np.ndarray:
    """Even and odd Gabor kernels of zero mean and unit norm, shaped (2 * orientations, size, size, 1).

    `across` and `along` are the envelope's sigmas across and along the stripes.
    """
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    angles = np.arange(orientations)[:, None, None] * np.pi / orientations
    u, v = y * np.cos(angles) - x * np.sin(angles), y * np.sin(angles) + x * np.cos(angles)
    waves = np.exp(2j * np.pi * u / period - u**2 / (2 * across**2) - v**2 / (2 * along**2))
    return standardised(np.concatenate([waves.real, waves.imag])[..., None])


def standardised(filters: np.ndarray) -> np.ndarray:
    """Give each of (count, size, size, depth) filters zero mean and unit norm."""
    centred = filters - filters.mean(axis=(1, 2, 3), keepdims=True)
    return centred / np.sqrt((centred**2).sum(axis=(1, 2, 3), keepdims=True))
