"""How well one observer predicts the others (Tavakoli et al. 2017, table 2 and figure 3)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from saltrain.datasets.ground_truth import ImageTruth
from saltrain.datasets.loading import with_truth
from saltrain.datasets.records import Dataset, Stimulus
from saltrain.evaluation.evaluator import Evaluator
from saltrain.evaluation.settings import Scoring
from saltrain.evaluation.statistics import compare, summarize
from saltrain.report import figures
from saltrain.report.page import Estimate, Figure, Page, Section, Table, joined, merit, number, p_value, wide
from saltrain.studies import analysis
from saltrain.studies.base import Cell, Frames, Outcome, Settings, Study
from saltrain.studies.crowd import Crowd, Subgroup, attainable, head_count, require_observers, scored, usual_head_count
from saltrain.studies.files import read_study
from saltrain.support.errors import listing
from saltrain.support.lazy import lazy
from saltrain.support.threads import map_in_threads

BLOCK = 50
METHOD = (
    "One observer's density is the prediction, and the points of all the others on that image are the ground truth. "
    "An image's score is the mean over its observers. Shuffled negatives are the same source's points on the other "
    "images.",
    "For the curves, each image's observers are dealt at random into disjoint groups of one size. Each repeat takes "
    "the next group and draws some of its members, whose density predicts the whole group, themselves included. So "
    "the curves show how fast a group's density settles, and the whole group agrees with itself perfectly.",
    analysis.INTERVALS,
)


@dataclass(frozen=True, kw_only=True)
class CongruencySettings(Settings):
    """How well one observer predicts the others.

    Args:
        sources: To compare with --data.source. By default all that the dataset has.
        sigmas: The sigma of each source that does not take --data.sigma, as in --sigmas.mouse_amt 24.
        metrics: From `saltrain list metrics`.
        counts: How many observers predict their whole group.
        group: The size of the disjoint groups, where a source has so many observers.
        repeats: Draws on each image, for each of the counts.
    """

    sources: list[str] | None = None
    sigmas: dict[str, float | str] = field(default_factory=dict)
    metrics: list[str]
    counts: list[int]
    group: int
    repeats: int

    def __post_init__(self) -> None:
        super().__post_init__()
        analysis.require_distinct("counts", self.counts)
        analysis.require_positive("counts", *self.counts)
        analysis.require_positive("group", self.group)
        analysis.require_positive("repeats", self.repeats)


class Congruency(Study[CongruencySettings]):
    settings_type = CongruencySettings
    growable = ("sources",)
    default_split = "all"

    @lazy
    def sets(self) -> dict[str, Dataset]:
        sigmas, data = self.settings.sigmas, self.data
        sources = analysis.chosen_sources(data, self.settings.sources)
        return {source: with_truth(data, source, sigmas.get(source, data.sigma)) for source in sources}

    @lazy
    def evaluators(self) -> dict[str, Evaluator]:
        scoring = Scoring(self.settings.metrics, self.settings.protocol, contextual=False, seed=self.settings.seed)
        return {source: Evaluator(data, scoring) for source, data in self.sets.items()}

    @lazy
    def heads(self) -> dict[str, int]:
        return {source: usual_head_count(data, 2) for source, data in self.sets.items()}

    def check(self) -> None:
        require_observers(self.data, "congruency", 2)
        # The built-in file names a source that most datasets lack. Any other such name is a slip.
        for source in self.settings.sigmas.keys() - read_study("congruency")[1]["sigmas"].keys():
            self.data.catalog.check_source(source)
        for data in self.sets.values():
            require_observers(data, "congruency", 2)
        _ = self.evaluators

    def cells(self) -> list[Cell]:
        return [
            cell
            for source, data in self.sets.items()
            for cell in analysis.blocks(data, BLOCK, source, data.content_digest, source=source)
        ]

    def compute(self, cell: Cell) -> Frames:
        source = cell.factors["source"]
        evaluator, data = self.evaluators[source], self.sets[source]
        group = min(self.settings.group, self.heads[source])

        def image(stimulus: Stimulus) -> list[tuple[str, int, str, float]]:
            crowd, whole = Crowd(data, stimulus, evaluator.truth.once_each), ImageTruth(evaluator.truth, stimulus)
            alone = ((0, scored(evaluator, *pair)) for pair in crowd.each_and_the_others(whole))
            trials = [*alone, *self._within_groups(evaluator, crowd, whole, group)]
            return [(stimulus.id, count, *score) for count, scores in trials for score in scores]

        stimuli = [s for s in analysis.images_of(cell, data) if head_count(s.fixations(source)) > 1]
        rows = [(source, *row) for found in map_in_threads(image, stimuli) for row in found]
        table = pd.DataFrame(rows, columns=["source", "image", "observers", "metric", "value"])
        means = table.groupby(list(table.columns[:-1]), sort=False)["value"].mean().reset_index()
        in_group = means["observers"] > 0
        return {"scores": means[~in_group].drop(columns="observers"), "groups": means[in_group]}

    def _within_groups(
        self, evaluator: Evaluator, crowd: Crowd, whole: ImageTruth, usual: int
    ) -> Iterator[tuple[int, list[tuple[str, float]]]]:
        seed, size, counts = self.settings.seed, min(usual, crowd.size), attainable(self.settings.counts, usual)
        groups = crowd.shuffled(seed, 0)[: crowd.size // size * size].reshape(-1, size)
        for position, group in enumerate(groups[: self.settings.repeats]):
            truth = Subgroup(whole, crowd.pixels(group))
            itself = scored(evaluator, truth.density.grid, truth) if counts[-1] >= size else []
            for repeat in range(position, self.settings.repeats, len(groups)):
                order = crowd.shuffled(seed, 1 + repeat)
                order = order[np.isin(order, group)]
                for count in counts:
                    yield count, itself if count >= size else scored(evaluator, crowd.density(order[:count]), truth)

    def conclude(self, results: Mapping[Cell, Frames]) -> Outcome:
        seed, scores = self.settings.seed, analysis.gathered(results, "scores")
        summary = summarize(scores, ["source", "metric"], seed)
        summary.insert(1, "sigma", summary["source"].map({source: data.sigma for source, data in self.sets.items()}))
        groups = summarize(analysis.gathered(results, "groups"), ["source", "observers", "metric"], seed)
        tables = {"results": summary, "scores": scores.dropna(), "groups": groups}
        if len(self.sets) > 1:
            differences = compare(scores.rename(columns={"source": "model"}), seed).rename(columns={"model": "source"})
            tables |= {"anova": anova(scores), "comparisons": differences}
        return Outcome(tables, self._page(tables))

    def _page(self, tables: Frames) -> Page:
        summary, groups = tables["results"], tables["groups"]
        table = wide(summary, ["source", "sigma"])
        table.insert(2, "observers", table["source"].map(self.heads))
        caption = "One observer's density against all the other observers of the same source."
        sections = [
            Section(
                "One observer against the others",
                items=[
                    Figure("congruency", caption, figures.dots(summary, "source")),
                    Table("congruency", "The same scores, with the median number of observers on an image.", table),
                ],
            )
        ]
        if "anova" in tables:
            pairs = tables["comparisons"].rename(columns={"difference": "mean"})
            shown = pairs[["metric", "source", "other"]].assign(
                difference=analysis.estimates(pairs), p_holm=pairs["p_holm"]
            )
            items = [
                Table("anova", "One-way analysis of variance between the sources, over images.", tables["anova"]),
                Table("comparisons", "Each source less the other, paired by image, with Holm's correction.", shown),
            ]
            sections.append(Section("Do the sources differ?", items=items))
        caption = f"Some observers against their whole group of at most {self.settings.group}, themselves included."
        curves = Figure("groups", caption, figures.curves(groups, "observers", "source"))
        numbers = Table(
            "groups", "The points of these curves.", wide(groups, ["source", "observers"], best=False), folded=True
        )
        sections.append(Section("A few observers against their group", items=[curves, numbers]))

        notes = []
        for source, data in self.sets.items():
            if few := [id_ for id_, points in data.fixations.items() if head_count(points) < 2]:
                notes.append(f"{source}: left out for having fewer than two observers: {listing(few)}.")
        sigmas = [f"{data.sigma:g} ({source})" for source, data in self.sets.items()]
        facts = analysis.facts(self.data, self.settings, source=list(self.sets), sigma=sigmas)
        facts["repeats"] = self.settings.repeats
        return Page("Congruency between observers", finding(tables), sections, METHOD, facts, notes)


def anova(scores: pd.DataFrame) -> pd.DataFrame:
    from scipy.stats import f_oneway

    rows = []
    for metric, part in scores.dropna().groupby("metric", sort=False):
        samples = [values.to_numpy() for _, values in part.groupby("source")["value"]]
        testable = len(samples) > 1 and any(np.ptp(values) for values in samples)
        f, p = f_oneway(*samples) if testable else (np.nan, np.nan)
        rows.append((metric, f, len(samples) - 1, len(part) - len(samples), p))
    return pd.DataFrame(rows, columns=["metric", "F", "df_between", "df_within", "p"])


def finding(tables: Frames) -> str:
    summary = tables["results"].dropna(subset="mean")
    if "anova" not in tables or summary["source"].nunique() < 2:
        scores = [f"{row['metric']} {Estimate.of(row)}" for row in summary.to_dict("records")]
        return f"One {tables['results']['source'].iloc[0]} observer predicts the others with {joined(scores)}."
    leaders: dict[str, list[str]] = {}
    for metric, part in summary.groupby("metric", sort=False):
        ranked = part.assign(merit=merit(metric) * part["mean"]).sort_values("merit", ascending=False, kind="stable")
        best, *rest = ranked.to_dict("records")
        others = joined([f"{number(row['mean'])} for {row['source']}" for row in rest])
        leader = "no one source" if rest and rest[0]["merit"] == best["merit"] else best["source"]
        leaders.setdefault(leader, []).append(f"{metric} {number(best['mean'])} against {others}")
    claims = joined([f"in {source} ({'; '.join(scores)})" for source, scores in leaders.items()])
    tests = tables["anova"]
    differing = tests[tests["p"] < 0.05]
    if len(differing) == len(tests):
        verdict = f"finds that the sources differ on every metric (largest p {p_value(tests['p'].max())})"
    elif len(differing):
        verdict = f"finds that the sources differ only on {joined(differing['metric'].tolist())} (p <.05)"
    else:
        verdict = "finds no difference between the sources"
    return f"Observers agree most {claims}, and an ANOVA {verdict}."


STUDY = Congruency
