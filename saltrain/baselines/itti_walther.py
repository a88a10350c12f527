"""The Itti-Koch model as Walther's SaliencyToolbox implements it."""

from functools import cache

import cv2
import numpy as np

from saltrain.baselines.common import checks
from saltrain.baselines.common.bank import FilterBank
from saltrain.baselines.common.color import grey
from saltrain.baselines.common.filters import gabor_pairs
from saltrain.baselines.common.maps import border_ramp, min_max
from saltrain.baselines.common.pyramid import BINOMIAL, pyramid
from saltrain.baselines.common.resize import MAX_SIDE, Shape, nearest, within

_KERNEL = (1, *BINOMIAL)  # the toolbox's current release has a seventh tap
_FINEST, _MAP_LEVEL, _COARSEST = 2, 4, 8


class _Competition:
    """The iterative operator N: near neighbours excite each other and distant ones inhibit."""

    def __init__(self, shape: Shape, iterations: int) -> None:
        self.iterations = iterations
        self.excitation = self._smoothers(shape, 0.02, 0.5)
        self.inhibition = self._smoothers(shape, 0.25, 1.5)

    @staticmethod
    def _smoothers(shape: Shape, spread: float, gain: float) -> list[np.ndarray]:
        sigma = spread * max(shape)
        radius = min(int(3.035 * sigma), min(shape) // 2 - 1)
        mass = np.exp(-(np.arange(-radius, radius + 1) ** 2) / (2 * sigma**2)).sum()
        mass *= gain / (sigma * np.sqrt(2 * np.pi))
        matrices = []
        for side in shape:
            offsets = np.arange(side) - np.arange(side)[:, None]
            weights = np.exp(-(offsets**2) / (2 * sigma**2)) * (np.abs(offsets) <= radius)
            matrices.append((weights * mass / weights.sum(axis=1, keepdims=True)).astype(np.float32))
        return matrices

    def __call__(self, maps: np.ndarray) -> np.ndarray:
        for _ in range(self.iterations):
            excited, inhibited = (rows @ maps @ columns.T for rows, columns in (self.excitation, self.inhibition))
            maps = np.maximum(maps + excited - inhibited - 0.02 * maps.max(axis=(-2, -1), keepdims=True), 0)
        return maps


@cache
def _gabors() -> FilterBank:
    return FilterBank(gabor_pairs(4, radius=4, period=7, across=7 / 3, along=7 / 3))


def _orientation_energy(intensity: np.ndarray) -> np.ndarray:
    responses = np.abs(_gabors().same(intensity))
    # The toolbox's border compensation blanks these rows as a side effect.
    responses[:4, 4:-4] = responses[-4:, 4:-4] = 0
    return responses[..., :4] + responses[..., 4:]


def _opponent_planes(image: np.ndarray) -> np.ndarray:
    """Intensity, red-green and blue-yellow."""
    red, green, blue = cv2.split(image)
    brightest = np.maximum(np.maximum(red, green), blue)
    levels = np.arange(256, dtype=np.float32)
    gain = cv2.LUT(brightest, (levels >= 25.5) / np.maximum(levels, 1))
    red_green = cv2.subtract(red, green, dtype=cv2.CV_32F) * gain
    blue_yellow = cv2.subtract(blue, np.minimum(red, green), dtype=cv2.CV_32F) * gain
    return cv2.merge([grey(image.astype(np.float32)) / 255, red_green, blue_yellow])


def _center_surround(levels: list[np.ndarray], shape: Shape, compete: _Competition) -> np.ndarray:
    planes = [nearest(level, shape) for level in levels]
    ramp = int(max(shape) / 20 + 0.5)
    contrasts = [np.abs(planes[center] - planes[center + gap]) for center in range(3) for gap in (3, 4)]
    scaled = [10 * min_max(border_ramp(contrast, ramp), noise=1e-5) for contrast in contrasts]
    return compete(compete(np.stack(scaled)).sum(axis=0))


def conspicuity_maps(image: np.ndarray, iterations: int = 3, max_side: int = MAX_SIDE) -> dict[str, np.ndarray]:
    """The colour, intensity and orientation maps under their initials, at a sixteenth of the image's size."""
    levels = pyramid(_opponent_planes(within(image, 2**_COARSEST, max_side)), _COARSEST, _KERNEL)[_FINEST:]
    shape = levels[_MAP_LEVEL - _FINEST].shape[:2]
    compete = _Competition(shape, iterations)
    energies = [_orientation_energy(level[..., 0]) for level in levels]
    intensity, *colors = (_center_surround([level[..., i] for level in levels], shape, compete) for i in range(3))
    angles = [_center_surround([level[..., i] for level in energies], shape, compete) for i in range(4)]
    return {
        "C": compete(np.sum(colors, axis=0)) / 6,
        "I": intensity / 3,
        "O": compete(np.sum(angles, axis=0)) / 12,
    }


def itti_walther(
    image: np.ndarray, *, channels: str = "CIO", iterations: int = 3, max_side: int = MAX_SIDE
) -> np.ndarray:
    """Centre-surround contrast, thinned by local competition until a few peaks remain.

    Walther & Koch, "Modeling attention to salient proto-objects", Neural Networks 19, 2006.

    Args:
        channels: any of C (colour), I (intensity) and O (orientation).
        iterations: rounds of competition at each stage. Fewer give a denser map.
        max_side: larger images are shrunk to this first.
    """
    checks.letters("CIO", channels=channels)
    checks.whole(0, 20, iterations=iterations)
    maps = conspicuity_maps(image, iterations, max_side)
    total = np.sum([plane for channel, plane in maps.items() if channel in channels], axis=0)
    return _Competition(total.shape, iterations)(2 * min_max(total))
