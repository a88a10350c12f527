"""Times `saltrain fit` on OSIE beside a plain Lightning loop of the paper's recipe.

The readout runs are whole commands, from an empty cache and then from the warm one. On a CPU the two versions of the
paper's recipe are timed on 40 training and 8 validation images, which is 8% of an epoch, and extrapolated to 10 epochs.
On a GPU `paper` runs to its end, and the plain loop, with 8 loader processes, has its second epoch stand for nine.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytorch_lightning as pl
import timm
import torch
from peer import METRICS, Peer
from PIL import Image
from pytorch_lightning.callbacks import LambdaCallback
from scipy.ndimage import gaussian_filter
from torch.nn import functional

import saltrain
from saltrain.datasets.records import Dataset

SIZE = (480, 640)
TRAIN_IMAGES, VAL_IMAGES = 40, 8
TO_TEN_EPOCHS = 10 * 500 / TRAIN_IMAGES


class PlainSamples(torch.utils.data.Dataset):
    def __init__(self, data: Dataset) -> None:
        self.data = data

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, position: int) -> tuple[torch.Tensor, torch.Tensor, str]:
        stimulus = self.data[position]
        points, counts = stimulus.fixations("eye"), np.zeros(stimulus.shape, np.float32)
        np.add.at(counts, (points.y, points.x), 1)
        density = np.array(Image.fromarray(gaussian_filter(counts, 24, mode="constant")).resize(SIZE[::-1]))
        image = torch.tensor(np.array(Image.fromarray(stimulus.image()).resize(SIZE[::-1]))).permute(2, 0, 1)
        return (image.contiguous() / 255 - 0.45) / 0.225, torch.tensor(density / density.max()), stimulus.id


class Plain(pl.LightningModule):
    def __init__(self, val: Dataset) -> None:
        super().__init__()
        self.val, self.maps = val, {}
        self.backbone = timm.create_model("resnet50.tv_in1k", pretrained=True, features_only=True)
        self.levels = torch.nn.ModuleList(
            torch.nn.Sequential(torch.nn.Conv2d(channels, 1, 1), torch.nn.BatchNorm2d(1))
            for channels in self.backbone.feature_info.channels()
        )
        self.join = torch.nn.Conv2d(5, 1, 1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        levels = zip(self.levels, self.backbone(images), strict=True)
        return self.join(torch.cat([functional.interpolate(f(x), SIZE, mode="bilinear") for f, x in levels], 1))

    def training_step(self, batch: Any, batch_idx: int) -> torch.Tensor:
        return functional.mse_loss(self(batch[0])[:, 0], batch[1])

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        maps = functional.interpolate(self(batch[0]), (600, 800), mode="bilinear")[:, 0]
        self.maps |= dict(zip(batch[2], maps.cpu().numpy(), strict=True))

    def on_validation_epoch_end(self) -> None:
        self.log_dict({name: scores.mean() for name, scores in Peer(self.val, self.maps).scores().items()})

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), 0.1, momentum=0.9, weight_decay=1e-4)


def plain_seconds(train_images: int, val_images: int, epochs: int = 1, workers: int = 0) -> np.ndarray:
    """The time of each epoch, with its validation."""
    train, val, few = (
        saltrain.load_dataset("osie", split=split, limit=limit)
        for split, limit in (("train", train_images), ("val", val_images), ("val", 2))
    )
    Peer(few, {stimulus.id: np.ones(stimulus.shape, np.float32) for stimulus in few}).scores()  # compiles
    loaders = [
        torch.utils.data.DataLoader(PlainSamples(data), 8, num_workers=workers, persistent_workers=workers > 0)
        for data in (train, val)
    ]
    module, moments = Plain(val), []
    trainer = pl.Trainer(
        max_epochs=epochs,
        callbacks=[LambdaCallback(on_train_epoch_end=lambda *_: moments.append(time.perf_counter()))],
        devices=1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
    )
    moments.append(time.perf_counter())
    trainer.fit(module, *loaders)
    return np.diff(moments)


def fit(options: str, out: Path) -> float:
    started = time.perf_counter()
    command = [sys.executable, "-m", "saltrain", "fit", "--data.name", "osie", *options.split(), "--out", str(out)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    seconds = time.perf_counter() - started
    if status:
        sys.exit(f"saltrain fit {options} failed")
    print(f"fit {options}: {seconds:.0f} s, peak {usage.ru_maxrss / 1e6:.1f} GB", flush=True)
    return seconds


def on_cpu(runs: Path) -> None:
    cold = fit("--data.source eye --data.sigma 24 --logger wandb", runs / "eye")
    for source, sigma in (("mouse_amt", 24), ("mouse_lab", 24), ("eye", 10)):
        fit(f"--data.source {source} --data.sigma {sigma} --logger wandb", runs / f"{source}_{sigma}")
    short = f"--data.limit {TRAIN_IMAGES} --trainer.limit_val_batches 1 --trainer.max_epochs 1"
    fit(f"--config paper {short}", runs / "paper")
    paper = pd.read_csv(runs / "paper/metrics.csv")["seconds"].item() * TO_TEN_EPOCHS
    plain = plain_seconds(TRAIN_IMAGES, VAL_IMAGES).item() * TO_TEN_EPOCHS
    print(f"10 epochs: plain loop {plain:.0f} s, paper {paper:.0f} s ({plain / paper:.2f}x)")
    print(f"readout, cold: {cold:.0f} s ({plain / cold:.0f}x sooner than the plain loop)")


def on_gpu(runs: Path) -> None:
    first, second = plain_seconds(500, 100, epochs=2, workers=8)
    plain = first + 9 * second
    print(f"{torch.cuda.get_device_name()}: plain loop {plain:.0f} s, an epoch {second:.1f} s", flush=True)
    alike = f"--val.contextual false --val.overlays 0 --val.metrics {' '.join(METRICS)}"
    for name, options in (("paper", ""), ("paper_with_the_plain_scores", alike)):
        seconds = fit(f"--config paper {options}", runs / name)
        epoch, validation = pd.read_csv(runs / name / "metrics.csv")[["seconds", "seconds_validating"]].median()
        print(f"{name}: {plain / seconds:.1f}x; an epoch {epoch:.2f} s, of which validation {validation / epoch:.1%}")
    fit("", runs / "readout")


def main() -> None:
    """The runs are kept in the folder that is given, if one is."""
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SALTRAIN_CACHE"] = scratch
        (on_gpu if torch.cuda.is_available() else on_cpu)(Path(sys.argv[1] if sys.argv[1:] else scratch))


if __name__ == "__main__":
    main()
