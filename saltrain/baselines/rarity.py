"""Global rarity."""

from functools import reduce

import cv2
import numpy as np

from saltrain.baselines.common import checks
from saltrain.baselines.common.color import ycbcr
from saltrain.baselines.common.filters import MIRROR, separable
from saltrain.baselines.common.maps import look_up, min_max, quantise
from saltrain.baselines.common.resize import MAX_SIDE, within


def _self_information(feature: np.ndarray, levels: int) -> np.ndarray:
    gain = levels / (float(feature.max()) or 1.0)
    indices, counts = quantise(feature, float(feature.min()) - 0.5001 / gain, gain, levels + 1)
    information = -np.log(counts / feature.size + 1e-6)
    information[levels] = 0  # the original never scores its top level
    return look_up(information, indices)


def _channel_rarity(channel: np.ndarray, levels: int, window: int) -> np.ndarray:
    values, count = channel.astype(np.float32), window**2
    sums, squares = (separable(plane, np.ones(window), MIRROR) for plane in (values, values**2))
    deviation = np.sqrt(np.abs(count * squares - sums**2))  # up to a gain, which the quantisation removes
    return _self_information(np.rint(sums / count), levels) + _self_information(deviation, levels)


def rarity(image: np.ndarray, *, levels: int = 16, window: int = 3, max_side: int = MAX_SIDE) -> np.ndarray:
    """How rare a pixel's local mean and deviation are in the image, in its rarest channel.

    Mancas, "Computational attention: towards attentive computers", PhD thesis, Mons, 2007.

    Args:
        levels: bins of each histogram.
        window: side of the neighbourhood.
        max_side: larger images are shrunk to this first.
    """
    checks.whole(2, 1024, levels=levels)
    checks.odd(3, 99, window=window)
    image = within(image, 1, max_side)
    red, green, blue = cv2.split(image)
    if np.array_equal(red, green) and np.array_equal(red, blue):
        channels = [red]
    else:
        luma = cv2.extractChannel(ycbcr(image), 0)
        channels = [luma, cv2.absdiff(luma, blue), cv2.absdiff(red, green)]
    return min_max(reduce(np.maximum, (_channel_rarity(channel, levels, window) for channel in channels)))
