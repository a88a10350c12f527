"""Saliency from region covariances."""

import cv2
import numpy as np

from saltrain.baselines.common import checks
from saltrain.baselines.common.color import channel_mean, lab_linear
from saltrain.baselines.common.filters import MIRROR, ZEROS, blur
from saltrain.baselines.common.maps import distance_from, min_max, over_max
from saltrain.baselines.common.patches import patch_vectors, patch_view
from saltrain.baselines.common.resize import bicubic, bilinear, with_longer_side

_SIDE = 512
_BLOCKS = (8, 16, 32, 64, 128)
_REACH = 3  # in blocks


def _features(image: np.ndarray, seed: int) -> np.ndarray:
    # The noise keeps the covariance of a flat block invertible.
    noise = np.random.default_rng(seed).standard_normal((_SIDE, _SIDE, 3), np.float32)
    pixels = bicubic(image, (_SIDE, _SIDE)) + 2 * noise
    intensity = channel_mean(pixels)
    slopes = [np.abs(cv2.Sobel(intensity, -1, dx, 1 - dx, ksize=1, borderType=MIRROR)) for dx in (1, 0)]
    return cv2.merge([*cv2.split(lab_linear(pixels)), *slopes, *np.indices((_SIDE, _SIDE), np.float32)])


def _block_moments(features: np.ndarray, block: int) -> tuple[np.ndarray, np.ndarray]:
    """Means and covariances. As in the original, a block reaches one pixel into the next, and not row 0."""
    planes = np.zeros((_SIDE + 1, _SIDE + 1, 8), np.float32)
    planes[1:-1, 1:-1, :7], planes[1:-1, 1:-1, 7] = features[1:, 1:], 1
    windows = patch_vectors(planes, block + 1, block).reshape((_SIDE // block) ** 2, -1, 8)
    # Measuring from a pixel of the block keeps single precision accurate. The plane of ones does the sums.
    origins = windows[:, block + 2, None] * (np.arange(8) < 7)
    windows -= windows[..., 7:] @ origins
    sums = (windows.transpose(0, 2, 1) @ windows).astype(float)
    moments = sums[:, :7] / sums[:, 7:, 7:]
    means = moments[..., 7]
    return means + origins[:, 0, :7], moments[..., :7] - means[:, :, None] * means[:, None]


def _neighbours(block: int) -> tuple[np.ndarray, np.ndarray]:
    """Each block's neighbours, -1 where they lie outside, and the weight of each direction."""
    count = _SIDE // block
    indices = np.pad(np.arange(count**2).reshape(count, count), _REACH, constant_values=-1)
    neighbours = patch_view(indices[..., None], 2 * _REACH + 1).reshape(count**2, -1)
    separation = block * distance_from((2 * _REACH + 1, 2 * _REACH + 1), _REACH, _REACH).ravel()
    return np.ascontiguousarray(neighbours[:, separation > 0]), 1 / (1 + separation[separation > 0])


def _covariance_distances(
    covariances: np.ndarray, neighbours: np.ndarray, weights: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """Weighted distances sqrt(sum(ln^2 eigenvalue)), or infinity for those not among the `wanted` smallest.

    Eigenvalues are the whole cost, so they are found only where a lower bound cannot rule a neighbour out.
    """
    factors = np.linalg.cholesky(covariances + 1e-6 * np.eye(7))
    whiteners = np.linalg.inv(factors)
    bounds = weights * _lower_bounds(factors, whiteners, neighbours)
    distances = np.full(neighbours.shape, np.inf)
    blocks = np.arange(len(neighbours))
    for rank, slots in enumerate(bounds.argsort(axis=1).T):
        if rank >= wanted.max():
            limits = np.sort(distances[blocks], axis=1)[np.arange(len(blocks)), wanted[blocks] - 1]
            blocks = blocks[bounds[blocks, slots[blocks]] < limits]
        slot = slots[blocks]
        ratios = whiteners[blocks] @ factors[neighbours[blocks, slot]]
        eigenvalues = np.maximum(np.linalg.eigvalsh(ratios @ ratios.transpose(0, 2, 1)), 1e-30)
        distances[blocks, slot] = weights[slot] * np.linalg.norm(np.log(eigenvalues), axis=1)
    return distances


def _lower_bounds(factors: np.ndarray, whiteners: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Values that the distances to the neighbours are never under, and infinity outside the image."""
    covariances = (factors @ factors.transpose(0, 2, 1)).reshape(-1, 49)
    inverses = (whiteners.transpose(0, 2, 1) @ whiteners).reshape(-1, 49)
    diagonals = 2 * np.log(np.diagonal(factors, axis1=1, axis2=2))
    bounds = np.empty(neighbours.shape)
    for slot, others in enumerate(neighbours.T):
        # Given the sum of eigenvalue + 1 / eigenvalue, the distance is least when one eigenvalue has it all.
        traces = np.vecdot(covariances, inverses[others]) + np.vecdot(inverses, covariances[others])
        # By Weyl's inequality, a triangular matrix's singular values spread more than its diagonal.
        gaps = diagonals - diagonals[others]
        bounds[:, slot] = np.maximum(np.arccosh(np.maximum(traces / 2 - 6, 1)), np.sqrt(np.vecdot(gaps, gaps)))
    return np.where(neighbours < 0, np.inf, bounds)


def _sigma_point_distances(means: np.ndarray, covariances: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    # Of the 15 points mean +- column, the cross terms cancel and leave these two parts.
    factors = np.linalg.cholesky(14.2 * (covariances + 0.001 * np.eye(7))).reshape(-1, 49)
    points = np.c_[np.sqrt(15) * means, np.sqrt(2) * factors]
    distances = np.stack([np.linalg.norm(points - points[others], axis=1) for others in neighbours.T], axis=1)
    return np.where(neighbours < 0, np.inf, distances)


def _block_saliency(features: np.ndarray, block: int, quantile: float, sigma_points: bool) -> np.ndarray:
    means, covariances = _block_moments(features, block)
    neighbours, weights = _neighbours(block)
    wanted = np.maximum(((neighbours >= 0).sum(axis=1) * quantile + 1e-9).astype(int), 1)
    if sigma_points:
        distances = weights * _sigma_point_distances(means, covariances, neighbours)
    else:
        distances = _covariance_distances(covariances, neighbours, weights, wanted)
    sums = np.sort(distances, axis=1).cumsum(axis=1)[np.arange(len(wanted)), wanted - 1]
    return (sums / wanted).reshape(_SIDE // block, -1)


def covsal(
    image: np.ndarray,
    *,
    sigma_points: bool = False,
    quantile: float = 0.1,
    center_prior: bool = True,
    blur_fraction: float = 0.02,
    seed: int = 0,
) -> np.ndarray:
    """How far a block's feature covariance is from those of its most similar neighbours, at five scales.

    Erdem & Erdem, "Visual saliency estimation by nonlinearly integrating features using region covariances",
    Journal of Vision 13(4), 2013.

    Args:
        sigma_points: compare means as well as covariances, the paper's second model.
        quantile: the share of a block's neighbours that count as most similar.
        center_prior: whether each scale fades linearly with the distance from the centre.
        blur_fraction: sigma of the final blur over the width.
        seed: of the faint noise that the model adds to the image.
    """
    checks.flag(sigma_points=sigma_points, center_prior=center_prior)
    checks.between(0, 1, quantile=quantile, blur_fraction=blur_fraction)
    checks.whole(0, seed=seed)
    features = _features(image, seed)
    product = np.ones((256, 256), np.float32)  # four samples to the finest block are enough
    for block in _BLOCKS:
        saliency = _block_saliency(features, block, quantile, sigma_points)
        if center_prior:
            middle = (len(saliency) - 1) / 2
            saliency *= 1 - block * distance_from(saliency.shape, middle, middle) / (255 * np.sqrt(2))
        product *= bicubic(over_max(saliency), product.shape)
    stretched = bilinear(product, with_longer_side(image, 256, 8))
    sigma = blur_fraction * stretched.shape[1]
    return min_max(blur(stretched, sigma, ZEROS, reach=2))
