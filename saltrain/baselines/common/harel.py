"""The features and the last steps of Harel's package, which his Itti-Koch model and GBVS share."""

from functools import cache

import cv2
import numpy as np

from saltrain.baselines.common.bank import FilterBank
from saltrain.baselines.common.filters import REPLICATE, blur, gabor_pairs
from saltrain.baselines.common.maps import border_ramp, min_max
from saltrain.baselines.common.pyramid import pyramid


def color_pyramid(image: np.ndarray, depth: int) -> list[np.ndarray]:
    """Levels 2 to `depth` of (R, G, B, max(R, G, B)), in [0, 1]."""
    red, green, blue = cv2.split(image)
    planes = cv2.merge([red, green, blue, np.maximum(np.maximum(red, green), blue)])
    return [level / np.float32(255) for level in pyramid(planes, depth, smallest=10)[2:]]


@cache
def _gabors(orientations: int) -> FilterBank:
    return FilterBank(gabor_pairs(orientations, radius=13, period=np.pi, across=2, along=4))


def orientation_maps(intensity: np.ndarray, orientations: int) -> list[np.ndarray]:
    # The kernels ignore a constant, and without it a flat image gives zeros instead of rounding noise.
    responses = np.abs(_gabors(orientations).same(intensity - intensity[0, 0], "edge"))
    return [border_ramp(responses[..., i] + responses[..., orientations + i], 13) for i in range(orientations)]


def smoothed(total: np.ndarray, blur_fraction: float) -> np.ndarray:
    return min_max(blur(min_max(border_ramp(total, 4)), blur_fraction * max(total.shape), REPLICATE, reach=2))
