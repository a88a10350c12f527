"""What a page says of models that were scored on the same ground truth."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from saltrain.evaluation.statistics import SIGNIFICANT
from saltrain.gaze.regions import OVERALL
from saltrain.report import figures
from saltrain.report.board import Board
from saltrain.report.cells import Estimate, joined, number, p_value, wide
from saltrain.report.page import Choice, Figure, Item, Section, Table
from saltrain.report.standings import against, direction, leaders, unbeaten

# A difference gets a star for each of these that its p is below.
LEVELS = (SIGNIFICANT, 0.01, 0.001)
# Beyond this many models the page keeps to the first few metrics in its figure, and to the leaders as references.
FEW_MODELS = 8
SHADES = "Within a column, a darker cell is a better score."


def _estimate(board: Board, model: str, metric: str) -> Estimate:
    return Estimate.of(board.summary.set_index(["model", "metric"]).loc[model, metric])


def _pair(board: Board, model: str, other: str) -> dict[Any, Any] | None:
    rows = against(board.pairs[board.pairs["metric"] == board.metric], other)
    rows = rows[rows["model"] == model]
    return rows.iloc[0].to_dict() if len(rows) else None


def _lead(board: Board, best: str, second: str) -> str:
    pair = _pair(board, best, second)
    if pair is None or pair["n"] < 2:
        return f"Too few images are shared to test it against {second}."
    margin = pair["mean"] * direction(board.metric)
    size = number(abs(margin)) if abs(margin) >= 0.0005 else "less than .001"
    p = p_value(pair["p_holm"])
    p = f"corrected p < {p[1:]}" if p.startswith("<") else f"corrected p = {p}"
    if pair["p_holm"] >= SIGNIFICANT:
        return f"Its lead of {size} over {second} is not significant ({p})."
    side = "ahead of" if margin > 0 else "behind"
    return f"On the same images it is {size} {side} {second}, a significant difference ({p})."


def _other_metrics(board: Board, best: str, first: dict[str, list[str]]) -> Iterator[str]:
    led: dict[str, list[str]] = {}
    for metric in board.metrics[1:]:
        if len(board.ranking(metric, board.contestants)) > 1:
            led.setdefault(best if best in first[metric] else " tied with ".join(first[metric]), []).append(metric)
    if best in led:
        yield f"It is also first on {joined(led.pop(best))}."
    if led:
        yield "Others lead elsewhere: " + "; ".join(f"{name} on {joined(each)}" for name, each in led.items()) + "."


def finding(board: Board) -> str:
    metric = board.metric
    best, *rest = board.ranking(metric, board.contestants)
    score = _estimate(board, best, metric)
    first = leaders(board.summary[board.summary["model"].isin(board.contestants)])
    if not rest:
        others = board.in_order(board.summary.dropna(subset="mean"))
        others = others[(others["model"] == best) & (others["metric"] != metric)].head(3)
        further = [f"{row['metric']} {number(row['mean'])}" for row in others.to_dict("records")]
        sentences = [f"{best} scores {joined([f'{metric} {score}', *further])}."]
    elif len(first[metric]) > 1:
        sentences = [f"{joined(first[metric])} tie for the best {metric}, {score.value}."]
    else:
        sentences = [f"Of {len(rest) + 1} models, {best} has the best {metric}, {score}.", _lead(board, best, rest[0])]
    if any(remark.startswith("optimistic") for remark in board.entries[best].remarks):
        sentences.append(f"The scores of {best} are optimistic: it was fitted or selected on some of these images.")
    sentences += _other_metrics(board, best, first) if rest else []
    people = [
        f"{name} scores {_estimate(board, name, metric).value}" for name in board.ranking(metric, board.yardsticks)
    ]
    if people:
        sentences.append(f"For scale, on {metric} {joined(people)}.")
    return " ".join(sentences)


def _leaderboard(board: Board) -> Section:
    rows = board.in_order(board.summary)
    contest = rows["model"].isin(board.contestants)
    table = pd.concat([wide(rows[contest], "model"), wide(rows[~contest], "model", best=False)], ignore_index=True)
    table = table[["model", *board.metrics]]
    counts = rows[rows["n"] > 0].groupby("model")["n"].max()
    if counts.nunique() > 1:
        table["images"] = table["model"].map(counts)
    caption = "Mean over images, with its 95% interval."
    if len(board.models) > 1:
        caption += f" Ordered by {board.metric}, with the best of each column in bold."
    if board.yardsticks:
        caption += " People's own fixations come last, as a yardstick."
    items: list[Item] = [Table("leaderboard", caption, table)]
    remarks = [f"{name}: {remark}." for name in board.models for remark in board.entries[name].remarks]
    items += [*remarks, *dict.fromkeys(note for each in board.folders for note in each.notes)]
    if len(board.models) > 1:
        shown = board.metrics if len(board.models) <= FEW_MODELS else board.metrics[:4]
        figure = figures.dots(rows[rows["metric"].isin(shown)], "model")
        caption = "Means and 95% intervals. Intervals may overlap where a paired test still tells two models apart."
        items.append(Figure("leaderboard", caption, figure))
    return Section("Leaderboard", "", items)


def _against(board: Board, reference: str) -> Table:
    rows = board.in_order(against(board.pairs, reference))
    stars = rows["p_holm"].map(lambda p: "*" * sum(p < level for level in LEVELS))
    better = np.sign(rows["mean"]) * rows["metric"].map(direction)
    table = wide(rows.assign(mark=stars, shade=(0.4 * better).where(stars != "")), "model", best=False)
    caption = (
        f"Each model's score less that of {reference}, with its 95% interval. Blue is significantly better than "
        f"{reference} and orange significantly worse: corrected p below .05 (*), .01 (**) or .001 (***)."
    )
    return Table(f"against_{reference}", caption, table)


def _differences(board: Board) -> Section:
    ranking = board.ranking(board.metric)
    tested = {*board.pairs["model"], *board.pairs["other"]}
    references = [name for name in board.contestants + board.yardsticks if name in tested]
    references = references[: 1 if len(references) == 2 else FEW_MODELS]
    items: list[Item] = [Choice("Against", {name: _against(board, name) for name in references})]
    pairs = [pair for names in pairwise(ranking) if (pair := _pair(board, *names))]
    if len(pairs) > 1:
        steps = pd.DataFrame(
            [(pair["model"], pair["other"], Estimate.of(pair), pair["p"], pair["p_holm"]) for pair in pairs],
            columns=["model", "next", "difference", "p", "p_holm"],
        )
        items.append(Table("steps", f"Each model against the next on {board.metric}, with p-values", steps, True))
    text = "Models are compared image by image, so that hard and easy images cancel out."
    return Section("Paired differences", text, items)


def shaded(rows: pd.DataFrame, index: str, column: str, metric: str) -> pd.DataFrame:
    """A heat map as a table of means. Each column has its own scale, as some are easier than others for all."""
    table = wide(rows[[index, column, "mean"]], index, column, best=False)
    for name in table.columns[1:]:
        merits = pd.Series([cell.mean for cell in table[name]]) * direction(metric)
        shades = (merits - merits.min()) / (merits.max() - merits.min() or np.nan)
        table[name] = [
            replace(cell, shade=shade, best=shade == 1) if np.isfinite(shade) else cell
            for cell, shade in zip(table[name], shades, strict=True)
        ]
    return table


def heat_maps(rows: pd.DataFrame, index: str, column: str, caption: str) -> Choice:
    """A shaded table for each metric. A single model's has a line for each attribute instead, with intervals."""
    rows = rows[rows.groupby(["metric", column])["mean"].transform("count") > 0]
    if rows[index].nunique() == 1:
        table = wide(rows, column, best=False)
        if "n" in rows:
            table["images"] = table[column].map(rows.groupby(column)["n"].max())
        return Choice("Metric", {"": Table(column, f"{rows[index].iloc[0]}: {caption}", table)})
    options = {}
    for metric, part in rows.groupby("metric", sort=False):
        text = f"{metric}{' (lower is better)' * (direction(str(metric)) < 0)}: {caption} {SHADES}"
        if "n" in part:
            counts = part.groupby(column)["n"].transform("max")
            part = part.assign(**{column: [f"{name} ({n:.0f})" for name, n in zip(part[column], counts, strict=True)]})
            text += " In brackets is the number of images; the evaluation's CSV files have the intervals."
        options[str(metric)] = Table(f"{column}_{metric}", text, shaded(part, index, column, str(metric)))
    return Choice("Metric", options)


