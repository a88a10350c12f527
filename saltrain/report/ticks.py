"""Ticks on a horizontal axis whose labels stay apart, however narrow the panel."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

# In inches: the width of a digit, and the least gap between two labels.
DIGIT, GAP = 0.064, 0.08


class Spaced(MaxNLocator):
    """Round values. Every second one is dropped for as long as the labels would touch."""

    def __init__(self, integer: bool = False) -> None:
        super().__init__(5, steps=[1, 2, 5, 10], integer=integer)

    def __call__(self) -> Any:
        axis: Any = self.axis
        ticks, (start, end) = np.asarray(super().__call__()), axis.get_view_interval()
        step = ticks[1] - ticks[0]
        decimals = max(-int(np.floor(np.log10(step) + 1e-9)), 0)
        needed = GAP + DIGIT * max(len(f"{tick:.{decimals}f}") for tick in (start, end))
        room = axis.axes.bbox.width / axis.figure.dpi * step / abs(end - start)
        for stride in (1, 2, 4):
            kept = ticks[np.round(ticks / step) % stride == 0]
            if stride * room >= needed:
                break
        inside = ticks[(ticks >= min(start, end)) & (ticks <= max(start, end))]
        # One label alone would give no scale.
        return kept if np.isin(kept, inside).sum() > 1 else inside[[0, -1]] if len(inside) > 1 else ticks


def mark_places(ax: Axes, places: Sequence[float], logarithmic: bool) -> None:
    """The ascending `places` themselves where they are few, and otherwise round values."""
    if logarithmic:
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3) if places[-1] < 300 * places[0] else (1,)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    elif len(places) <= 6 and min(np.diff(places), default=1) >= np.ptp(places) / 8:
        ax.set_xticks(places, [f"{place:g}" for place in places])
    else:
        ax.xaxis.set_major_locator(Spaced(all(float(place).is_integer() for place in places)))
