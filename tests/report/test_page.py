import shutil
import subprocess
import xml.etree.ElementTree as ElementTree
from itertools import pairwise

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from saltrain.report import figures
from saltrain.report.cells import Estimate, cells, number, wide
from saltrain.report.narrow import narrowed
from saltrain.report.page import Choice, Figure, Page, Section, Table, write_assets, write_page
from saltrain.report.style import rendered
from tests.browser import NARROW, opened

NAMES = ["=1+1", "<b>x</b>", "_a_b$%$\\frac{", "</script><img src=x onerror=alert(1)>", "[&~^#]" + "w" * 200]
ROWS = pd.DataFrame(
    [
        (model, metric, mean, mean - 0.1, mean + 0.2)
        for metric, means in {"cc": [0.2, -0.3, 0.84, np.nan, 0.5], "kl": [9, 10.5, 0.7, 2, 100]}.items()
        for model, mean in zip(NAMES, means, strict=True)
    ],
    columns=["model", "metric", "mean", "low", "high"],
)


def page(*plots):
    table = Table("scores", NAMES[3], wide(ROWS, "model"))
    items = [table, Choice(NAMES[1], {NAMES[3]: "first", NAMES[1]: "second"})]
    items += [Figure(f"plot{i}", NAMES[3], plot) for i, plot in enumerate(plots)]
    sections = [Section(NAMES[3], NAMES[4], items, NAMES[1])]
    return Page(NAMES[3], NAMES[3], sections, NAMES[1], {NAMES[4]: NAMES[3]}, NAMES, NAMES[1])


def test_cells_read_as_in_a_paper():
    assert str(Estimate(0.84, 0.8221, 0.858)) == ".840 (.822-.858)"
    assert str(Estimate(-0.01, -0.02, -0.0001)) == "-.010 (-.020 to .000)"
    assert [str(Estimate(24.104)), str(Estimate(np.nan))] == ["24.10", "n/a"]
    assert [cell.text for cell in cells("p_holm", [0.0004, 0.05, np.nan])] == ["<.001", ".050", "n/a"]
    assert [cell.text for cell in cells("sigma", [10.0, 24.0])] == ["10", "24"]
    table = wide(ROWS, "model")
    assert table["model"].tolist() == NAMES
    assert [[cell.best for cell in table[metric]].index(True) for metric in ("cc", "kl")] == [2, 2]


@given(st.floats(-99, 99))
def test_a_printed_number_is_the_number(value):
    assert float(number(value)) == pytest.approx(value, abs=0.00501 if abs(value) >= 10 else 0.000501)


def test_plots_draw_the_rows_that_they_are_given():
    rows = pd.DataFrame(
        {"n": [90, 1, 10], "metric": "cc", "mean": [3.0, 1, 2], "low": [2.0, 0, 1], "high": [5.0, 2, 3]}
    )
    (ax,) = figures.curves(rows, "n").axes
    assert ax.lines[0].get_xydata().tolist() == [[1, 1], [10, 2], [90, 3]]
    assert {(90, 2), (90, 5), (1, 0)} <= set(map(tuple, ax.collections[0].get_paths()[0].vertices))
    assert ax.get_xscale() == "log"
    (ax,) = figures.dots(rows, "n").axes
    assert ax.collections[0].get_segments()[0].tolist() == [[2, 0], [5, 0]]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["90", "1", "10"]
    assert ax.yaxis_inverted()


def test_the_better_score_is_the_darker_whichever_way_the_metric_runs():
    rows = ROWS.assign(x="all")
    for ax in figures.heat_map(rows, "model", "x", panel="metric").axes:
        assert np.nanargmin(ax.collections[0].get_array()[:, 0, :3].sum(1) + 9 * (np.arange(5) == 3)) == 2
        assert ax.texts[2].get_text() in (".84", ".70")


def test_names_stay_text_in_every_kind_of_plot(monkeypatch):
    monkeypatch.setitem(matplotlib.rcParams, "text.usetex", True)  # a user's own settings change nothing
    rows = ROWS[ROWS["metric"] == "kl"].assign(sigma=10)
    for plot in (
        figures.curves(rows, "sigma", "model"),
        figures.heat_map(rows, "model", "sigma"),
        figures.scatter(rows.assign(x=rows["low"], y=rows["high"]), "model", "sigma", "x", "y"),
        figures.pictures([[np.zeros((4, 4, 3))] * 3], NAMES[:3], ["row"]),
    ):
        assert set(NAMES[:3]) <= set(ElementTree.fromstring(rendered(plot, "svg", live_text=True)).itertext())


