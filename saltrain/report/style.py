"""One look for every figure: fit for a paper's page, safe for colour-blind readers, and the same bytes each time."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.figure import Figure

# Inches: the text width of a two-column paper.
WIDTH = 7.0
# Okabe and Ito's palette, less its yellow, which vanishes on white.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
MARKERS = "os^DvP"
GREY = "#666666"

SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # a name with dollar signs stays a name
    "font.size": 8,
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": f"cycler(color={[colour[1:] for colour in COLOURS]})",
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.5,
    "xtick.labelsize": 7.5,
    "ytick.labelsize": 7.5,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.h_pad": 0.07,
    "figure.constrained_layout.wspace": 0.04,
    "svg.hashsalt": "saltrain",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}
UNDATED = {"svg": {"Date": None, "Creator": None, "Format": None, "Type": None}, "pdf": {"CreationDate": None}}


@contextmanager
def styled() -> Iterator[None]:
    """Draw in this style whatever the user's own settings are. It also decorates a function: `@styled()`."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(SETTINGS)
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def legend(figure: Figure, handles: Sequence[Artist], names: Sequence[str]) -> None:
    """A key above the panels. The figure grows to hold it."""
    width, height = figure.get_size_inches()
    lines = -(-len(names) // max(int(width / (0.5 + 0.062 * max(map(len, names)))), 1))
    figure.set_size_inches(width, height + 0.1 + 0.17 * lines)
    figure.legend(handles, names, loc="outside upper center", ncols=-(-len(names) // lines), columnspacing=1.4)


def settle(figure: Figure) -> None:
    """Lay the figure out once and for all, as each further pass would move the panels a little."""
    if (engine := figure.get_layout_engine()) is not None:
        engine.execute(figure)
        with matplotlib.rc_context({"figure.constrained_layout.use": False}):
            figure.set_layout_engine(None)


@styled()
def rendered(figure: Figure, file_format: str, live_text: bool = False) -> bytes:
    """The figure as an SVG or PDF file. `live_text` leaves the letters to the viewer's fonts, which is smaller."""
    settle(figure)
    matplotlib.rcParams["svg.fonttype"] = "none" if live_text else "path"
    file = io.BytesIO()
    matplotlib.rcParams["figure.constrained_layout.use"] = False  # or saving would switch the layout on again
    figure.savefig(file, format=file_format, metadata=UNDATED[file_format], dpi=200)
    return file.getvalue()
