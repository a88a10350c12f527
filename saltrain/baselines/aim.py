"""Attention by information maximisation."""

import cv2
import numpy as np

from saltrain.baselines.common import checks
from saltrain.baselines.common.filters import gaussian
from saltrain.baselines.common.maps import look_up, min_max, quantise, with_margin
from saltrain.baselines.common.resize import MAX_SIDE, bicubic, scaled, within
from saltrain.baselines.common.stored import stored_bank


def aim(
    image: np.ndarray,
    *,
    scale: float = 1.0,
    bins: int = 1000,
    blur_sigma: float = 0.0,
    max_side: int = MAX_SIDE,
) -> np.ndarray:
    """The self-information of a patch's independent components, under their histograms in this image.

    Bruce & Tsotsos, "Saliency based on information maximization", NIPS 2005.

    Args:
        scale: shrinks the image first. Benchmarks often use 0.5.
        bins: of each histogram.
        blur_sigma: of the final blur, in working pixels. Benchmarks often use 8.
        max_side: larger images are shrunk to this first.
    """
    checks.between(0.01, 1, scale=scale)
    checks.whole(2, 65536, bins=bins)
    checks.between(0, 200, blur_sigma=blur_sigma)
    bank = stored_bank("aim")
    image = within(image, 3 * bank.size, max_side)
    # An offset only shifts each histogram, and without one a flat image gives zeros instead of noise.
    centered = cv2.subtract(image, np.r_[image[0, 0], 0.0], dtype=cv2.CV_32F)
    pixels = bicubic(centered, scaled(image, scale, 3 * bank.size))
    planes = np.empty((bank.count, *bank.valid_shape(pixels)), np.float32)
    for place, block in bank.blocks(pixels):
        planes[:, *place] = block.transpose(2, 0, 1)
    information = np.zeros(planes.shape[1:], np.float32)
    for plane in planes:
        low = float(plane.min())
        gain = (bins - 1) / (float(plane.max()) - low or 1.0)
        indices, counts = quantise(plane, low - 0.5 / gain, gain, bins)
        information += look_up(-np.log(counts / plane.size + 1e-6), indices)
    return min_max(with_margin(gaussian(information, round(3.75 * blur_sigma), blur_sigma), bank.size // 2))