def test_a_narrow_figure_has_every_panel_and_its_names():
    wide_figure = figures.dots(ROWS.assign(source="eye"), "model", "source")
    figure = narrowed(wide_figure)
    assert figure.get_figwidth() < 4 < wide_figure.get_figwidth()
    assert [ax.get_subplotspec().rowspan.start for ax in figure.axes] == [0, 1]
    assert [[label.get_text() for label in ax.get_yticklabels()][:3] for ax in figure.axes] == [NAMES[:3]] * 2
    assert [text.get_text() for key in figure.legends for text in key.texts] == ["eye"]


def test_the_same_page_gives_the_same_bytes_in_either_order(tmp_path):
    first, second = (page(figures.dots(ROWS, "model")) for _ in range(2))
    write_page(tmp_path / "a/report.html", first)
    written = write_assets(tmp_path / "a", first)
    write_assets(tmp_path / "b", second)
    write_page(tmp_path / "b/report.html", second)
    assert [path.name for path in written] == ["scores.tex", "plot0.svg", "plot0.pdf"]
    for path in (tmp_path / "a").iterdir():
        assert path.read_bytes() == (tmp_path / "b" / path.name).read_bytes(), path.name
    assert b"/Type3" not in written[2].read_bytes()


def test_names_stay_text_in_latex(tmp_path):
    (path,) = write_assets(tmp_path, page())
    text = path.read_text()
    assert r"\_a\_b\$\%\$\textbackslash{}frac\{ & \textbf{.840} {\scriptsize (.740--1.040)}" in text
    assert (
        r"\textless{}b\textgreater{}x\textless{}/b\textgreater{} & $-$.300 {\scriptsize ($-$.400 to $-$.100)}" in text
    )
    if shutil.which("pdflatex"):
        paper = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{scores}\end{document}"
        (tmp_path / "paper.tex").write_text(paper)
        subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)


def test_a_page_in_the_browser(tmp_path):
    photograph = np.random.default_rng(0).integers(256, size=(30, 40, 3), dtype=np.uint8)
    write_page(
        tmp_path / "page.html", page(figures.dots(ROWS, "model"), figures.pictures([[photograph]], ["column"], ["row"]))
    )
    with opened(tmp_path / "page.html") as tab:

        def order():
            return [NAMES.index(name) for name in tab.locator("td:first-child").all_text_contents()]

        assert tab.title() == tab.locator("h1").inner_text() == NAMES[3]
        assert tab.locator(".notes li").all_text_contents() == NAMES
        assert tab.locator("img").count() == 2
        assert order() == [0, 1, 2, 3, 4]

        cc, kl = (tab.locator("th", has_text=name) for name in ("cc", "kl"))
        cc.click()  # the best first, and the missing value last
        assert (order(), cc.get_attribute("aria-sort")) == ([2, 4, 0, 1, 3], "descending")
        cc.click()
        assert order() == [1, 0, 4, 2, 3]
        tab.keyboard.press("Tab")
        tab.keyboard.press("Enter")  # as numbers, 9 comes before 10.5
        assert (order(), kl.get_attribute("aria-sort"), cc.get_attribute("aria-sort")) == (
            [2, 3, 0, 1, 4],
            "ascending",
            None,
        )
        tab.keyboard.press("Space")
        assert order() == [4, 1, 0, 3, 2]

        assert tab.locator(".option:visible").all_inner_texts() == ["first"]
        tab.locator(".options button").last.press("Enter")
        assert tab.locator(".option:visible").all_inner_texts() == ["second"]

        tab.set_viewport_size(NARROW)
        tab.wait_for_selector(".scroll.more table")  # the table scrolls by itself, and shows that it does


def test_the_browser_check_notices_a_faulty_page(tmp_path):
    (tmp_path / "page.html").write_text('<img src="missing.png" onerror="this.remove()">')
    with pytest.raises(AssertionError, match=r"missing\.png"), opened(tmp_path / "page.html"):
        pass


@pytest.mark.parametrize(
    ("low", "high"), [(-0.045, 0.041), (-0.0055, 0.011), (-0.00012, 0.00013), (0.5, 0.9), (0, 9000)]
)
def test_tick_labels_do_not_touch(low, high):
    rows = pd.DataFrame({"model": "a_rather_long_name", "metric": list("abcd"), "mean": low, "low": low, "high": high})
    figure = figures.dots(rows, "model")
    rendered(figure, "svg")
    ax = figure.axes[0]
    start, end = ax.get_xlim()
    boxes = [text.get_window_extent() for text in ax.get_xticklabels() if start <= text.get_position()[0] <= end]
    assert len(boxes) > 1 and all(left.x1 < right.x0 for left, right in pairwise(boxes))
