"""Times a whole validation epoch of 100 OSIE images under the default callbacks, with a network that costs nothing."""

import tempfile
import time
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch

import saltrain
from saltrain.callbacks import ContextualMetrics, Overlays, SaliencyMetrics
from saltrain.gaze.density import density


class Stored(pl.LightningModule):
    def validation_step(self, batch: dict[str, Any], batch_idx: int) -> dict[str, Any]:
        return batch


def main() -> None:
    for source, protocol in (("eye", "tuebingen"), ("eye", "mit"), ("mouse_amt", "tuebingen")):
        data = saltrain.load_dataset("osie", source=source, split="val")
        noise = np.random.default_rng(0).random((48, 64), np.float32) * 1e-5
        samples = [{"id": s.id, "prediction": density(s.fixations("mouse_lab"), 30, (48, 64)) + noise} for s in data]
        with tempfile.TemporaryDirectory() as folder:
            callbacks = [kind(data, protocol=protocol) for kind in (SaliencyMetrics, ContextualMetrics)]
            trainer = pl.Trainer(
                callbacks=[*callbacks, Overlays(data, folder=folder)], logger=False, enable_progress_bar=False
            )
            seconds = []
            for _ in range(4):
                started = time.perf_counter()
                (logged,) = trainer.validate(Stored(), torch.utils.data.DataLoader(samples, 8), verbose=False)
                seconds.append(f"{time.perf_counter() - started:.2f}")
        print(f"{source}, {protocol}: {len(logged)} scores; seconds in epochs 1 to 4: {', '.join(seconds)}")


if __name__ == "__main__":
    main()
