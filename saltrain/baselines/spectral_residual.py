"""The spectral residual."""

import numpy as np
from scipy.fft import fft2, ifft2

from saltrain.baselines.common import checks
from saltrain.baselines.common.color import grey
from saltrain.baselines.common.filters import REPLICATE, gaussian, separable
from saltrain.baselines.common.maps import min_max
from saltrain.baselines.common.resize import bicubic, with_width


def spectral_residual(image: np.ndarray, *, width: int = 64, window: int = 3, blur_sigma: float = 2.5) -> np.ndarray:
    """The energy of the grey image once the smooth part of its log spectrum is removed.

    Hou & Zhang, "Saliency detection: a spectral residual approach", CVPR 2007.

    Args:
        width: the working width.
        window: side of the mean filter on the log spectrum.
        blur_sigma: of the final blur, in working pixels.
    """
    checks.whole(4, 1024, width=width)
    checks.odd(1, 99, window=window)
    checks.between(0, 200, blur_sigma=blur_sigma)
    spectrum = fft2(bicubic(grey(image), with_width(image, width)).astype(float) / 255)
    # Drawn shapes have exact zeros in their spectra, whose logarithms would swamp their neighbours.
    # The floor is the amplitude of one grey level in one pixel.
    amplitude = np.log(np.maximum(np.abs(spectrum), 1 / 255))
    trend = separable(amplitude, np.full(window, 1 / window), REPLICATE)
    energy = np.abs(ifft2(spectrum * np.exp(-trend))) ** 2
    return min_max(gaussian(energy, int(4 * blur_sigma + 0.5), blur_sigma))
