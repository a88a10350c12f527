"""Frequency-tuned saliency."""

import cv2
import numpy as np

from saltrain.baselines.common import checks
from saltrain.baselines.common.color import lab_d50_bytes
from saltrain.baselines.common.filters import MIRROR, gaussian
from saltrain.baselines.common.maps import min_max
from saltrain.baselines.common.resize import MAX_SIDE, to_bytes, within


def frequency_tuned(
    image: np.ndarray, *, blur_size: int = 3, blur_sigma: float = 3.0, max_side: int = MAX_SIDE
) -> np.ndarray:
    """Each pixel's squared distance in Lab from the image's mean colour.

    Achanta, Hemami, Estrada & Süsstrunk, "Frequency-tuned salient region detection", CVPR 2009.

    Args:
        blur_size: window of the blur that first removes noise and texture.
        blur_sigma: its sigma.
        max_side: larger images are shrunk to this first.
    """
    checks.odd(1, 99, blur_size=blur_size)
    checks.between(0, 200, blur_sigma=blur_sigma)
    lab = lab_d50_bytes(to_bytes(gaussian(within(image, 1, max_side), blur_size, blur_sigma, MIRROR)))
    levels = np.arange(256, dtype=np.float32)
    squares = [cv2.LUT(channel, (levels - cv2.mean(channel)[0]) ** 2) for channel in cv2.split(lab)]
    return min_max(squares[0] + squares[1] + squares[2])
