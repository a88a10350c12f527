"""Saliency using natural statistics."""

import numpy as np

from saltrain.baselines.common import checks
from saltrain.baselines.common.maps import min_max, with_margin
from saltrain.baselines.common.resize import MAX_SIDE, bicubic, scaled, to_bytes, within
from saltrain.baselines.common.stored import stored, stored_bank


def standardise(image: np.ndarray, scale: float) -> np.ndarray:
    """The image as the filters see it: resized, with zero mean and unit deviation over all its values."""
    pixels = to_bytes(bicubic(image, scaled(image, scale, 32))).astype(np.float32)
    # The filters sum to zero, so removing the mean only spares them rounding errors.
    return (pixels - pixels.mean()) / (float(pixels.std()) or 1.0)


def sun(image: np.ndarray, *, scale: float = 0.5, max_side: int = MAX_SIDE) -> np.ndarray:
    """How improbable a patch's independent components are among natural images.

    Zhang, Tong, Marks, Shan & Cottrell, "SUN: a Bayesian framework for saliency using natural statistics",
    Journal of Vision 8(7), 2008.

    Args:
        scale: shrinks the image first.
        max_side: larger images are shrunk to this before that.
    """
    checks.between(0.01, 1, scale=scale)
    bank, shapes = stored_bank("sun"), stored("sun")["shapes"]
    pixels = standardise(within(image, 1, max_side), scale)
    information = np.empty(bank.valid_shape(pixels), np.float32)
    weights = stored("sun")["widths"] ** -shapes
    for place, block in bank.blocks(pixels):
        for row, responses in zip(information[place], block, strict=True):
            # |f|^shape, in place and by way of the functions that NumPy vectorises.
            np.abs(responses, out=responses)
            responses += 1e-12
            np.log(responses, out=responses)
            responses *= shapes
            row[:] = np.exp(responses, out=responses) @ weights
    return min_max(with_margin(information, bank.size // 2), noise=0.5)
