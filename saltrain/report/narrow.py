"""A figure's panels stacked for a phone."""

from copy import deepcopy

from matplotlib.figure import Figure
from matplotlib.legend import Legend

from saltrain.report.style import legend, settle, styled

# The label of a figure whose axes are equal panels, which may stand in any grid.
PANELS = "panels"
# In inches.
WIDTH, LEAST_PANEL, GAP = 3.5, 0.95, 0.45


def _height(figure: Figure, key: Legend) -> float:
    return key.get_window_extent().height / figure.dpi + 0.1


@styled()
def narrowed(wide: Figure) -> Figure | None:
    """A copy with one or two panels abreast, or None where the figure cannot be rearranged."""
    grid = wide.axes[0].get_gridspec() if wide.get_label() == PANELS else None
    if grid is None or grid.ncols == 1 or any(ax.get_gridspec() is not grid for ax in wide.axes):
        return None
    settle(wide)
    figure = deepcopy(wide)
    axes, (width, height) = figure.axes, figure.get_size_inches()
    margin, panel = axes[0].get_position().x0 * width, axes[0].get_position().width * width
    least = 0.85 * panel if axes[0].texts else LEAST_PANEL  # printed numbers need their room
    columns = 2 if len(axes) > 2 and margin + 2 * least + GAP <= WIDTH else 1
    rows = -(-len(axes) // columns)
    shared_ticks = not axes[1].yaxis.get_major_ticks()[0].label1.get_visible()
    shared_label = None if axes[1].get_ylabel() else axes[0].get_ylabel()

    keys = list(figure.legends)
    row_height = (height - sum(_height(figure, key) for key in keys)) / grid.nrows
    figure.set_size_inches(max(WIDTH, margin + least), rows * row_height)
    places = figure.add_gridspec(rows, columns)
    for position, ax in enumerate(axes):
        ax.set_subplotspec(places[position])
        first = position % columns == 0
        ax.tick_params(labelleft=first or not shared_ticks)
        if shared_label is not None:
            ax.set_ylabel(shared_label if first else "")
    figure.legends.clear()
    for key in keys:
        legend(figure, [handle for handle in key.legend_handles if handle], [text.get_text() for text in key.texts])
    figure.set_layout_engine("constrained")
    return figure
