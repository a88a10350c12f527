"""The image signature."""

import numpy as np
from scipy.fft import dctn, idctn

from saltrain.baselines.common import checks
from saltrain.baselines.common.color import lab_d50
from saltrain.baselines.common.filters import gaussian
from saltrain.baselines.common.maps import min_max
from saltrain.baselines.common.resize import bicubic, with_width


def _signature(image: np.ndarray, width: int, blur_fraction: float, in_lab: bool) -> np.ndarray:
    checks.whole(4, 1024, width=width)
    checks.between(0, 1, blur_fraction=blur_fraction)
    small = bicubic(image, with_width(image, width))
    spectrum = dctn((lab_d50(small) if in_lab else small).astype(float), axes=(0, 1), norm="ortho")
    # A coefficient that is zero but for rounding has no sign.
    signs = np.sign(spectrum) * (np.abs(spectrum) > 1e-3)
    energy = (idctn(signs, axes=(0, 1), norm="ortho") ** 2).mean(axis=2)
    sigma = blur_fraction * width
    return min_max(gaussian(energy, int(4 * sigma + 0.5), sigma))


def signature(image: np.ndarray, *, width: int = 64, blur_fraction: float = 0.045) -> np.ndarray:
    """The energy of the Lab image rebuilt from only the signs of its cosine transform.

    Hou, Harel & Koch, "Image signature: highlighting sparse salient regions", IEEE TPAMI 34(1), 2012.

    Args:
        width: the working width.
        blur_fraction: sigma of the final blur over the width.
    """
    return _signature(image, width, blur_fraction, in_lab=True)


def signature_rgb(image: np.ndarray, *, width: int = 64, blur_fraction: float = 0.045) -> np.ndarray:
    """`signature` (Hou, Harel & Koch, IEEE TPAMI 2012) on the RGB channels."""
    return _signature(image, width, blur_fraction, in_lab=False)
