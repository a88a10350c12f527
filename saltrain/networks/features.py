"""A frozen backbone's features, computed once for each image and kept in the cache."""

import numpy as np
import torch
from torch import Tensor

from saltrain.datasets.records import Stimulus
from saltrain.networks.multilevel import MultiLevelNetwork, framed
from saltrain.support.cache import ArrayCache, budget
from saltrain.support.files import digest

# Raise this when the same image and weights come to give other features.
FEATURE_VERSION = "1"


def weights_digest(module: torch.nn.Module) -> str:
    return digest(*(tensor.cpu().flatten().view(torch.uint8).numpy().data for tensor in module.state_dict().values()))


class FeatureCache:
    """Keyed by the image's pixels, the backbone's weights, its levels and its input size: never by a name."""

    def __init__(self, network: MultiLevelNetwork) -> None:
        self.backbone, spec = network.backbone, network.spec
        self.frame = spec.frame
        self.store = ArrayCache("features")
        settings = (
            FEATURE_VERSION,
            spec.backbone,
            spec.levels,
            spec.frame,
            self.backbone.finest,
            *(spec.scales if spec.scales != [1] else ()),
            *sorted(spec.partners.items()),
        )
        self.key = digest(str(settings), weights_digest(self.backbone))
        self.shapes = [level.shape for level in self._levels(np.zeros((1, 1, 3), np.uint8))]

    @property
    def bytes_an_image(self) -> int:
        return 2 * sum(shape.numel() for shape in self.shapes)

    def fits(self, images: int) -> bool:
        """Whether this many images' features can stay in the cache together."""
        return images * self.bytes_an_image <= 0.95 * budget()

    def _key(self, stimulus: Stimulus, flipped: bool) -> str:
        return f"{self.key}-{stimulus.pixel_digest}" + "-flipped" * flipped

    def holds(self, stimulus: Stimulus, flipped: bool = False) -> bool:
        return self._key(stimulus, flipped) in self.store

    def _levels(self, image: np.ndarray) -> list[Tensor]:
        # One image at a time is fastest on a CPU, and keeps the features independent of the batch.
        device = self.backbone.mean.device
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            levels = self.backbone(framed(image, self.frame)[None].to(device))
        return [level[0].permute(1, 2, 0) for level in levels]

    def packed(self, stimulus: Stimulus, flipped: bool = False) -> Tensor:
        """All of an image's levels, or its mirror image's, in one half-precision vector."""

        def compute() -> np.ndarray:
            levels = self._levels(stimulus.image()[:, :: -1 if flipped else 1])
            return torch.cat([level.flatten() for level in levels]).cpu().numpy()

        return torch.from_numpy(self.store.get(self._key(stimulus, flipped), compute))

    def unpack(self, batch: Tensor) -> list[Tensor]:
        """From a stack of `packed` vectors to what the backbone would return."""
        parts = batch.split([shape.numel() for shape in self.shapes], dim=1)
        return [part.unflatten(1, shape).permute(0, 3, 1, 2) for part, shape in zip(parts, self.shapes, strict=True)]
