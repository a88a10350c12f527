"""Naming the points of a plot so that the names do not cover each other."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from saltrain.report.style import GREY

# In points.
FONT_SIZE, DISTANCES = 7.5, (5, 12, 22, 34, 48, 64, 82)
DIRECTIONS = ((1, 0), (-1, 0), (0, 1), (0, -1), (0.8, 0.8), (-0.8, 0.8), (0.8, -0.8), (-0.8, -0.8))


def place_labels(ax: Axes, points: np.ndarray, names: Sequence[str]) -> None:
    """Each name takes the nearest free place around its point. A line leads to one that had to move away."""
    figure = ax.get_figure()
    assert figure is not None
    figure.draw_without_rendering()  # type: ignore[union-attr]
    scale = 72 / figure.dpi
    frame = Bbox(ax.bbox.get_points() * scale)
    centres = ax.transData.transform(points.reshape(-1, 2)) * scale
    taken = [Bbox([centre - 3, centre + 3]) for centre in centres]
    for point, centre, name in zip(points, centres, names, strict=True):
        half = np.array([0.31 * FONT_SIZE * len(name) + 1, 0.55 * FONT_SIZE])
        places = [(far, far * np.array(way) + half * np.sign(way)) for far, way in product(DISTANCES, DIRECTIONS)]
        boxes = [Bbox([centre + offset - half, centre + offset + half]) for _, offset in places]
        clashes = [box.count_overlaps(taken) + 4 - frame.count_contains(box.corners()) for box in boxes]
        chosen = int(np.argmin(clashes))
        taken.append(boxes[chosen])
        far, offset = places[chosen]
        line = {"arrowstyle": "-", "color": GREY, "lw": 0.4, "shrinkA": 0} if far > DISTANCES[0] else None
        look: dict[str, Any] = {"fontsize": FONT_SIZE, "ha": "center", "va": "center", "in_layout": False}
        ax.annotate(name, tuple(point), tuple(offset), textcoords="offset points", arrowprops=line, **look)
