"""`robfw report`, `robfw figure`, `robfw table` and paired differences."""

import base64
import contextlib
import csv
import io
import re
import sqlite3
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib.image
import numpy as np
import pytest

import robfw
from robfw.report.factors import Wording
from robfw.report.levels import StoredLevel
from robfw.report.plotted import Layout, Plotted
from robfw.report.rounding import with_error
from robfw.report.stored import Mean
from support.project import Project

ODD = "<script>alert(1)</script> $\\frac{a$ & _x"

PLUGINS = """
import numpy as np
import robfw

class Mean(robfw.Estimator):
    name = "mean"
    shift: float = 0.0
    fails_above: float = 1e9

    def fit(self, x, rng):
        if x[0, 0] > self.fails_above:
            raise RuntimeError("<b>too far</b>")
        return robfw.Fit(labels=np.zeros(len(x), int), centers=x.mean(0, keepdims=True) + self.shift * x[0])

class Centre(robfw.Measure):
    name = "centre"
    declared_quantities = {"at": robfw.Quantity(better="lower")}

    def evaluate(self, trial):
        return {"at": trial.fit.centers[0, 0]}

def draw(canvas):
    [axes] = canvas.panels("own", "A plugin's figure.")
    axes.plot(canvas.query("select data, mean from summary where experiment = :experiment")["mean"])

@robfw.hookimpl
def robfw_estimators():
    return [Mean]

@robfw.hookimpl
def robfw_measures():
    return [Centre]

@robfw.hookimpl
def robfw_figures():
    return {"own": draw, "faulty": lambda canvas: 1 / 0}
"""

STUDY = f"""
replicates = 12
plugins = ["mine.py"]
data = [{{use = "normal", vary.n = [40, 10]}}]
contamination = [{{use = "point_mass", at = 9, vary.count = [0, 2]}}]
estimator = [{{use = "mean", label = "z", shift = 0.1}}, {{use = "mean", label = '{ODD}', fails_above = 0.5}}]
measure = [{{use = "centre"}}]
"""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))
        self.pictures = [
            base64.b64decode(each.partition(",")[2]) for each in self.addresses if each[0] != "#"
        ]

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("study"))
    project.write("mine.py", PLUGINS)
    project.run(STUDY)
    return project


@pytest.fixture(scope="module")
def reported(study):
    robfw.Results(study.store).report(
        study.folder / "report.html",
        figures=study.folder / "figures",
        formats=["pdf", "svg", "png"],
        plugins=[str(study.folder / "mine.py")],
    )


def values_of(study, estimator, data="normal(n=40)", contamination="point_mass(count=2)"):
    sql = "select replicate, value from results where (estimator, data, contamination) = (?, ?, ?)"
    return dict(study.rows(sql, estimator, data, contamination))


def test_the_page_needs_nothing_else_and_keeps_users_text_as_text(study, reported):
    page = Page(study.folder / "report.html")
    assert all(each.startswith(("#", "data:image/svg+xml;")) for each in page.addresses)
    assert not page.tags & {"script", "link", "b"}
    assert ODD in page.text and "<b>too far</b>" in page.text
    assert str(study.folder) not in page.text
    assert sum(ODD in "".join(ElementTree.fromstring(each).itertext()) for each in page.pictures) == 6


def test_it_has_each_varied_setting_the_nested_loop_and_plugins_figures(study, reported):
    views = ("n", "count", "nested-loop")
    names = {f"study-{each}-{view}" for each in ("centre-at", "time-fit_seconds") for view in views}
    names.add("study-own")
    assert set(robfw.Results(study.store).figure_names(plugins=[str(study.folder / "mine.py")])) == names
    for suffix, start in ("pdf", b"%PDF"), ("svg", b"<?xml"), ("png", b"\x89PNG"):
        saved = list((study.folder / "figures").glob(f"*.{suffix}"))
        assert {each.stem for each in saved} == names
        assert all(each.read_bytes().startswith(start) for each in saved)
    assert "faulty could not be drawn: ZeroDivisionError" in Page(study.folder / "report.html").text


