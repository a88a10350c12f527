"""The DataModule: images or their cached features, with the targets of every head."""

from collections.abc import Sequence
from typing import Any

import torch
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, default_collate

from saltrain.datasets.records import Stimulus
from saltrain.networks.features import FeatureCache
from saltrain.networks.multilevel import box
from saltrain.support.threads import default_workers
from saltrain.training.inputs import Inputs
from saltrain.training.plan import Head, Plan
from saltrain.training.targets import Target
from saltrain.training.views import EpochSampler, View


class Samples(torch.utils.data.Dataset[dict[str, Any]]):
    """Indexed by a position and a view. A sample has the targets of all `heads`, auxiliary ones too."""

    def __init__(self, stimuli: Sequence[Stimulus], inputs: Inputs, heads: Sequence[Head] = ()) -> None:
        self.stimuli, self.inputs = stimuli, inputs
        self.truths = [
            ([data for data in sets for _ in data], head.config.model.grid)
            for head in heads
            for sets in (head.train, *([data] for data in head.auxiliary))
        ]

    def __len__(self) -> int:
        return len(self.stimuli)

    def __getitem__(self, drawn: tuple[int, View]) -> dict[str, Any]:
        position, view = drawn
        stimulus = self.stimuli[position]
        place = box(stimulus.shape, self.inputs.frame)
        targets = [Target(owners[position], stimulus, grid, view) for owners, grid in self.truths]
        return {"id": stimulus.id, "input": self.inputs(stimulus, view), "box": place, "targets": targets}


def collate(samples: list[dict[str, Any]]) -> dict[str, Any]:
    batch = {key: default_collate([sample[key] for sample in samples]) for key in ("id", "input", "box")}
    return batch | {"targets": list(zip(*(sample["targets"] for sample in samples), strict=True))}


class SaliencyData(LightningDataModule):
    def __init__(self, plan: Plan, features: FeatureCache | None) -> None:
        super().__init__()
        self.plan = plan
        self.config = plan.config
        self.train_stimuli = [stimulus for data in plan.heads[0].train for stimulus in data]
        self.features = features
        self.first_epoch = 0

    def setup(self, stage: str) -> None:
        assert self.trainer
        val = [stimulus for data in self.plan.validation.values() for stimulus in data]
        device = self.trainer.strategy.root_device
        self.inputs = Inputs(self.train_stimuli, val, self.config.model, self.features, device)

    def _loader(self, samples: Samples, sampler: EpochSampler) -> DataLoader[dict[str, Any]]:
        assert self.trainer
        on_gpu = self.trainer.strategy.root_device.type == "cuda"
        workers = self.config.workers
        if workers is None:
            workers = default_workers() if on_gpu else 0
        # What is kept lives in this process, as does the backbone that computes a missing feature again.
        if self.inputs.on_gpu or self.inputs.features:
            workers = 0
        return DataLoader(
            samples,
            self.config.model.batch_size,
            sampler=sampler,
            collate_fn=collate,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=on_gpu and not self.inputs.on_gpu,
        )

    def train_dataloader(self) -> DataLoader[dict[str, Any]]:
        assert self.trainer
        samples = Samples(self.train_stimuli, self.inputs, self.plan.heads)
        # The sampler adds the epoch to its seed, so neighbouring seeds must not be neighbouring numbers.
        sampler = EpochSampler(samples, self.trainer.world_size, self.trainer.global_rank, seed=self.config.seed << 16)
        sampler.flip, sampler.zoom = self.config.model.flip, self.config.model.zoom
        sampler.set_epoch(self.first_epoch)  # workers start to draw before Lightning sets a resumed run's epoch
        return self._loader(samples, sampler)

    def val_dataloader(self) -> list[DataLoader[dict[str, Any]]]:
        assert self.trainer
        sets = [Samples(data.stimuli, self.inputs) for data in self.plan.validation.values()]
        place = self.trainer.world_size, self.trainer.global_rank
        return [self._loader(samples, EpochSampler(samples, *place, shuffle=False)) for samples in sets]
