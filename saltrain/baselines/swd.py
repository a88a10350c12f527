"""Spatially weighted dissimilarity."""

import numba
import numpy as np
from scipy.linalg import eigh

from saltrain.baselines.common import checks
from saltrain.baselines.common.color import ycbcr
from saltrain.baselines.common.filters import MIRROR, gaussian
from saltrain.baselines.common.maps import distance_from, min_max, over_max
from saltrain.baselines.common.patches import patch_vectors
from saltrain.baselines.common.resize import MAX_SIDE, bicubic, scaled, within


def _leading_singular_vectors(patches: np.ndarray, count: int) -> np.ndarray:
    """(count, patches) unit vectors, from the small Gram matrix of the values instead of the patches' own."""
    values = patches.shape[1]
    energies, axes = eigh(patches.T @ patches, subset_by_index=(values - count, values - 1))
    real = energies > max(1e-6 * energies[-1], 1e-3)  # a plain image spans fewer directions than are asked for
    return (axes[:, real] / np.sqrt(energies[real])).T @ patches.T


@numba.njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _dissimilarity(descriptors: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    totals, weights = np.empty_like(rows), np.empty_like(rows)
    for patch in range(len(rows)):
        for other in range(len(rows)):
            down, across = rows[other] - rows[patch], columns[other] - columns[patch]
            weights[other] = np.float32(1) / (np.float32(1) + np.sqrt(down * down + across * across))
        total = np.float32(0)
        for component in range(len(descriptors)):
            values = descriptors[component]
            for other in range(len(rows)):
                total += abs(values[other] - values[patch]) * weights[other]
        totals[patch] = total
    return totals


def swd(
    image: np.ndarray,
    *,
    patch: int = 14,
    components: int = 11,
    center_prior: bool = True,
    max_side: int = MAX_SIDE,
) -> np.ndarray:
    """How much a patch differs from all others in a few principal components, near ones counting most.

    Duan, Wu, Miao, Qing & Fu, "Visual saliency detection by spatially weighted dissimilarity", CVPR 2011.

    Args:
        patch: side of the patches that tile the image.
        components: how many principal components describe a patch.
        center_prior: whether saliency fades linearly with the distance from the centre.
        max_side: larger images are shrunk to this first.
    """
    checks.whole(4, 32, patch=patch)
    checks.whole(1, 3 * patch**2, components=components)
    checks.flag(center_prior=center_prior)
    patches = patch_vectors(ycbcr(within(image, 8 * patch, max_side)), patch, patch)
    height, width, values = patches.shape
    deviations = np.abs(patches - patches.mean(axis=(0, 1))).reshape(-1, values)
    rows, columns = np.indices((height, width), np.float32).reshape(2, -1)
    descriptors = _leading_singular_vectors(deviations, components)
    saliency = _dissimilarity(descriptors, rows, columns).reshape(height, width)
    if center_prior:
        saliency *= 1 - over_max(np.floor(distance_from((height, width), height // 2 - 1, width // 2 - 1)))
    return min_max(bicubic(gaussian(saliency, 3, 3, MIRROR), scaled(saliency, 2)))
