import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return [
        code for kind, code in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S) if kind == language
    ]


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("name", ["metrics", "fn-auc", "evaluation", "callbacks", "architecture"])
def test_the_examples_that_need_no_download_run(name, cli, tmp_path, monkeypatch):
    from saltrain.baselines import BASELINES
    from saltrain.metrics import METRICS

    for registry in (BASELINES, METRICS):
        monkeypatch.setattr(registry, "_entries", dict(registry._entries))
    monkeypatch.chdir(tmp_path)
    page = ROOT / f"docs/{name}.md"
    commands, programs = "".join(blocks(page, "")).splitlines(), blocks(page, "python")
    assert commands or programs
    for command in commands:
        cli(command.removeprefix("saltrain ") + " --data.limit 6")
    for program in programs:
        exec(program, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#: ]*)(?:#([\w-]+))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.M) if anchor else []
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings], anchor
