"""A study that costs nothing, and leaves a trace of each piece of work that it does."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from saltrain.evaluation.statistics import summarize
from saltrain.report.page import Page, Section, Table, wide
from saltrain.studies.base import Cell, Outcome, Settings, Study
from saltrain.support.errors import InputError


@dataclass(frozen=True, kw_only=True)
class ToySettings(Settings):
    powers: list[int] = field(default_factory=lambda: [1, 2])
    scale: float = 1.0


class Toy(Study[ToySettings]):
    """The mean x of each image's fixations, to a power. Files beside the folder stand for the world outside."""

    settings_type = ToySettings
    growable = ("powers",)

    def _beside(self, name: str) -> Path:
        return self.folder.parent / name

    def _trace(self, work):
        with self._beside("trace").open("a") as file:
            file.write(f"{work} {os.getpid()}\n")

    def cells(self):
        depends = self._beside("input").read_text() if self._beside("input").exists() else ""
        return [Cell(f"power {power}", {"power": power}, depends) for power in self.settings.powers]

    def prepare(self, missing):
        self._trace("prepare")

    def compute(self, cell):
        power = cell.factors["power"]
        if self._beside(f"refuse {power}").exists():
            raise InputError(f"Power {power} is refused.")
        self._trace(power)
        values = [self.settings.scale * points.x.mean() ** power for points in self.data.fixations.values()]
        return {"scores": pd.DataFrame({"power": power, "metric": "cc", "value": values})}

    def conclude(self, results):
        scores = pd.concat(frames["scores"] for frames in results.values())
        summary = summarize(scores, ["power", "metric"], self.settings.seed)
        section = Section("Powers", items=[Table("powers", "Powers.", wide(summary, "power"))])
        return Outcome({"results": summary, "scores": scores}, Page("Toy", f"{len(results)} powers.", [section]))
