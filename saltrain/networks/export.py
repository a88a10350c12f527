"""A network as one ONNX graph from an image of any size to its map, resizing and padding included."""

import logging
import os
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from saltrain.gaze.resize import PADDING
from saltrain.networks.multilevel import MultiLevelNetwork
from saltrain.support.errors import InputError
from saltrain.support.files import atomic

CHECKED_SHAPES = ((600, 800), (333, 217))
# Of the map's range. Pillow resizes in fixed point, so a few input pixels differ by one level.
TOLERANCE = 0.02


def _cubic(distance: Tensor) -> Tensor:
    near = (1.5 * distance - 2.5) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * -0.5
    return torch.where(distance < 1, near, far * (distance < 2))


def _linear(distance: Tensor) -> Tensor:
    return (1 - distance).relu()


def _resampling(sources: Tensor, targets: Tensor, step: Tensor, kernel: Callable[[Tensor], Tensor]) -> Tensor:
    """Pillow's resizing along one axis as a matrix, which ONNX can build for any size. Its own Resize differs."""
    weights = kernel((((targets + 0.5) * step)[:, None] - (sources + 0.5)).abs() / step.clamp(min=1))
    return weights / weights.sum(dim=1, keepdim=True).clamp(min=1e-6)


class WholeImage(nn.Module):
    """From an H x W x 3 uint8 image to an H x W float map."""

    def __init__(self, network: MultiLevelNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Tensor:
        spec = self.network.spec
        pixels = [torch.arange(image.shape[axis], dtype=torch.float32) for axis in (0, 1)]
        shape, frame = torch.stack([axis[-1] + 1 for axis in pixels]), torch.tensor(spec.frame, dtype=torch.float32)
        size = (shape.double() * (frame.double() / shape.double()).min()).float().round().clamp(min=1)
        corner = ((frame - size) / 2).floor()

        framed, inside = image.permute(2, 0, 1).float(), []
        for axis in (1, 0):  # each pass also transposes
            targets = torch.arange(spec.frame[axis], dtype=torch.float32) - corner[axis]
            weights = _resampling(pixels[axis], targets, shape[axis] / size[axis], _cubic)
            framed = ((framed @ weights.T) + 0.5).floor().clamp(0, 255).transpose(1, 2)
            inside.append((targets >= 0) & (targets < size[axis]))
        framed = torch.where(inside[1][:, None] & inside[0], framed, float(PADDING))

        grid = self.network(framed[None], (torch.cat([corner, size]) / frame.repeat(2))[None])[0]
        down, across = (
            _resampling(torch.arange(cells, dtype=torch.float32), pixels[axis], cells / shape[axis], _linear)
            for axis, cells in enumerate(spec.grid)
        )
        return down @ grid @ across.T


def _generated(shape: tuple[int, int]) -> np.ndarray:
    blocks = np.random.default_rng(0).integers(256, size=(9, 11, 3), dtype=np.uint8)
    return np.array(Image.fromarray(blocks).resize(shape[::-1], Image.Resampling.NEAREST))


def export_onnx(network: MultiLevelNetwork, path: Path, in_torch: Callable[[np.ndarray], np.ndarray]) -> float:
    """Write the file only if it agrees with `in_torch`. Returns the largest difference, as a share of the range."""
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise InputError("Export needs ONNX. Install it with: pip install onnx onnxscript onnxruntime")
    # Without this, ONNX Runtime stores a device id and reports to Microsoft as soon as it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with atomic(path) as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            WholeImage(network).eval(),
            (torch.from_numpy(_generated((120, 170))),),
            scratch,
            input_names=["image"],
            output_names=["saliency"],
            dynamic_shapes=({0: "height", 1: "width"},),
            external_data=False,
            verbose=False,
        )
        onnxruntime.disable_telemetry_events()  # for Windows, which ignores the variable
        session = onnxruntime.InferenceSession(scratch, providers=["CPUExecutionProvider"])
        difference = 0.0
        for image in map(_generated, CHECKED_SHAPES):
            expected, (found,) = in_torch(image), session.run(None, {"image": image})
            difference = float(np.maximum(difference, np.abs(found - expected).max() / (np.ptp(expected) or 1)))
        if not difference <= TOLERANCE:
            raise InputError(
                f"The graph of {network.spec.backbone} differs from torch by {difference:.1%}, so it was not written."
            )
    return difference
