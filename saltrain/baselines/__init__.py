"""Models that need no network.

A baseline is a function of an HxWx3 uint8 RGB image, with its parameters as keyword arguments. It returns a
2-D float map of the whole image at its own working resolution, which `saltrain.models` stretches to HxW.
"""

from collections.abc import Callable
from typing import Any

from saltrain.support.registry import Registry

BASELINES: Registry[Callable[..., Any]] = Registry(
    "baseline",
    {
        "uniform": ("saltrain.baselines.fixed:uniform", "the same value everywhere: chance"),
        "center": ("saltrain.baselines.fixed:center", "the MIT benchmark's centre map"),
    },
)
