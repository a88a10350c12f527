"""Random centre-surround saliency."""

import cv2
import numba
import numpy as np

from saltrain.baselines.common import checks
from saltrain.baselines.common.color import lab_d50_bytes
from saltrain.baselines.common.filters import MIRROR, gaussian
from saltrain.baselines.common.maps import min_max, over_max
from saltrain.baselines.common.resize import MAX_SIDE, to_bytes, within


@numba.njit(nogil=True, cache=True, fastmath=True)
def _deviations(plane: np.ndarray, boxes: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Each pixel's summed distance from the means of the boxes over it. Row by row, for the cache."""
    total = np.zeros_like(plane)
    for row in range(len(plane)):
        for box in range(len(boxes)):
            top, bottom, left, right = boxes[box]
            if top <= row < bottom:
                values, sums, mean = plane[row, left:right], total[row, left:right], means[box]
                for column in range(len(values)):
                    sums[column] += abs(values[column] - mean)
    return total


def random_cs(
    image: np.ndarray,
    *,
    rectangles: int = 1000,
    median_size: int = 11,
    center_prior: bool = True,
    seed: int = 0,
    max_side: int = MAX_SIDE,
) -> np.ndarray:
    """Each pixel's distance in Lab from the means of random rectangles that contain it.

    Vikram, Tscherepanow & Wrede, "A saliency map based on sampling an image into random rectangular regions
    of interest", Pattern Recognition 45(9), 2012. The optional histogram equalisation is left out.

    Args:
        rectangles: how many are drawn.
        median_size: side of the final median filter.
        center_prior: central pixels lie in more rectangles. False divides by their number.
        seed: of the rectangles.
        max_side: larger images are shrunk to this first.
    """
    checks.whole(1, 1_000_000, rectangles=rectangles)
    checks.odd(1, 99, median_size=median_size)
    checks.flag(center_prior=center_prior)
    checks.whole(0, seed=seed)
    lab = lab_d50_bytes(to_bytes(gaussian(within(image, 32, max_side), 3, 3, MIRROR)))
    generator = np.random.default_rng(seed)
    boxes = np.hstack([np.sort(generator.integers(side - 1, size=(rectangles, 2))) for side in lab.shape[:2]])
    boxes[:, 1::2] += 1
    top, bottom, left, right = boxes.T
    squares = np.zeros(lab.shape[:2], np.float32)
    for channel in cv2.split(lab):
        table = cv2.integral(channel, sdepth=cv2.CV_64F)
        sums = table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left]
        means = (sums / ((bottom - top) * (right - left))).astype(np.float32)
        squares += _deviations(channel.astype(np.float32), boxes, means) ** 2
    saliency = np.sqrt(squares)
    if not center_prior:
        saliency /= np.maximum(_deviations(np.ones_like(saliency), boxes, np.zeros(rectangles, np.float32)), 1)
    # The original rounds to 8 bits after the median. Doing it before is the same, and allows a fast median.
    padded = np.pad(to_bytes(255 * over_max(saliency)), median_size)
    filtered = cv2.medianBlur(padded, median_size)[median_size:-median_size, median_size:-median_size]
    return min_max(filtered.astype(np.float32))
