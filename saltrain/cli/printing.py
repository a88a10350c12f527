"""Tables for a terminal."""

import math
from collections.abc import Mapping, Sequence

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from saltrain.metrics import METRICS


def number(value: float) -> str:
    return "n/a" if math.isnan(value) else f"{value:.3f}".replace("-0.000", "0.000")


def print_table(title: str, corner: str, metrics: Sequence[str], rows: Mapping[str, Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    table.add_column(corner, overflow="fold")
    for name in metrics:
        lower_is_better = name in METRICS and not METRICS[name].higher_is_better
        table.add_column(Text(name + " (low)" * lower_is_better), justify="right", no_wrap=True)
    for label, cells in rows.items():
        table.add_row(Text(label), *cells)
    console = Console()
    # A narrow terminal wraps lines, which is better than cutting digits off.
    console = Console(
        width=max(console.width, console.measure(table, options=console.options.update_width(999)).maximum)
    )
    print(f"\n{title}", flush=True)
    console.print(table)


def print_means(title: str, summary: pd.DataFrame, by: str, intervals: bool = False) -> None:
    """One row for each value of the column `by`, and one column a metric."""
    metrics = list(summary["metric"].unique())
    rows = {}
    for label, group in summary.groupby(by, sort=False):
        table = group.set_index("metric").reindex(metrics)
        cells = [number(mean) for mean in table["mean"]]
        if intervals:
            halves = (table["high"] - table["low"]) / 2
            cells = [f"{cell}\n[dim]+-{number(half)}[/dim]" for cell, half in zip(cells, halves, strict=True)]
        rows[str(label)] = [*cells, f"{table['n'].max():.0f}"] if "n" in table else cells
    print_table(title, by, [*metrics, "n"] if "n" in summary else metrics, rows)