def test_an_estimator_has_the_colour_of_its_swatch_in_every_figure(study, reported):
    swatches = re.findall(r'background: (#\w+)"', (study.folder / "report.html").read_text("utf-8"))
    assert len(set(swatches)) == 2
    for path in (study.folder / "figures").glob("*centre*.svg"):
        coloured = {
            each for each in re.findall(r"#([0-9a-f]{6})\b", path.read_text()) if each[:2] != each[4:]
        }
        assert coloured == {each[1:].lower() for each in swatches}


def test_it_opens_with_the_findings_and_shows_progress(project, command):
    project.write("mine.py", PLUGINS.replace("self.shift * x[0]", "self.shift"))
    project.run(
        """
        replicates = 5
        plugins = ["mine.py"]
        data = [{use = "normal", n = 20}]
        estimator = [{use = "mean", label = "high", shift = 0.01}, {use = "mean", label = "low"}]
        measure = [{use = "centre"}]
        """
    )
    assert "Reporting on study: 2 combinations" in command("report")[2]
    text = " ".join(Page(project.folder / "report.html").text.split())
    assert "Findings At (centre). Lower is better. low is the best." in text


def test_a_figure_has_the_width_asked_for_and_shared_axes(study, command, project):
    options = "--store", str(study.store), "--against", "data.n", "--rename", "z=zed"
    status, caption, _ = command("figure", "at", *options, "--output", "one.png")
    assert (status, caption.startswith("The mean at (centre) against n.")) == (0, True)
    assert matplotlib.image.imread(project.folder / "one.png").shape[1] == int(84 / 25.4 * 300)

    figure = robfw.Results(study.store).figure("centre-at-n", width="12cm", rename={"z": "zed"}).figure
    first, second = figure.axes
    assert figure.get_figwidth() == pytest.approx(12 / 2.54)
    assert (first.get_title(), second.get_title()) == ("count = 0", "count = 2")
    assert first.get_ylim() == second.get_ylim() and not second.get_yticklabels()
    assert figure.legends[0].get_texts()[0].get_text() == "zed"
    one, other = (line for line in second.lines if not line.get_label().startswith("_"))
    assert one.get_marker() != other.get_marker() and one.get_linestyle() != other.get_linestyle()
    assert one.get_ydata()[1] == pytest.approx(np.mean(list(values_of(study, "z").values())))


def test_a_plugins_figure_is_drawn_by_name_from_the_levels_chosen(study):
    options = {"plugins": [str(study.folder / "mine.py")], "where": {"data.n": 10}}
    [axes] = robfw.Results(study.store).figure("own", **options).figure.axes
    assert len(axes.lines[0].get_ydata()) == 4


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["at"], "--against what to draw at against: data.n, contamination.count"),
        (["at", "--against", "n"], "Did you mean 'data.n'"),
        (["centre-at-m"], "Did you mean 'centre-at-n'"),
        (["centre-at-n", "--width", "84"], "with its unit"),
        (["centre-at-n", "--where", "data.n=10"], "nothing to draw"),
        (["centre-at-n", "--output", "a.doc"], "saved as pdf, svg, png"),
    ],
)
def test_a_figure_says_what_is_wrong(study, command, arguments, words):
    status, _, message = command("figure", *arguments, "--store", str(study.store))
    assert (status, words in message) == (2, True)


def test_a_band_stays_within_the_declared_range():
    level = StoredLevel("m", "m", "m", {}, quantities={"rate": robfw.Quantity(low=0, high=1)})
    means = [Mean({"measure": level}, "rate", 9, each, 0.1, 9, 0, 0, np.zeros(9)) for each in (0.1, 0.5, 0.9)]
    _, low, high = Plotted("rate", means, Wording(), Layout()).bands(means)
    assert [*low, *high] == pytest.approx([0, 0.3, 0.7, 0.3, 0.7, 1])


def test_another_file_is_not_overwritten(study, command):
    before = study.store.read_bytes()
    status, _, message = command("report", "--store", str(study.store), "--output", str(study.store))
    assert (status, "not a robfw report" in message, study.store.read_bytes()) == (2, True, before)


