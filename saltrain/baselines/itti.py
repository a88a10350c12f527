"""The Itti-Koch model as Harel's GBVS package implements it."""

import numpy as np

from saltrain.baselines.common import checks
from saltrain.baselines.common.harel import color_pyramid, orientation_maps, smoothed
from saltrain.baselines.common.maps import min_max
from saltrain.baselines.common.resize import MAX_SIDE, Shape, bicubic, with_longer_side, within


def _features(level: np.ndarray, channel: str, orientations: int) -> list[np.ndarray]:
    red, green, blue, intensity = np.moveaxis(level, -1, 0)
    if channel == "I":
        return [intensity]
    if channel == "O":
        return orientation_maps(intensity, orientations)
    divisor = np.where(intensity > 0, intensity, np.inf)
    return [np.abs(blue - np.minimum(red, green)) / divisor, np.abs(red - green) / divisor]


def _promote_lone_peaks(plane: np.ndarray) -> np.ndarray:
    """The operator N: a map counts for more when its highest peak stands above its other ones."""
    plane = 10 * min_max(plane, noise=1e-11)
    inner = plane[1:-1, 1:-1]
    neighbours = np.maximum.reduce([plane[:-2, 1:-1], plane[2:, 1:-1], plane[1:-1, :-2], plane[1:-1, 2:]])
    peaks = inner[(inner >= 1) & (inner >= neighbours)]
    if len(peaks) > 1:
        return plane * (10 - peaks.mean()) ** 2
    return plane * 100 if len(peaks) else plane


def _conspicuity(levels: list[np.ndarray], channel: str, orientations: int, shape: Shape) -> np.ndarray:
    features = [_features(level, channel, orientations) for level in levels]
    total = np.zeros(shape, np.float32)
    for fine, coarse in zip(features, features[2:], strict=False):
        for center, surround in zip(fine, coarse, strict=True):
            contrast = (center - bicubic(surround, center.shape)) ** 2
            total += _promote_lone_peaks(bicubic(contrast, shape))
    return _promote_lone_peaks(total)


def itti(
    image: np.ndarray,
    *,
    channels: str = "CIO",
    orientations: int = 4,
    blur_fraction: float = 0.03,
    max_side: int = MAX_SIDE,
) -> np.ndarray:
    """Centre-surround contrast of colour, intensity and orientation, weighted towards lone peaks.

    Itti, Koch & Niebur, "A model of saliency-based visual attention for rapid scene analysis", IEEE TPAMI
    20(11), 1998.

    Args:
        channels: any of C (colour), I (intensity) and O (orientation).
        orientations: how many Gabor orientations.
        blur_fraction: sigma of the final blur over the longer side.
        max_side: larger images are shrunk to this first.
    """
    checks.letters("CIO", channels=channels)
    checks.whole(1, 16, orientations=orientations)
    checks.between(0, 1, blur_fraction=blur_fraction)
    image = within(image, 128, max_side)
    shape = with_longer_side(image, int(max(image.shape[:2]) / 8 + 0.5))
    levels = color_pyramid(image, 5)
    maps = [_conspicuity(levels, channel, orientations, shape) for channel in sorted(set(channels))]
    return smoothed(np.sum(maps, axis=0), blur_fraction)
