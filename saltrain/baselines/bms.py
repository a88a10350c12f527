"""Boolean map saliency.

All the Boolean maps of a channel are the bits of one integer per pixel, so that one flood fill and one
dilation serve every threshold.
"""

from functools import reduce

import cv2
import numba
import numpy as np

from saltrain.baselines.common import checks
from saltrain.baselines.common.color import principal_components
from saltrain.baselines.common.filters import blur
from saltrain.baselines.common.maps import min_max
from saltrain.baselines.common.resize import by_area, to_bytes, with_longer_side

_BYTE_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little").astype(float)


@numba.njit(nogil=True, cache=True)
def _enclosed(masks: np.ndarray) -> np.ndarray:
    """In each bit plane, the set pixels that no 8-connected path of set pixels joins to the border."""
    height, width = masks.shape
    reached = masks.copy()
    reached[1:-1, 1:-1] = 0
    sweeps, changes = 0, np.uint64(0)
    while changes or sweeps < 2:
        step = -1 if sweeps % 2 else 1
        changes = np.uint64(0)
        for y in range(1, height - 1) if step > 0 else range(height - 2, 0, -1):
            mask, line, behind = masks[y][::step], reached[y][::step], reached[y - step][::step]
            last = line[0]
            for x in range(1, width - 1):
                last = mask[x] & (last | (line[x] | behind[x - 1] | behind[x] | behind[x + 1]))
                changes |= last ^ line[x]
                line[x] = last
        sweeps += 1
    return masks & ~reached


def _dilated(masks: np.ndarray, size: int) -> np.ndarray:
    height, width = masks.shape
    padded = np.pad(masks, size // 2)
    rows = reduce(np.bitwise_or, (padded[shift : shift + height] for shift in range(size)))
    return reduce(np.bitwise_or, (rows[:, shift : shift + width] for shift in range(size)))


def _attention(channel: np.ndarray, thresholds: np.ndarray, dilation: int) -> np.ndarray:
    """The sum of the unit-norm enclosed regions above and below each of at most 32 thresholds."""
    above = np.arange(256)[:, None] > thresholds
    bits = np.uint64(1) << np.arange(2 * len(thresholds), dtype=np.uint64)
    masks = np.bitwise_or.reduce(np.c_[above, ~above] * bits, axis=1)[channel]
    regions = _dilated(_enclosed(masks), dilation)
    total = np.zeros(channel.shape, np.float32)
    for eight_maps in cv2.split(regions.view(np.uint8).reshape(*channel.shape, 8)):
        areas = cv2.calcHist([eight_maps], [0], None, [256], [0, 256]).ravel() @ _BYTE_BITS
        total += cv2.LUT(eight_maps, (_BYTE_BITS @ np.maximum(areas, 1) ** -0.5).astype(np.float32))
    return total


def bms(
    image: np.ndarray,
    *,
    longer_side: int = 400,
    step: int = 8,
    mask_dilation: int = 7,
    map_dilation: int = 9,
    blur_sigma: float = 9.0,
) -> np.ndarray:
    """Regions that stay surrounded when the decorrelated colour channels are thresholded.

    Zhang & Sclaroff, "Exploiting surroundedness for saliency detection: a Boolean map approach", IEEE TPAMI
    38(5), 2016.

    Args:
        longer_side: the working size, in whose pixels the other sizes are.
        step: distance between thresholds, on a scale of 0-255.
        mask_dilation: side of the square that widens each Boolean map's regions.
        map_dilation: side of the square that widens their sum.
        blur_sigma: of the final blur.
    """
    checks.whole(16, 2048, longer_side=longer_side)
    checks.whole(1, 255, step=step)
    checks.odd(1, 99, mask_dilation=mask_dilation, map_dilation=map_dilation)
    checks.between(0, 200, blur_sigma=blur_sigma)
    small = by_area(image, with_longer_side(image, longer_side, 3))
    # The authors' program swaps red and blue. Its whitening gains drop out when each channel is rescaled.
    components, _ = principal_components(cv2.cvtColor(small, cv2.COLOR_BGR2Lab))
    total = np.zeros(small.shape[:2], np.float32)
    for component in cv2.split(components):
        channel = cv2.medianBlur(to_bytes(255 * min_max(component, noise=0.01)), 3)
        thresholds = np.arange(int(channel.min()), int(channel.max()), step)
        for first in range(0, len(thresholds), 32):
            total += _attention(channel, thresholds[first : first + 32], mask_dilation)
    widened = cv2.dilate(to_bytes(255 * min_max(total)), np.ones((map_dilation, map_dilation), np.uint8))
    return min_max(blur(widened, blur_sigma, reach=2))
