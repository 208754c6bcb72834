"""The manual's examples run."""

import re
import shlex
import shutil
from importlib.metadata import version

import pytest

import reference
from support.project import ROOT, Project

PAGES = [ROOT / "README.md", *sorted(p for p in (ROOT / "docs").rglob("*.md") if "_build" not in p.parts)]
USES_R = re.compile(r'use = "r"|estimator\("r"')


def examples(language):
    return [
        pytest.param(
            block,
            id=f"{page.parent.name * (page != PAGES[0])}/{page.stem}-{number}",
            marks=[pytest.mark.r] * bool(USES_R.search(block)),
        )
        for page in PAGES
        for number, block in enumerate(re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S))
    ]


@pytest.fixture(scope="module")
def quickstart(tmp_path_factory):
    """A checkout in which the README's first command has been run, with its output and messages."""
    project = Project(tmp_path_factory.mktemp("checkout"))
    shutil.copytree(ROOT / "experiments", project.folder / "experiments")
    return project, *project.call("run", "experiments/quickstart.toml", "--jobs", "1")


@pytest.fixture
def checkout(quickstart):
    return quickstart[0]


def test_quickstart_shows_breakdown_just_past_the_trimming(quickstart):
    project, output, messages = quickstart
    assert "; 0 failed" in messages
    assert "data geyser, contamination outliers" in output
    counts = project.rows(
        "select n, json_extract(estimator_params, '$.alpha'), min_count, median_count from breakdown"
        " where experiment = 'quickstart'"
    )
    assert len(counts) == 6
    for n, alpha, least, median in counts:
        untrimmable = next(g for g in range(1, n) if 100 * g > round(100 * (alpha or 0)) * (n + g))
        assert least == median == untrimmable


@pytest.mark.parametrize("code", examples("python"))
def test_python(checkout, monkeypatch, code):
    monkeypatch.chdir(checkout.folder)
    exec(code, {"__name__": "__main__"})


@pytest.mark.parametrize("sql", examples("sql"))
def test_sql(checkout, sql):
    assert checkout.rows(sql)


@pytest.mark.parametrize("text", examples("toml"))
def test_experiment_files(project, text):
    if "[[precision]]" not in text:  # further replicates would take the same steps
        text = re.sub(r"(?<=\breplicates = )\d+", lambda number: str(min(int(number[0]), 4)), text)
    assert project.run(text).failed == 0
    assert project.rows("select * from results")


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page, target)


def paper_blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/guides/paper.md").read_text("utf-8"), re.S)


def test_the_papers_page_shows_its_experiment_file():
    assert (ROOT / "experiments/paper.toml").read_text("utf-8").endswith(paper_blocks("text")[0])


@pytest.mark.r
def test_the_papers_commands_make_its_table_and_figures(project, command):
    project.write("paper.toml", paper_blocks("text")[0].replace("replicates = 20", "replicates = 2"))
    for program, *words in map(shlex.split, "".join(paper_blocks("sh")).splitlines()):
        if program == "robfw":
            status, output, _ = command(*(words[:-2] if ">" in words else words))
            assert status == 0 and (words[0] != "table" or "R Mclust" in output)
    assert {each.name for each in project.folder.glob("*.pdf")} == {"accuracy.pdf", "time.pdf"}
    assert not project.rows("select * from failures")


def test_the_reference_is_current():
    for path, text in reference.pages().items():
        assert path.read_text("utf-8") == text, "run: make reference"


def test_the_citation_has_this_version():
    assert f"\nversion: {version('robfw')}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
