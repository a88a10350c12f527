"""The multi-level saliency network."""

import numpy as np
import torch
from torch import Tensor, nn

from saltrain.gaze.arrays import Shape
from saltrain.gaze.resize import placement, resize_and_pad
from saltrain.networks.backbone import Backbone
from saltrain.networks.heads import Heads
from saltrain.networks.spec import NetworkSpec


class MultiLevelNetwork(nn.Module):
    """A backbone whose levels a head joins into one map.

    `pretrained` fetches the backbone's own weights. Several networks may share one `backbone`.
    """

    def __init__(self, spec: NetworkSpec, pretrained: bool = False, backbone: Backbone | None = None) -> None:
        super().__init__()
        self.spec = spec
        self.backbone = backbone or Backbone(spec, pretrained)
        self.head = Heads(spec, self.backbone.channels)

    def forward(self, images: Tensor, boxes: Tensor) -> Tensor:
        """From a batch of `framed` images and their `box`es to B x h x w maps, each of a whole image."""
        return self.head(self.backbone(images), boxes)


def framed(image: np.ndarray, frame: Shape) -> Tensor:
    """An HxWx3 uint8 image, resized and padded to a 3 x height x width tensor."""
    return torch.from_numpy(resize_and_pad(image, frame)).permute(2, 0, 1)


def box(shape: Shape, frame: Shape) -> Tensor:
    """Where an image of `shape` lies in the frame: its top, left, height and width as fractions."""
    return torch.tensor(placement(shape, frame)) / torch.tensor([*frame, *frame])
