"""The bottom-up term of Torralba's contextual guidance model."""

import numpy as np

from saltrain.baselines.common import checks
from saltrain.baselines.common.color import channel_mean
from saltrain.baselines.common.maps import bin_probabilities, look_up, min_max
from saltrain.baselines.common.resize import MAX_SIDE, bilinear, within
from saltrain.baselines.common.steerable import steerable_pyramid


def band_information(plane: np.ndarray, scales: int = 4, bins: int = 100) -> np.ndarray:
    """The weighted sum over a grey image's bands of each coefficient's self-information."""
    total = np.zeros(plane.shape, np.float32)
    for index, band in enumerate(steerable_pyramid(plane, scales)[1]):
        probabilities, indices = bin_probabilities(band, bins)
        rarities = 1 / probabilities
        # Two quirks of the original: the most extreme coefficients score lowest, and weights go by sixes.
        rarities[[0, -1]] = probabilities.min()
        total += 2 ** (1 + index // 6) * np.log(bilinear(look_up(rarities, indices), plane.shape))
    return total


def torralba(image: np.ndarray, *, scales: int = 4, bins: int = 100, max_side: int = MAX_SIDE) -> np.ndarray:
    """How rare a pixel's steerable pyramid coefficients are in the image.

    Torralba, Oliva, Castelhano & Henderson, "Contextual guidance of eye movements and attention in real-world
    scenes", Psychological Review 113(4), 2006.

    Args:
        scales: of the pyramid.
        bins: of each band's histogram.
        max_side: larger images are shrunk to this first.
    """
    checks.whole(1, 8, scales=scales)
    checks.whole(2, 10_000, bins=bins)
    return min_max(band_information(channel_mean(within(image, 64, max_side)), scales, bins))
