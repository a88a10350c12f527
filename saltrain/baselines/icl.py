"""Incremental coding length."""

import numpy as np

from saltrain.baselines.common import checks
from saltrain.baselines.common.filters import gaussian, separable
from saltrain.baselines.common.maps import min_max
from saltrain.baselines.common.resize import bicubic
from saltrain.baselines.common.stored import stored_bank


def icl(
    image: np.ndarray, *, height: int = 80, width: int = 120, power: float = 2.0, blur_sigma: float = 8.0
) -> np.ndarray:
    """The energy in those sparse features whose further use would most raise the entropy of the code.

    Hou & Zhang, "Dynamic visual attention: searching for coding length increments", NIPS 2008.

    Args:
        height: of the working image, whatever the aspect ratio.
        width: of the working image.
        power: exponent on the scaled map. The authors' demonstration squares it; some wrappers use 1.
        blur_sigma: of the demonstration's final 8x8 blur; those wrappers use 0.
    """
    checks.whole(16, 1024, height=height, width=width)
    checks.between(0.1, 10, power=power)
    checks.between(0, 200, blur_sigma=blur_sigma)
    bank = stored_bank("icl")
    activity = np.abs(bank.valid(bicubic(image, (height, width)) / 255))
    totals = activity.sum(axis=0).sum(axis=0, dtype=float) + 1e-12
    ratios = totals / totals.sum()
    entropy = -(ratios * np.log2(ratios)).sum()
    increments = np.maximum(-entropy - ratios - (1 + ratios) * np.log2(ratios), 0)
    energy = activity @ increments.astype(np.float32)
    # Padded so, a box filter gives each pixel the sum over the patches that cover it.
    coverage = separable(np.pad(energy, (bank.size // 2, (bank.size - 1) // 2)), np.ones(bank.size))
    return min_max(gaussian(min_max(coverage**2) ** power, 8, blur_sigma))
