"""Learning from a stronger network, which can say where people would look in views that nobody was shown."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from saltrain.networks.multilevel import MultiLevelNetwork

PASTED_SHARES = (0.4, 0.8)


@torch.no_grad()
def taught(teacher: MultiLevelNetwork, images: Tensor, boxes: Tensor) -> Tensor:
    """The teacher's maps of a batch in another network's frame."""
    return teacher(functional.interpolate(images.float(), teacher.spec.frame, mode="bilinear", antialias=True), boxes)


def collages(images: Tensor, random: np.random.Generator) -> Tensor:
    """Each image with a part of the previous one pasted over it, so that objects meet new rivals."""
    frame, result = np.array(images.shape[2:]), images.clone()
    for i in range(len(images)):
        size = (frame * random.uniform(*PASTED_SHARES, 2)).astype(int)
        corners = random.integers(frame - size, size=(2, 2))
        into, out_of = ((slice(y, y + size[0]), slice(x, x + size[1])) for y, x in corners)
        result[i, :, *into] = images[i - 1, :, *out_of]
    return result
