"""Loggers for wandb and TensorBoard. Nothing leaves the machine unless the user is logged in to wandb."""

import os
import shlex
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

from pytorch_lightning.loggers import Logger, TensorBoardLogger, WandbLogger

from saltrain.support.errors import InputError
from saltrain.support.output import Output
from saltrain.support.progress import log
from saltrain.training.config import FitConfig

CONNECT_SECONDS = 30


def check_logger(config: FitConfig) -> None:
    if config.logger == "tensorboard" and not find_spec("tensorboard"):
        raise InputError("--logger tensorboard needs TensorBoard. Install it with: pip install tensorboard")


@contextmanager
def dashboard(config: FitConfig, output: Output | None) -> Iterator[list[Logger]]:
    """The loggers of a run. Only the process that holds the `output` folder has any."""
    if output is None or config.logger == "csv":
        yield []
    elif config.logger == "tensorboard":
        logger = TensorBoardLogger(output.folder, name="tensorboard", version="", default_hp_metric=False)
        logger.log_hyperparams(asdict(config))
        yield [logger]
    else:
        with _wandb_run(config, output) as run:
            yield [WandbLogger(experiment=run)]


@contextmanager
def _wandb_run(config: FitConfig, output: Output) -> Iterator[Any]:
    folder = output.folder.resolve()
    defaults = {
        "WANDB_ERROR_REPORTING": "false",  # it reports home even when offline
        "WANDB_DATA_DIR": str(folder / "wandb" / "data"),  # tables wait here until they are synced
        "WANDB_CACHE_DIR": str(folder / "wandb" / "cache"),
    }
    with patch.dict(os.environ, defaults | dict(os.environ)):
        import wandb

        output.update(wandb_id=output.record.get("wandb_id") or uuid.uuid4().hex[:12])
        options: dict[str, Any] = {
            "project": config.project or os.environ.get("WANDB_PROJECT") or "saltrain",
            "name": os.environ.get("WANDB_NAME") or folder.name,
            "id": output.record["wandb_id"],
            "dir": folder,
            "config": asdict(config),
            "reinit": "create_new",  # never a run that the caller has open
            "settings": wandb.Settings(console="off", quiet=True, init_timeout=CONNECT_SECONDS),
        }
        run = None
        try:
            if wandb.setup().settings.mode not in ("offline", "dryrun", "disabled") and wandb.login(
                prompt=False, verify=False
            ):
                run = wandb.init(resume="allow", **options)
        except wandb.Error as error:
            log.warning("wandb could not connect (%s).", error)
            output.update(wandb_id=uuid.uuid4().hex[:12])  # the failed attempt holds on to its id
            options["id"] = output.record["wandb_id"]
        if run is None:
            run = wandb.init(mode="disabled" if os.environ.get("WANDB_MODE") == "disabled" else "offline", **options)
        run.define_metric("*", step_metric="trainer/global_step", step_sync=True)
        exit_code = 1
        try:
            yield run
            exit_code = 0
        finally:
            offline = run.offline
            run.finish(exit_code)
            if offline:
                runs = f"{shlex.quote(str(output.folder / 'wandb'))}/offline-run-*"
                log.warning("wandb recorded offline. To upload: wandb login && wandb sync %s", runs)
