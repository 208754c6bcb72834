"""The manual's examples run."""

import functools
import re
import runpy
import shlex
import shutil
from importlib.metadata import version

import pytest
import typer

import benchmark_tables
import reference
from robfw import cli
from support.project import ROOT, Project

PAGES = [ROOT / "README.md", *sorted(p for p in (ROOT / "docs").rglob("*.md") if "_build" not in p.parts)]
USES_R = re.compile(r'use = "r"|estimator\("r"')
BLOCK = re.compile(r"```(\S*)\n(.*?)```", re.S)
NUMBER = r"(-?\d+(?:\.\d+)?)"

# The pages that a reader follows in an empty folder, and the comment with which a block there names its file
LESSONS = [page for page in PAGES if page.parent.name in ("tutorials", "plugins") and page.stem != "index"]
FILE_NAME = re.compile(r"# (\w+\.\w+)(, continued)?\n")
SLOW_COMMANDS = {
    "robfw report",
    "robfw audit banknotes.csv",
    "robfw profile trimean.py:fit",
    "robfw check winsorised.py",
}


def examples(language):
    return [
        pytest.param(
            block,
            id=f"{page.parent.name * (page != PAGES[0])}/{page.stem}-{number}",
            marks=[pytest.mark.r] * bool(USES_R.search(block)),
        )
        for page in PAGES
        for number, block in enumerate(re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S))
        if not (page in LESSONS and FILE_NAME.match(block))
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


def shows(shown, printed):
    """Whether the output has these words, and these numbers to 1%. A line "..." stands for any text."""

    def words(text):
        return " ".join(re.sub(r"-{2,}", "", text).split()) + " "

    pieces = re.split(NUMBER, words(shown))
    pattern = NUMBER.join(re.escape(each) for each in pieces[::2]).replace(re.escape("... "), ".*?")
    numbers = pytest.approx([float(each) for each in pieces[1::2]], rel=0.01)
    return any(list(map(float, found.groups())) == numbers for found in re.finditer(pattern, words(printed)))


def test_output_that_differs_from_a_pages_is_noticed():
    printed = "count   30 (0)\n----\nother 1\npoint 0.3001"
    assert shows("count 30 (0)\n...\npoint 0.3", printed)
    assert not any(shows(shown, printed) for shown in ("count 29 (0)", "size 30", "count 30 (0) point 0.3"))


def follow(page, project, capsys, stop_at):
    """Do as the page's reader does. From a command in `stop_at` on, only have the commands parsed."""
    printed, stopped = "", False
    for language, block in BLOCK.findall(page.read_text("utf-8")):
        if name := FILE_NAME.match(block):
            project.write(name[1], (project.folder / name[1]).read_text() + block if name[2] else block)
        elif language == "text" and printed and not stopped:
            assert shows(block, printed), printed
        printed = ""
        for line in block.splitlines() if language == "sh" else ():
            program, *words = shlex.split(line)
            if stopped := stopped or line in stop_at:
                assert program == "robfw"
                typer.main.get_command(cli.application(words[0])).commands[words[0]].make_context(
                    "", words[1:]
                )
            elif program == "python":
                runpy.run_path(*words)
                printed += capsys.readouterr().out
            else:
                printed += "".join(project.call(*words, *["--jobs", "1"] * (words[0] == "run")))


@pytest.mark.parametrize(
    ("page", "stop_at"),
    [pytest.param(page, SLOW_COMMANDS, id=f"{page.parent.name}/{page.stem}") for page in LESSONS]
    + [
        pytest.param(page, (), id=f"{page.parent.name}/{page.stem}-whole", marks=pytest.mark.slow)
        for page in LESSONS
        if SLOW_COMMANDS.intersection(page.read_text("utf-8").splitlines())
    ],
)
def test_a_reader_sees_what_the_page_shows(project, monkeypatch, capsys, page, stop_at):
    monkeypatch.chdir(project.folder)
    follow(page, project, capsys, stop_at)
    assert not project.store.exists() or not project.rows("select * from failures")


@pytest.mark.parametrize("name", ["banknotes.csv", "state_crime.csv"])
def test_new_writes_the_checkouts_own_tables(project, name):
    project.call("new", "dataset", name.removesuffix(".csv"))
    assert (project.folder / name).read_text() == (ROOT / "experiments/data" / name).read_text()


@functools.cache
def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    """As code hosts and the site make them from the headings."""
    headings = re.findall(r"^#{1,4} (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    folders = "robfw", "plugins", "tests", "experiments"
    beside_code = [page for folder in folders for page in (ROOT / folder).rglob("README.md")]
    broken = [
        f"{page.relative_to(ROOT)}: {path}#{anchor}"
        for page in [*PAGES, *beside_code, ROOT / "CHANGELOG.md"]
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose(page))
        if not (target := page.parent / (path or page.name)).exists()
        or (anchor and anchor not in anchors(target))
    ]
    assert not broken, "\n".join(broken)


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


def test_the_benchmarks_tables_are_the_recorded_ones():
    assert benchmark_tables.PAGE.read_text("utf-8") == benchmark_tables.page()


def test_the_citation_has_this_version():
    assert f"\nversion: {version('robfw')}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
