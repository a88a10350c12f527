"""Fast and efficient saliency."""

import cv2
import numpy as np

from saltrain.baselines.common import checks
from saltrain.baselines.common.color import lab_linear
from saltrain.baselines.common.filters import gaussian
from saltrain.baselines.common.maps import min_max, over_max
from saltrain.baselines.common.resize import MAX_SIDE, bicubic, within

_HEIGHT, _WIDTH = 128, 171


def _fixation_prior() -> np.ndarray:
    """A Gaussian fit to the authors' map of average fixation density."""
    y, x = np.ogrid[:_HEIGHT, :_WIDTH]
    return 0.069 + 0.234 * np.exp(-((x - 83.7) ** 2) / (2 * 40.7**2) - (y - 60.8) ** 2 / (2 * 27.4**2))


def _surround_likelihood(lab: np.ndarray, radius: int, samples: int, sigma: float) -> np.ndarray:
    padded = cv2.copyMakeBorder(lab, radius, radius, radius, radius, cv2.BORDER_REPLICATE)
    total = np.zeros(lab.shape[:2], np.float32)
    for angle in np.arange(samples) * 2 * np.pi / samples:
        top, left = radius + round(radius * np.sin(angle)), radius + round(radius * np.cos(angle))
        squares = (padded[top : top + _HEIGHT, left : left + _WIDTH] - lab) ** 2
        total += np.exp(np.maximum(cv2.transform(squares, np.full((1, 3), -0.5 / sigma**2)), -50))
    return total / (samples * sigma)


def fes(
    image: np.ndarray,
    *,
    radius: float = 12.6,
    scales: int = 3,
    samples: int = 8,
    surround_sigma: float = 10.0,
    power: float = 30.0,
    center_prior: bool = True,
) -> np.ndarray:
    """The posterior that a pixel's colour does not come from a few samples on a circle around it.

    Rezazadegan Tavakoli, Rahtu & Heikkilä, "Fast and efficient saliency detection using sparse sampling and
    kernel density estimation", SCIA 2011.

    Args:
        radius: of the smallest circle in the 128x171 working image. The authors' radii are 13, 25 and 38.
        scales: how many circles, at multiples of that radius.
        samples: points on each circle.
        surround_sigma: width in Lab of the surround's kernel. The centre's is 1.
        power: exponent that suppresses all but the highest posteriors.
        center_prior: false makes the prior flat. The zero-padded blur still darkens the border.
    """
    checks.between(1, _HEIGHT, radius=radius)
    checks.whole(1, 10, scales=scales)
    checks.whole(1, 360, samples=samples)
    checks.between(0.1, 100, surround_sigma=surround_sigma, power=power)
    checks.flag(center_prior=center_prior)
    lab = bicubic(lab_linear(within(image, 1, MAX_SIDE)), (_HEIGHT, _WIDTH))
    odds_against = 1 / _fixation_prior() - 1 if center_prior else 1.0
    total = np.zeros((_HEIGHT, _WIDTH))
    for scale in range(1, scales + 1):
        likelihood = _surround_likelihood(lab, round(scale * radius), samples, surround_sigma)
        total += gaussian(1 / (1 + likelihood * odds_against), 26, 5.2).astype(float) ** power
    return min_max(over_max(total))
