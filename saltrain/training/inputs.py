"""What a network reads of each image: its pixels in the frame, or a frozen backbone's features of them."""

import torch
from pytorch_lightning import Trainer
from torch import Tensor

from saltrain.datasets.records import Stimulus
from saltrain.gaze.arrays import Shape
from saltrain.networks.features import FeatureCache
from saltrain.networks.multilevel import framed
from saltrain.support.progress import log, track
from saltrain.support.threads import map_in_threads

View = tuple[Stimulus, bool]  # an image, and whether it is mirrored

# Features stay in the host's memory up to this size.
KEPT_BYTES = 2 * 10**9
# An input is worth keeping on a GPU only while it leaves most of the memory to the network.
KEPT_SHARE_OF_GPU = 0.1


class Inputs:
    """Keeps `views` on a GPU if they are few enough, so that no step waits for a file or a copy."""

    def __init__(self, views: list[View], frame: Shape, features: FeatureCache | None, device: torch.device) -> None:
        self.views, self.frame, self.device = views, frame, device
        self.features = features if features and features.fits(len(views)) else None
        if features and not self.features:
            log.warning("The features exceed the cache's budget ($SALTRAIN_CACHE_GB), so each epoch computes them.")
        self._size = self.features.bytes_an_image if self.features else 3 * frame[0] * frame[1]
        memory = torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else 0
        self.on_gpu = self._size * len(views) <= KEPT_SHARE_OF_GPU * memory
        self._kept: dict[View, Tensor] = {}

    def __call__(self, stimulus: Stimulus, flipped: bool) -> Tensor:
        if (stimulus, flipped) in self._kept:
            return self._kept[stimulus, flipped]
        if self.features:
            return self.features.packed(stimulus, flipped)
        return framed(stimulus.image()[:, :: -1 if flipped else 1], self.frame)

    def prepare(self, trainer: Trainer) -> None:
        if self.features:
            self._fill_cache(self.features, trainer)
            for view in self.views if self.on_gpu else self.views[: KEPT_BYTES // self._size]:
                self._kept[view] = self(*view).to(self.device if self.on_gpu else "cpu")
        elif self.on_gpu:
            loaded = map_in_threads(lambda view: self(*view), self.views)
            self._kept = {view: pixels.to(self.device) for view, pixels in zip(self.views, loaded, strict=True)}

    def _fill_cache(self, features: FeatureCache, trainer: Trainer) -> None:
        """Compute this process's share of the missing features."""
        share = self.views[trainer.global_rank :: trainer.world_size]
        held = map_in_threads(lambda view: features.holds(*view), share)
        missing = [view for view, is_held in zip(share, held, strict=True) if not is_held]
        if missing and trainer.is_global_zero:
            log.info("Computing the backbone's features of %d images, once", len(missing))
        for view in track(missing, "Features", len(missing), trainer.is_global_zero):
            features.packed(*view)
        trainer.strategy.barrier()
