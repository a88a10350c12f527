"""How each training image is shown in an epoch: mirrored or not, and whole or in part."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import DistributedSampler

from saltrain.gaze.arrays import Shape

# A few sizes rather than any, so that the Gaussians of their targets are built once.
ZOOM_STEPS = 6


class Window(NamedTuple):
    """A part with the image's proportions: its share of each side, and how far along each side it lies."""

    share: float
    down: float
    across: float

    def slices(self, shape: Shape) -> tuple[slice, slice]:
        height, width = (max(1, round(side * self.share)) for side in shape)
        top, left = round((shape[0] - height) * self.down), round((shape[1] - width) * self.across)
        return slice(top, top + height), slice(left, left + width)


class View(NamedTuple):
    """The window is cut from the image after it is mirrored."""

    flipped: bool = False
    window: Window | None = None


PLAIN = View()


class EpochSampler(DistributedSampler[Any]):
    """Positions with their views. They depend on the seed and the epoch alone, so that a resumed run repeats them."""

    flip = False
    zoom: float | None = None

    def __iter__(self) -> Iterator[tuple[int, View]]:
        size = len(self.dataset)  # type: ignore[arg-type]
        # Each image alternates between its two sides, which covers both sooner than chance would.
        phases = np.random.default_rng(self.seed).integers(2, size=size) + self.epoch
        chances = np.random.default_rng([self.seed, self.epoch]).random((size, 3)).tolist()
        for i in super().__iter__():
            yield i, View(bool(self.flip and phases[i] % 2), self._window(*chances[i]))

    def _window(self, size: float, down: float, across: float) -> Window | None:
        if self.zoom is None:
            return None
        return Window(np.linspace(self.zoom, 1, ZOOM_STEPS).item(int(size * ZOOM_STEPS)), down, across)
