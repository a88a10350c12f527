"""Adaptive whitening saliency.

The authors' source is not public. The filters' constants and the border handling are our reading of the
papers, and the maps have not been compared with the original's.
"""

import numba
import numpy as np
from scipy.fft import fft2, fftfreq, ifft2, next_fast_len

from saltrain.baselines.common import checks
from saltrain.baselines.common.color import principal_components
from saltrain.baselines.common.filters import blur
from saltrain.baselines.common.maps import min_max
from saltrain.baselines.common.resize import MAX_SIDE, Shape, within

_RADIAL_SIGMA = np.log(2) / np.sqrt(2 * np.log(2))  # in log frequency: two octaves wide at half height
_ANGULAR_SIGMA = np.radians(37.5)


def _gaussian_gain(offsets: np.ndarray, sigma: float) -> np.ndarray:
    # The floor keeps products of gains clear of the slow denormal range.
    return np.exp(np.maximum(offsets**2 * np.float32(-0.5 / sigma**2), -20))


def _log_gabors(shape: Shape, wavelengths: np.ndarray, orientations: int) -> tuple[np.ndarray, np.ndarray]:
    """The radial gain of each scale and the one-sided angular gain of each orientation."""
    down, across = fftfreq(shape[0]).astype(np.float32)[:, None], fftfreq(shape[1]).astype(np.float32)
    log_radius = np.log(down**2 + across**2 + 1e-20) / 2
    angle = np.arctan2(down, across)
    radial = [_gaussian_gain(log_radius + float(np.log(length)), _RADIAL_SIGMA) for length in wavelengths]
    turns = (np.abs(angle - step * np.pi / orientations) for step in range(orientations))
    return np.stack(radial), np.stack([_gaussian_gain(np.minimum(t, 2 * np.pi - t), _ANGULAR_SIGMA) for t in turns])


@numba.njit(nogil=True, cache=True, fastmath=True)
def _folded(spectrum: np.ndarray, gains: np.ndarray, stride: int) -> np.ndarray:
    """The spectra of every `stride`-th sample of each filter's response: the sums of their aliases."""
    height, width = spectrum.shape[0] // stride, spectrum.shape[1] // stride
    folded = np.zeros((len(gains), height, width), np.complex64)
    for row in range(len(spectrum)):
        for index in range(len(gains)):
            target = folded[index, row % height]
            for left in range(0, width * stride, width):
                values, gain = spectrum[row, left : left + width], gains[index, row, left : left + width]
                for column in range(width):
                    target[column] += values[column] * gain[column]
    return folded


def _mahalanobis(energies: np.ndarray) -> np.ndarray:
    """Each pixel's squared distance from the mean, once the planes are whitened."""
    samples = energies.reshape(len(energies), -1).astype(float)
    samples -= samples.mean(axis=1, keepdims=True)
    precision = np.linalg.pinv(samples @ samples.T / samples.shape[1], 1e-9, hermitian=True)
    return (samples * (precision @ samples)).sum(axis=0).reshape(energies.shape[1:])


def aws(
    image: np.ndarray,
    *,
    orientations: int = 4,
    scales: int = 7,
    color_scales: int = 5,
    wavelength: float = 3.0,
    blur_fraction: float = 0.021,
    samples: int = 200,
    max_side: int = MAX_SIDE,
) -> np.ndarray:
    """Local energy, whitened over colours and then over scales with the image's own statistics.

    Garcia-Diaz, Fdez-Vidal, Pardo & Dosil, "Saliency from hierarchical adaptation through decorrelation and
    variance normalization", Image and Vision Computing 30, 2012.

    Args:
        orientations: of the log-Gabor filters.
        scales: octaves for the first colour component.
        color_scales: octaves for the other two, which start one octave coarser.
        wavelength: of the finest filter, in pixels.
        blur_fraction: sigma of the final blur over the longer side.
        samples: the filters see every pixel, but their responses are read on a grid with at least this many
            points along the longer side.
        max_side: larger images are shrunk to this first.
    """
    checks.whole(1, 12, orientations=orientations, scales=scales, color_scales=color_scales)
    checks.between(2, 1000, wavelength=wavelength)
    checks.between(0, 1, blur_fraction=blur_fraction)
    checks.whole(16, samples=samples)
    image = within(image, 32, max_side)
    stride = max(1, min(max(image.shape[:2]) // samples, min(image.shape[:2]) // 16))
    height, width = (round(side / stride) for side in image.shape[:2])
    margin = max(height, width) // 16  # mirrored, against wrap-around
    rows, columns = (stride * next_fast_len(side + 2 * margin, real=True) for side in (height, width))
    before = stride * margin - stride // 2  # puts the samples in the middle of their cells
    padding = [(before, rows - before - image.shape[0]), (before, columns - before - image.shape[1])]
    wavelengths = wavelength * 2.0 ** np.arange(max(scales, color_scales + 1))
    radial, angular = _log_gabors((rows, columns), wavelengths, orientations)
    # The second whitening undoes any gain, so the colour components need no scaling of their own.
    components, variances = principal_components(image)
    total = np.zeros((height, width))
    for index in np.flatnonzero(variances > max(1e-5 * variances[0], 1e-6)):  # a grey image has only one
        spectrum = fft2(np.pad(components[..., index], padding, "symmetric"))
        gains = radial[1 : color_scales + 1] if index else radial[:scales]
        for direction in angular:
            responses = ifft2(_folded(spectrum * direction, gains, stride), overwrite_x=True)
            total += _mahalanobis(np.abs(responses[:, margin : margin + height, margin : margin + width]))
    return min_max(blur(total, blur_fraction * max(height, width)))