def test_a_table_has_means_and_errors_in_file_order(study, command):
    options = "--rows", "data.n", "--rows", "contamination", "--store", str(study.store)
    header, *rows = csv.reader(io.StringIO(command("table", "at", *options, "--format", "csv")[1]))
    assert [row[:2] for row in rows] == [[n, f"point_mass(count={g})"] for n in ("40", "10") for g in (0, 2)]
    row = dict(zip(header, rows[1], strict=True))
    for name in "z", ODD:
        values = list(values_of(study, name).values())
        assert float(row[f"{name} mean"]) == pytest.approx(np.mean(values))
        assert float(row[f"{name} mcse"]) == pytest.approx(np.std(values, ddof=1) / np.sqrt(len(values)))
        assert int(row[f"{name} failed"]) == 12 - len(values)
    latex = command("table", "at", *options, "--format", "latex")[1]
    assert r"\$\textbackslash{}frac\{a\$ \& \_x" in latex and "Failed in " in latex


def test_a_table_averages_over_no_factor(study, command):
    output = command("table", "at", "--rows", "estimator", "--columns", "n", "--store", str(study.store))[1]
    assert re.split(" {2,}", output.splitlines()[0]) == ["count", "estimator", "n = 40", "n = 10"]
    assert output.splitlines().index("") == 2 + 4


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["att"], "Did you mean 'at'"), (["at", "--rows", "count"], "contamination.count")],
)
def test_a_table_suggests_what_was_meant(study, command, arguments, words):
    status, _, message = command("table", *arguments, "--store", str(study.store))
    assert (status, words in message) == (2, True)


def test_a_table_says_censored_and_shows_that_a_run_is_unfinished(project, command):
    project.run(
        """
        data = [{use = "normal", n = 20}]
        contamination = [{use = "outliers", vary.distance = [1, 2]}]
        estimator = [{use = "kmeans", k = 1}]
        measure = [{use = "breakdown_point", max_count = 1}]
        """
    )
    assert command("table", "count")[1].split("\n\n")[0].split()[-4:] == ["1", "censored", "2", "censored"]
    with contextlib.closing(sqlite3.connect(project.store)) as connection, connection:
        for table in (
            "robfw_tallies",
            "robfw_statistics",
            "robfw_outcomes",
        ):  # as if the second had never been run
            connection.execute(f"delete from {table} where cell_id = (select max(cell_id) from {table})")
    _, output, message = command("table", "count")
    assert (
        "distance = " in " ".join(output.split())
        and "unfinished: this table has 1 of its 2 trials" in message
    )


def test_paired_differences_are_those_of_the_shared_replicates(study):
    first, second = values_of(study, ODD), values_of(study, "z")
    differences = [first[each] - second[each] for each in first]
    paired = robfw.Results(study.store).query("paired").set_index(["data", "contamination"])
    row = paired.loc["normal(n=40)", "point_mass(count=2)"]
    assert 1 < len(first) < 12
    assert (row.estimator, row.other, row.pairs, row.unpaired) == (ODD, "z", len(first), 12 - len(first))
    assert row.difference == pytest.approx(np.mean(differences))
    assert row.se == pytest.approx(np.std(differences, ddof=1) / np.sqrt(len(first)))


@pytest.mark.parametrize(
    ("mean", "mcse", "text"),
    [
        (0.912, 0.00431, "0.9120 (0.0043)"),
        (1374.2, 17.3, "1374 (17)"),
        (-0.00001, 0.0996, "0.00 (0.10)"),
        (1.234e100, 5e97, "1.2340e+100 (5.0e+97)"),
        (1e9 + 0.25, 9.4e-5, "1000000000.250000 (0.000094)"),
        (15.0, 0.0, "15 (0)"),
        (0.25, None, "0.25"),
    ],
)
def test_a_mean_ends_where_its_error_does(mean, mcse, text):
    assert with_error(mean, mcse) == text
