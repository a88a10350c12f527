"""Saliency by self-resemblance.

A feature is a window of descriptors, so the dot product of two features is a box sum of descriptor products.
The features themselves, over a thousand values for each pixel, are never built.
"""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from saltrain.baselines.common import checks
from saltrain.baselines.common.color import lab_rec709
from saltrain.baselines.common.maps import min_max
from saltrain.baselines.common.resize import MAX_SIDE, bilinear, within

_DISC = np.array([[0.0788, 0.4566, 0.0788], [0.4566, 1, 0.4566], [0.0788, 0.4566, 0.0788]])


def _steering_kernels(plane: np.ndarray, sensitivity: float, smoothing: float) -> np.ndarray:
    """Nine values for each pixel that describe the local gradient structure."""
    down, across = np.gradient(plane.astype(float))
    xx, xy, yy = (cv2.filter2D(product, -1, _DISC**2) for product in (across**2, across * down, down**2))
    # The eigenvalues of this 2x2 structure tensor are the squared singular values of the gradients.
    spread = np.hypot(xx - yy, 2 * xy)
    strong, weak = np.sqrt((xx + yy + spread) / 2), np.sqrt(np.maximum(xx + yy - spread, 0) / 2)
    angle = np.arctan2(2 * xy, xx - yy) / 2
    elongation = (strong + 1) / (weak + 1)
    gain = ((strong * weak + 1e-7) / np.pi) ** sensitivity / (2 * smoothing**2)
    cos, sin, kernels = np.cos(angle), np.sin(angle), []
    for row, column in np.ndindex(3, 3):
        # The authors pair the row offset with the horizontal gradient.
        along, normal = (row - 1) * cos + (column - 1) * sin, (column - 1) * cos - (row - 1) * sin
        kernel = np.pad(np.exp(-gain * (elongation * along**2 + normal**2 / elongation)), 1, "reflect")
        kernels.append(kernel[row : row + len(plane), column : column + len(plane)])
    return np.stack(kernels, axis=-1)


def _descriptors(image: np.ndarray, size: int, margin: int, sensitivity: float, smoothing: float) -> np.ndarray:
    checks.between(0, 1, sensitivity=sensitivity)
    checks.between(0.01, 100, smoothing=smoothing)
    lab = bilinear(lab_rec709(within(image, 1, MAX_SIDE)), (size, size))
    # A grey image's a and b hold only rounding noise, which the scaling would magnify.
    planes = [min_max(plane, noise=0.01) for plane in cv2.split(lab)]
    kernels = np.concatenate([_steering_kernels(plane, sensitivity, smoothing) for plane in planes], axis=-1)
    return np.pad(kernels.astype(np.float32), [(margin, margin), (margin, margin), (0, 0)], "reflect")


def _window_products(first: np.ndarray, second: np.ndarray, window: int) -> np.ndarray:
    products = np.einsum("ijk,ijk->ij", first, second)
    sums = cv2.boxFilter(products, -1, (window, window), anchor=(0, 0), normalize=False)
    return sums[: len(sums) - window + 1, : len(sums) - window + 1]


def _resemblance(cosines: np.ndarray, sigma: float) -> np.ndarray:
    """exp((cosine - 1) / sigma^2) in place, kept clear of the slow denormal range."""
    cosines -= 1
    cosines *= 1 / sigma**2
    return np.exp(np.clip(cosines, -50, 0, out=cosines), out=cosines)


def sdsr_local(
    image: np.ndarray,
    *,
    size: int = 64,
    window: int = 9,
    neighborhood: int = 7,
    sensitivity: float = 0.42,
    smoothing: float = 0.2,
    sigma: float = 0.07,
) -> np.ndarray:
    """How little the local gradient structure resembles that of its neighbours.

    Seo & Milanfar, "Static and space-time visual saliency detection by self-resemblance", Journal of Vision
    9(12), 2009.

    Args:
        size: side of the square working image.
        window: side of the window of descriptors that forms a feature (the paper's L).
        neighborhood: side of the window that a feature is compared within (N).
        sensitivity: how much gradient strength narrows a steering kernel (alpha).
        smoothing: width of the steering kernels (h).
        sigma: how fast resemblance falls as features differ.
    """
    checks.whole(8, 512, size=size)
    checks.odd(1, 31, window=window)
    checks.odd(3, 31, neighborhood=neighborhood)
    checks.between(0.01, 100, sigma=sigma)
    reach, extent = neighborhood // 2, size + window - 1
    descriptors = _descriptors(image, size, window // 2 + reach, sensitivity, smoothing)
    norms = np.sqrt(_window_products(descriptors, descriptors, window))
    centers = descriptors[reach : reach + extent, reach : reach + extent]
    total = np.zeros((size, size), np.float32)
    for row, column in np.ndindex(neighborhood, neighborhood):
        products = _window_products(centers, descriptors[row : row + extent, column : column + extent], window)
        lengths = norms[reach:-reach, reach:-reach] * norms[row : row + size, column : column + size]
        total += _resemblance(products / lengths, sigma)
    return min_max(total.min() / total, noise=1e-3)


def sdsr_global(
    image: np.ndarray,
    *,
    size: int = 64,
    window: int = 7,
    sensitivity: float = 0.42,
    smoothing: float = 0.2,
    sigma: float = 0.07,
) -> np.ndarray:
    """`sdsr_local` (Seo & Milanfar, Journal of Vision 2009) with the whole image as the neighbourhood."""
    checks.whole(8, 192, size=size)
    checks.odd(1, 31, window=window)
    checks.between(0.01, 100, sigma=sigma)
    descriptors = _descriptors(image, size, window // 2, sensitivity, smoothing)
    gains = _window_products(descriptors, descriptors, window) ** -0.5
    lines = sliding_window_view(descriptors, window, axis=1).reshape(len(descriptors), size, -1)
    columns = np.ascontiguousarray(lines.transpose(0, 2, 1))
    total = np.zeros((size, size), np.float32)
    for gap in range(size):  # all pairs of pixels that lie this many rows apart
        rows = size - gap
        products = lines[: len(lines) - gap] @ columns[gap:]
        cosines = products[:rows].copy()
        for shift in range(1, window):
            cosines += products[shift : shift + rows]
        cosines *= gains[:rows, :, None]
        cosines *= gains[gap:, None, :]
        resemblance = _resemblance(cosines, sigma)
        total[:rows] += resemblance @ np.ones(size, np.float32)
        if gap:
            total[gap:] += np.ones(size, np.float32) @ resemblance
    return min_max(total.min() / total, noise=1e-3)
