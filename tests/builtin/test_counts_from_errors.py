"""Wherever a count is shown, one that comes from an error says so."""

import contextlib
import sqlite3

import numpy as np
import pytest

import robfw
from support.project import Project

PLUGINS = """
import numpy as np
import robfw

class Touchy(robfw.Estimator):
    name = "touchy"

    def fit(self, x, rng):
        if len(x) == 13:
            raise ValueError("the carriers are collinear")
        return robfw.Fit(labels=x[:, 0] > 25, centers=[0, 50])

@robfw.hookimpl
def robfw_estimators():
    return [Touchy]
"""
STUDY = """
replicates = 2
plugins = ["mine.py"]
data = [{use = "normal_quantiles", means = [0, 50], vary.sizes = [5, 6]}]
contamination = [{use = "outliers"}]
estimator = [{use = "touchy"}, {use = "kmeans", k = 2}]
measure = [
    {use = "breakdown_point"},
    {use = "worst_case_breakdown", budget = 1},
    {use = "breakdown_threshold", setting = "count", between = [0, 5]},
    {use = "breakdown_point", label = "each", criterion = "classification", cluster = "each", max_count = 3},
]
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("errors"))
    project.write("mine.py", PLUGINS)
    project.write("study.toml", STUDY)
    project.printed = project.call("run", "study.toml", "--jobs", "1")[0]
    return project


def test_the_runs_summary_says_so(study):
    lines = [line for line in study.printed.splitlines() if " count " in line or " threshold " in line]
    assert [line.count("from an error") for line in lines] == [1] * 8
    assert "where the fit raised one" in study.printed


def test_the_views_say_so_in_a_plain_client(study):
    with contextlib.closing(sqlite3.connect(study.store)) as connection:
        rows = connection.execute("select distinct estimator, from_error from breakdown").fetchall()
        marked = "select distinct estimator, replicates from summary where quantity = 'from_error'"
        assert connection.execute(marked).fetchall() == [("touchy", 2)]
    assert sorted(rows) == [("kmeans", None), ("touchy", 2)]


@pytest.mark.parametrize(
    ("query", "column"),
    [
        ("breakdown", "from_error"),
        ("breakdown", "adversary_from_error"),
        ("brackets", "scheme_from_error"),
        ("brackets", "adversary_from_error"),
        ("thresholds", "from_error"),
        ("clusters", "from_error"),
        ("efficiency_breakdown", "from_error"),
    ],
)
def test_the_named_queries_say_so(study, query, column):
    rows = robfw.Results(study.store).query(query)
    assert set(rows.loc[rows[column].notna(), "estimator"]) == {"touchy"}


def test_tables_say_so(study):
    table = robfw.Results(study.store).table("count", measure="breakdown_point")
    for text in str(table), table.to_latex(), table.to_markdown(), table.to_html():
        assert "From an error." in text
    frame = table.to_frame()
    assert (frame["touchy from_error"].tolist(), frame["kmeans from_error"].tolist()) == ([2, 2], [0, 0])


def test_no_best_is_named_on_such_a_count(project):
    project.write("mine.py", PLUGINS)
    study = STUDY.split("measure =")[0].replace("[5, 6]", "[5]") + 'measure = [{use = "breakdown_point"}]'
    results = project.run(study)
    results.report(page := project.folder / "report.html")
    assert not results.table("count").ranking.best
    for text in str(results.table("count")), page.read_text("utf-8"):
        assert "not ranked where a value is from an error" in " ".join(text.split())
        assert "is the best" not in text


def test_the_report_says_so(study):
    robfw.Results(study.store).report(page := study.folder / "report.html")
    text = page.read_text("utf-8")
    assert "From an error." in text and "where the fit raised one" in text


def test_figures_say_so(study):
    results = robfw.Results(study.store)
    assert "from an error" in results.figure("count", where={"measure": "breakdown_point"}).caption
    for name in "study-brackets", "study-witnesses":
        texts = results.figure(name).figure.findobj(lambda each: hasattr(each, "get_text"))
        assert any("from an error" in each.get_text() for each in texts)


class Fussy(robfw.Estimator):
    name = "fussy"
    problem = "location"

    def fit(self, x, rng):
        if len(np.unique(x)) < 0.95 * len(x):
            raise ValueError("too many ties")
        return robfw.Fit(centers=[np.median(x, axis=0)])


def test_the_textbook_table_says_so(project):
    measures = [{"use": "breakdown_point"}, {"use": "max_bias", "max_rows": 4000, "points": 1}]
    study = {"replicates": 1, "data": [{"use": "normal", "n": 40}], "contamination": [{"use": "outliers"}]}
    study |= {"estimator": [Fussy], "measure": measures}
    [row] = robfw.run(study, project.store, jobs=1, quiet=True).query("textbook").itertuples()
    assert (row.max_bias_10, row.point_from_error, row.bias_from_error) == (np.inf, 1, 1)
