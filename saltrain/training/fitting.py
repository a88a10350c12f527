"""`fit`: train, validate, log and save a run, or resume it."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from saltrain.networks import WEIGHTS
from saltrain.support.files import write_text
from saltrain.support.options import from_settings
from saltrain.support.output import Output, claim
from saltrain.support.progress import log
from saltrain.training.checkpoints import LAST
from saltrain.training.config import FitConfig
from saltrain.training.dashboards import check_logger, dashboard
from saltrain.training.data import SaliencyData
from saltrain.training.history import HISTORY
from saltrain.training.module import SaliencyModule
from saltrain.training.plan import Plan, make_plan
from saltrain.training.recipes import DEFAULT_RECIPE, merged, read_settings
from saltrain.training.start import starting_point
from saltrain.training.trainer import make_trainer

CONFIG = "config.yaml"
# These change where and how fast a run goes, not what it learns, so a resumed run may change them.
OPERATIONAL = ("logger", "project", "device", "compile", "workers")
OPERATIONAL_TRAINER = ("enable_progress_bar", "enable_model_summary", "log_every_n_steps")


def fit(
    out: str | os.PathLike[str],
    config: str | os.PathLike[str] | FitConfig = DEFAULT_RECIPE,
    *,
    overwrite: bool = False,
    **settings: Any,
) -> Path:
    """Train a recipe into the run folder `out`, and return that folder.

    `settings` change the recipe as on the command line: `data={"name": "osie"}, trainer={"max_epochs": 4}`.
    """
    if not isinstance(config, FitConfig) or settings:
        base = asdict(config) if isinstance(config, FitConfig) else read_settings(config)
        config = from_settings(FitConfig, merged(base, settings), "saltrain fit")
    folder = Path(out)
    check_logger(config)
    plan = make_plan(config)
    with ExitStack() as stack:
        stack.enter_context(_quiet_lightning())
        start = starting_point(plan)
        trainer, best = make_trainer(plan, start, folder)
        output = None
        if trainer.is_global_zero:
            output = stack.enter_context(_claim(plan, start.digest, folder, overwrite))
            if output.record["finished"] and all(head.path.is_file() for head in best):
                log.info("%s is already finished.", folder)
                return folder
            _announce(plan, output)
        trainer.loggers = stack.enter_context(dashboard(plan.config, output))
        data = SaliencyData(plan, start.features)
        resumed = folder / LAST if (folder / LAST).is_file() else None
        trainer.fit(SaliencyModule(plan, start.networks, data), datamodule=data, ckpt_path=resumed)
        if output:
            epochs = {head.name: saved.state["epoch"] for head, saved in zip(plan.heads, best, strict=True)}
            output.update(finished=True, best_epoch=epochs.get("", epochs))
    return folder


def _claim(plan: Plan, start_digest: str, folder: Path, overwrite: bool) -> Any:
    config, train = plan.config, plan.heads[0].train[0]
    settings = {key: value for key, value in asdict(config).items() if key not in OPERATIONAL}
    settings["trainer"] = {key: value for key, value in config.trainer.items() if key not in OPERATIONAL_TRAINER}
    settings["data"] |= {"root": None}  # the data may move; its content is what counts
    settings["content"] = {
        "the training data": [data.content_digest for head in plan.heads for data in head.train],
        "the validation data": [data.content_digest for data in plan.validation.values()],
        "the starting weights": start_digest,
    }
    work = [WEIGHTS, LAST, HISTORY, *(head.name for head in plan.heads if head.name)]
    headline = train.settings() | {"protocol": config.val.protocol, "seed": config.seed}
    return claim(folder, "fit", settings, work, overwrite, headline, [CONFIG, "overlays", "wandb", "tensorboard"])


def _announce(plan: Plan, output: Output) -> None:
    configs = {output.folder: plan.config} | {output.folder / head.name: head.config for head in plan.heads}
    for folder, config in configs.items():
        write_text(folder / CONFIG, yaml.safe_dump(asdict(config), sort_keys=False))
    for data in dict.fromkeys(data for head in plan.heads for data in head.train):
        log.info("Training on %s", data)
    for name, data in plan.validation.items():
        log.info("Logging %s/ from %s", name, data)
    if (output.folder / LAST).is_file():
        log.info("Resuming from %s", output.folder / LAST)


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Hide Lightning's advertisements, and its advice on choices that are made here on purpose."""
    logger = logging.getLogger("pytorch_lightning")
    level = logger.level
    logger.setLevel(logging.WARNING)
    with warnings.catch_warnings():
        for message in (
            "does not have many workers",
            "exists and is not empty",
            "in eval mode at the start of training",
            "smaller than the logging interval",
            "not in the checkpoint",
            "LeafSpec",
        ):
            warnings.filterwarnings("ignore", f"(?s).*{message}")
        try:
            yield
        finally:
            logger.setLevel(level)
