"""Callbacks that log the evaluator's scores after each validation epoch."""

from collections.abc import Mapping, Sequence
from typing import Any

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.loggers import WandbLogger

from saltrain.callbacks.predictions import PredictionCallback, StepMaps
from saltrain.datasets.records import Dataset, Stimulus
from saltrain.evaluation.evaluator import WHOLE_IMAGE, Evaluator, Scored
from saltrain.evaluation.results import Result
from saltrain.evaluation.settings import Scoring
from saltrain.metrics import DEFAULT_METRICS
from saltrain.metrics.conventions import Protocol
from saltrain.models import MapKind
from saltrain.support.errors import InputError
from saltrain.support.progress import log

LOGGED_METRICS = (*DEFAULT_METRICS, "auc")


class _Scores(PredictionCallback[Scored]):
    """
    Args:
        metrics, protocol, options: As for `saltrain.evaluate`.
        map_kind: "log_density" if the maps are log-densities.
        stretch: Whether maps of other proportions, such as 224x224, cover the whole image.
    """

    whole_image = by_region = False

    def __init__(
        self,
        data: Dataset | Mapping[str, Dataset],
        metrics: Sequence[str] | None = None,
        protocol: Protocol = "tuebingen",
        *,
        map_kind: MapKind = "auto",
        stretch: bool = False,
        key: str = "prediction",
        processes: int = 0,
        **options: Any,
    ) -> None:
        super().__init__(data, key, processes)
        self.model = StepMaps(map_kind, stretch)
        scoring = Scoring(metrics, protocol, self.by_region, **options)  # type: ignore[arg-type]
        self.evaluators = {
            name: Evaluator(each, scoring, self.whole_image, LOGGED_METRICS)
            for name, each in self.sets.items()
            if self.whole_image or each.catalog.attributes is not None
        }
        if not self.evaluators:
            raise InputError("ContextualMetrics needs a dataset with regions. Load one with regions=FILE.")
        # The latest epoch's tables, by the name of the set.
        self.results: dict[str, Result] = {}

    def wants(self, name: str, position: int) -> bool:
        return name in self.evaluators

    def keep(self, name: str, stimulus: Stimulus, values: Any) -> Scored:
        image = self.evaluators[name].image(stimulus)
        return image.score(self.model, [(values, image.truth)])

    def report(self, name: str, kept: dict[str, Scored], trainer: Trainer, module: LightningModule) -> None:
        self.results[name] = result = Result(self.evaluators[name], list(kept.values()))
        for (attribute, metric), mean in result.means().items():
            # Every process holds the same mean, and their maximum does not round it.
            module.log("/".join(filter(None, (name, attribute, metric))), mean, sync_dist=True, reduce_fx="max")


class SaliencyMetrics(_Scores):
    """Logs each metric's mean over the validation images, as `val/cc`, `val/sauc` and so on."""

    whole_image = True

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        super().setup(trainer, pl_module, stage)
        for name, evaluator in self.evaluators.items() if trainer.is_global_zero else ():
            for note in evaluator.notes:
                log.warning("%s: %s", name, note)


class ContextualMetrics(_Scores):
    """Logs each metric for each attribute, as `val/face/sauc` and so on, and a table and chart of them to wandb."""

    by_region = True

    def report(self, name: str, kept: dict[str, Scored], trainer: Trainer, module: LightningModule) -> None:
        super().report(name, kept, trainer, module)
        for logger in trainer.loggers if trainer.is_global_zero and self.evaluators[name].contextual else ():
            if isinstance(logger, WandbLogger):
                logger.log_metrics(self._charts(name), trainer.global_step)

    def _charts(self, name: str) -> dict[str, Any]:
        import wandb

        means, metrics = self.results[name].means(), list(self.evaluators[name].metrics)
        attributes = dict.fromkeys(attribute for attribute, _ in means if attribute != WHOLE_IMAGE)
        rows: Any = [[attribute, *(means.get((attribute, metric)) for metric in metrics)] for attribute in attributes]
        table = wandb.Table(columns=["attribute", *metrics], data=rows)
        charted = "sauc" if "sauc" in metrics else metrics[0]
        chart = wandb.plot.bar(table, "attribute", charted, title=f"{charted} by attribute ({name})")
        # wandb logs a chart's table too, under the chart's key and "_table".
        return {f"{name}/attributes": chart}


class AllMetrics(SaliencyMetrics, ContextualMetrics):
    """Both of them in one pass, which resizes each map and builds each density once."""
