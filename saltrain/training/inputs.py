"""What a network reads of each image: its pixels in the frame, or a frozen backbone's features of them."""

from collections.abc import Sequence

import torch
from pytorch_lightning import Trainer
from torch import Tensor
from torch.nn import functional

from saltrain.datasets.records import Stimulus
from saltrain.gaze.resize import PADDING, placement
from saltrain.networks.features import FeatureCache
from saltrain.networks.multilevel import framed
from saltrain.support.progress import log, track
from saltrain.support.threads import map_in_threads
from saltrain.training.config import ModelConfig
from saltrain.training.views import View, Window

# An image, and whether it is mirrored. None stands for its own pixels, from which windows are cut.
Source = tuple[Stimulus, bool | None]

# Features stay in the host's memory up to this size.
KEPT_BYTES = 2 * 10**9
# Inputs are worth keeping on a GPU only while they leave most of its memory to the network.
KEPT_SHARE_OF_GPU = 0.1


class Inputs:
    """Keeps a run's inputs on the GPU if they are few enough, so that no step waits for a file or a copy."""

    def __init__(
        self,
        train: Sequence[Stimulus],
        val: Sequence[Stimulus],
        model: ModelConfig,
        features: FeatureCache | None,
        device: torch.device,
    ) -> None:
        self.frame, self.device = model.frame, device
        sides = (None,) if model.zoom else (False, True) if model.flip else (False,)
        sources: list[Source] = [(stimulus, side) for stimulus in train for side in sides]
        self.sources = list(dict.fromkeys(sources + [(stimulus, False) for stimulus in val]))
        self.features = features if features and features.fits(len(self.sources)) else None
        if features and not self.features:
            log.warning("The features exceed the cache's budget ($SALTRAIN_CACHE_GB), so each epoch computes them.")
        self.on_gpu = device.type == "cuda" and (
            sum(map(self._bytes, self.sources))
            <= KEPT_SHARE_OF_GPU * torch.cuda.get_device_properties(device).total_memory
        )
        self._kept: dict[Source, Tensor] = {}

    def __call__(self, stimulus: Stimulus, view: View) -> Tensor:
        if view.window is None:
            return self._read((stimulus, view.flipped))
        pixels = self._read((stimulus, None))
        return self._zoomed(pixels.flip(2) if view.flipped else pixels, view.window)

    def _bytes(self, source: Source) -> int:
        height, width = source[0].shape if source[1] is None else self.frame
        return self.features.bytes_an_image if self.features else 3 * height * width

    def _read(self, source: Source) -> Tensor:
        if source in self._kept:
            return self._kept[source]
        stimulus, flipped = source
        if flipped is None:
            return torch.tensor(stimulus.image()).permute(2, 0, 1)
        if self.features:
            return self.features.packed(stimulus, flipped)
        return framed(stimulus.image()[:, :: -1 if flipped else 1], self.frame)

    def _zoomed(self, pixels: Tensor, window: Window) -> Tensor:
        shape = pixels.shape[1], pixels.shape[2]
        top, left, height, width = placement(shape, self.frame)
        part = pixels[None, :, *window.slices(shape)].float()
        resized = functional.interpolate(part, (height, width), mode="bicubic", antialias=True)[0].clamp(0, 255)
        margins = left, self.frame[1] - width - left, top, self.frame[0] - height - top
        return functional.pad(resized, margins, value=PADDING)

    def prepare(self, trainer: Trainer) -> None:
        if self.features:
            self._fill_cache(self.features, trainer)
            for source in self.sources if self.on_gpu else self.sources[: KEPT_BYTES // self.features.bytes_an_image]:
                self._kept[source] = self._read(source).to(self.device if self.on_gpu else "cpu")
        elif self.on_gpu:
            loaded = zip(self.sources, map_in_threads(self._read, self.sources), strict=True)
            self._kept = {source: pixels.to(self.device) for source, pixels in loaded}

    def _fill_cache(self, features: FeatureCache, trainer: Trainer) -> None:
        """Compute this process's share of the missing features."""
        share = [(stimulus, bool(side)) for stimulus, side in self.sources[trainer.global_rank :: trainer.world_size]]
        held = map_in_threads(lambda source: features.holds(*source), share)
        missing = [source for source, is_held in zip(share, held, strict=True) if not is_held]
        if missing and trainer.is_global_zero:
            log.info("Computing the backbone's features of %d images, once", len(missing))
        for source in track(missing, "Features", len(missing), trainer.is_global_zero):
            features.packed(*source)
        trainer.strategy.barrier()
