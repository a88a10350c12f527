"""The learned filters and weights that ship with the package."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import MappingProxyType

import numpy as np

from saltrain.baselines.common.bank import FilterBank

FOLDER = Path(__file__).parents[1] / "weights"


@cache
def stored(name: str) -> Mapping[str, np.ndarray]:
    """The arrays of one model, read-only because all threads share them."""
    with np.load(FOLDER / f"{name}.npz", allow_pickle=False) as archive:
        arrays = dict(archive)
    for array in arrays.values():
        array.setflags(write=False)
    return MappingProxyType(arrays)


@cache
def stored_bank(name: str) -> FilterBank:
    return FilterBank(stored(name)["filters"])