def _attribute_leaders(board: Board, rows: pd.DataFrame) -> str:
    rows = rows[rows["model"].isin(board.contestants) & ~rows["attribute"].isin(OVERALL)].dropna(subset="mean")
    if rows["model"].nunique() < 2:
        return ""
    metric = min(rows["metric"], key=board.metrics.index)
    first = leaders(rows[rows["metric"] == metric], by="attribute")
    if everywhere := unbeaten(first):
        return f"On {metric}, no model beats {joined(everywhere)} on any attribute.\n\n"
    led: dict[str, list[str]] = {}
    for attribute, models in first.items():
        led.setdefault(" tied with ".join(models), []).append(attribute)
    parts = "; ".join(f"{model} for {joined(names)}" for model, names in led.items())
    return f"On {metric} no model is best for every attribute. The best means: {parts}.\n\n"


def sections(board: Board) -> Iterator[Section]:
    yield _leaderboard(board)
    if len(board.pairs):
        yield _differences(board)
    if len(rows := board.in_order(board.table("contextual").dropna(subset="mean"))):
        text = _attribute_leaders(board, rows) + (
            "Each region is scored on its own pixels and fixations. cscore is the mean over an image's attributes, "
            "weighted by their fixations."
        )
        caption = "the mean within the regions of each attribute."
        yield Section("By attribute", text, [heat_maps(rows, "model", "attribute", caption)])
    for group, rows in board.in_order(board.table("groups").dropna(subset="mean")).groupby("group", sort=False):
        yield Section(f"By {group}", "", [heat_maps(rows, "model", "label", f"the mean for each {group}.")])
