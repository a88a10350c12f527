"""Training targets on the network's output grid, made from points on the device that trains."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from saltrain.datasets.ground_truth import released_density
from saltrain.datasets.records import Dataset, Stimulus
from saltrain.gaze.arrays import Shape, stays_on_device
from saltrain.gaze.density import blur_points, spread
from saltrain.gaze.resize import stretch
from saltrain.support.lazy import lazy
from saltrain.training.views import PLAIN, View


@lru_cache(maxsize=64)
def _spread_on(device: torch.device, pixels: int, cells: int, sigma: float) -> Tensor:
    return torch.tensor(spread(pixels, cells, sigma).weights.copy(), device=device)


class Target:
    """What a loader hands over for one image: its points, or its released density if there are none."""

    def __init__(self, data: Dataset, stimulus: Stimulus, grid: Shape, view: View = PLAIN) -> None:
        part = view.window.slices(stimulus.shape) if view.window else ()
        # A window is enlarged to the image's size, where sigma is to be what it was.
        self.grid, self.sigma = grid, data.sigma and data.sigma * (view.window.share if view.window else 1)
        self.points = self.released = None
        if data.catalog.has_points:
            points = stimulus.fixations(data.source)
            points = points.mirrored() if view.flipped else points
            self.points = (points.within(*part) if part else points).pixels()
        else:
            self.released = stretch(released_density(stimulus)[:, :: -1 if view.flipped else 1][part], grid)
            self.released = self.released.astype(np.float32)

    def _on(self, like: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        assert self.points
        x, y, counts = torch.from_numpy(np.stack([*self.points.coordinates(), self.points.counts])).to(
            like.device, non_blocking=True
        )
        return x, y, counts.float()

    def density(self, like: Tensor) -> Tensor:
        if self.points is None or self.sigma is None:
            return torch.from_numpy(self.released).to(like.device, non_blocking=True)
        if not stays_on_device(like):
            return torch.from_numpy(blur_points(self.points, self.sigma, self.grid)).to(like.device)
        x, y, counts = self._on(like)
        down, across = (
            _spread_on(like.device, pixels, cells, self.sigma)
            for pixels, cells in zip(self.points.shape, self.grid, strict=True)
        )
        return down[y].T @ (across[x] * counts[:, None])

    def counts(self, like: Tensor) -> Tensor:
        """The number of points in each cell."""
        assert self.points
        x, y, counts = self._on(like)
        (height, width), (rows, columns) = self.points.shape, self.grid
        cells = (2 * y + 1) * rows // (2 * height) * columns + (2 * x + 1) * columns // (2 * width)
        return counts.new_zeros(rows * columns).index_add_(0, cells, counts).view(rows, columns)


class Targets:
    """A batch's targets, on the device of `like`. Each kind is made only if a loss asks for it."""

    def __init__(self, images: Sequence[Target], like: Tensor) -> None:
        self.images, self.like = images, like

    @lazy
    def density(self) -> Tensor:
        return torch.stack([image.density(self.like) for image in self.images])

    @lazy
    def counts(self) -> Tensor:
        return torch.stack([image.counts(self.like) for image in self.images])
