"""The gaze-attentive fixation finding engine.

The authors' ten learned Gabor kernels are not available. In their place each eccentricity band uses the
energy of Gabor filters at four orientations, at a frequency that falls with acuity. The foveation and the
inhibition of return are our reading of the paper, and the maps have not been compared with the original's.
"""

from functools import cache

import cv2
import numpy as np

from saltrain.baselines.common import checks
from saltrain.baselines.common.bank import FilterBank
from saltrain.baselines.common.color import grey
from saltrain.baselines.common.filters import blur, gabor_pairs
from saltrain.baselines.common.maps import distance_from, min_max, over_max
from saltrain.baselines.common.resize import Shape, bicubic, with_longer_side

# The original saw 1024 pixels at 60 to the degree. Nothing it measures needs more than a quarter of that.
_SIDE, _PIXELS_PER_DEGREE = 256, 15
_BAND_EDGES = (1.68, 2.45, 3.45, 4.98)  # degrees of eccentricity
_BAND_MIDDLES = (0.84, 2.07, 2.95, 4.22, 6.5)
_WEIGHTS = (1.04, 1.12, 1.23, 1.30)  # luminance, contrast, and the band-pass of each


def _windowed(plane: np.ndarray, diameter: float) -> np.ndarray:
    """The mean in a circular raised-cosine window, padded with zeros."""
    reach = int(diameter / 2)
    radius = distance_from((2 * reach + 1, 2 * reach + 1), reach, reach)
    window = 1 + np.cos(np.pi * np.minimum(2 * radius / diameter, 1))
    return cv2.filter2D(plane, -1, window / window.sum(), borderType=cv2.BORDER_CONSTANT)


def _foveated(octaves: list[np.ndarray], eccentricity: np.ndarray, half_resolution: float) -> np.ndarray:
    # The working image has already lost the two finest octaves.
    level = np.clip(np.log2(1 + eccentricity / half_resolution) - 2, 0, len(octaves) - 1)
    return np.sum([np.maximum(1 - np.abs(level - i), 0) * plane for i, plane in enumerate(octaves)], axis=0)


@cache
def _gabors(band: int) -> FilterBank:
    period = _PIXELS_PER_DEGREE * (2 + _BAND_MIDDLES[band]) / 8  # 4 cycles a degree at the fovea
    return FilterBank(gabor_pairs(4, round(1.25 * period), period, period / 2, period / 2))


def _band_pass(plane: np.ndarray, bands: np.ndarray, mask: np.ndarray) -> np.ndarray:
    combined = np.zeros_like(plane)
    for band in range(bands.max() + 1):
        responses = _gabors(band).same(plane - plane[0, 0], "edge")
        magnitude = np.sqrt(np.einsum("ijk,ijk->ij", responses, responses)) * mask
        magnitude *= magnitude > 1e-3  # the scaling below would magnify rounding noise
        combined += (bands == band) * magnitude / (float(np.sqrt(np.mean(magnitude**2))) + 1e-3)
    return combined


def _border_mask(shape: Shape) -> np.ndarray:
    rows, columns = ((1 + ((np.arange(n) - (n - 1) / 2) / (0.35 * n)) ** 20) ** -0.5 for n in shape)
    return np.outer(rows, columns).astype(np.float32)


def _combined(view: np.ndarray, eccentricity: np.ndarray, mask: np.ndarray) -> np.ndarray:
    mean, mean_square = (_windowed(plane, 49 / 4) for plane in (view, view**2))
    variance = np.maximum(mean_square * (1 - 2e-6) - mean**2, 0)  # less its rounding error
    contrast = np.sqrt(variance) / np.maximum(mean, 1)
    bands = np.digitize(eccentricity, _BAND_EDGES)
    slope = np.hypot(*np.gradient(view))
    features = (
        _windowed(view, 96 / 4),
        contrast,
        _band_pass(view, bands, mask),
        _band_pass(slope, bands, mask),
    )
    return np.average([over_max(feature * mask) for feature in features], axis=0, weights=_WEIGHTS)


def gaffe(
    image: np.ndarray, *, fixations: int = 0, half_resolution: float = 2.0, center_prior: bool = True
) -> np.ndarray:
    """Luminance, contrast and the band-pass energy of both, in a foveated view of the grey image.

    Rajashekar, van der Linde, Bovik & Cormack, "GAFFE: a gaze-attentive fixation finding engine", IEEE TIP
    17(4), 2008. The image's longer side is taken to span 17 degrees, as in the paper.

    Args:
        fixations: 0 gives the combined map seen from the centre. More simulates that many fixations (the
            demonstration makes 15) and gives their density.
        half_resolution: the eccentricity in degrees at which resolution has halved.
        center_prior: whether the original's mask suppresses the outer 15% on each side.
    """
    checks.whole(0, 100, fixations=fixations)
    checks.positive(half_resolution=half_resolution)
    checks.flag(center_prior=center_prior)
    shape = with_longer_side(image, _SIDE, 16)
    plane = bicubic(grey(image), shape)
    octaves = [blur(plane, 0.5 * np.sqrt(4**level - 1)) for level in range(4)]
    mask = _border_mask(shape) if center_prior else np.ones(shape, np.float32)
    eccentricity = distance_from(shape, (shape[0] - 1) / 2, (shape[1] - 1) / 2) / _PIXELS_PER_DEGREE
    if not fixations:
        return min_max(_combined(_foveated(octaves, eccentricity, half_resolution), eccentricity, mask))
    density, unvisited = np.zeros(shape, np.float32), np.ones(shape, np.float32)
    for _ in range(fixations):
        unvisited *= 1 - 0.5 ** (eccentricity**2)  # a Gaussian two degrees wide at half height
        priority = unvisited * _combined(_foveated(octaves, eccentricity, half_resolution), eccentricity, mask)
        eccentricity = distance_from(shape, *divmod(int(priority.argmax()), shape[1])) / _PIXELS_PER_DEGREE
        density += 0.5 ** (eccentricity**2)
    return min_max(density)
