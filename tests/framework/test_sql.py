"""What SQL gains through robfw: statistics, and other stores to read."""

import shutil
import statistics
from pathlib import Path

import numpy as np
import pytest

import robfw
from robfw.report.formats import as_latex
from robfw.store.lock import locked
from robfw.store.query import run_query

FROZEN = Path(__file__).parent / "frozen"


@pytest.fixture
def stored(project):
    shutil.copyfile(FROZEN / "format_3.sqlite", project.store)
    return project


def of_values(project, expression, values):
    rows = ", ".join(["(?)"] * len(values))
    return run_query(project.store, f"with t(x) as (values {rows}) select {expression} from t", values).rows[
        0
    ]


@pytest.mark.parametrize("count", [2, 7, 10])
def test_statistics_agree_with_numpy_and_python(stored, count):
    x = (np.random.default_rng(count).normal(size=count) + 1e9).tolist()
    expression = "median(x), quantile(x, 0), quantile(x, 0.37), quantile(x, 1), stdev(x)"
    *quantiles, sd = of_values(stored, expression, [*x, None])
    assert quantiles == pytest.approx(np.quantile(x, [0.5, 0, 0.37, 1]), abs=1e-6)
    assert sd == pytest.approx(statistics.stdev(x), rel=1e-12)


def test_statistics_of_few_or_infinite_values(stored):
    assert of_values(stored, "median(x), quantile(x, 0.1), stdev(x)", [None]) == (None, None, None)
    assert of_values(stored, "median(x), stdev(x)", [3]) == (3, None)
    assert of_values(stored, "median(x), quantile(x, 0.9), stdev(x)", [1, 2, np.inf]) == (2, np.inf, None)
    assert of_values(stored, "quantile(x, 0.55)", [*range(56), *[np.inf] * 45]) == (55,)
    assert stored.rows("select median(value), stdev(value) from results where 0") == [(None, None)]


@pytest.mark.parametrize(
    ("expression", "words"),
    [("quantile(x, 95)", "from 0 to 1"), ("quantile(x, x / 4.0)", "one q"), ("median('a')", "takes numbers")],
)
def test_a_misused_statistic_says_why(stored, expression, words):
    with pytest.raises(robfw.InputError, match=words):
        of_values(stored, expression, [1, 2])


def test_an_attached_store_is_read_as_current_and_never_written(stored, command):
    other = shutil.copyfile(FROZEN / "format_1.sqlite", stored.folder / "Ada's; old?.sqlite")
    expected = robfw.Results(other).query("select count(quantity_name) as n from results").n[0]
    before = {path: path.read_bytes() for path in stored.folder.iterdir()}
    attach = "\n-- compare\nATTACH DATABASE 'Ada''s; old?.sqlite' AS old;\n"
    count = "select count(quantity_name) as n from old.results"
    assert command("query", attach + count, "--format", "csv")[1] == f"n\n{expected}\n"
    for sql in (
        attach + "delete from old.robfw_values",
        attach + "create table old.mine (x)",
        attach + "vacuum old into 'new.sqlite'",
        attach + attach + count,
        "attach 'new.sqlite' as old; select 1",
        "attach '~no such user/new.sqlite' as old; select 1",
        "attach 'new' || '.sqlite' as old",
    ):
        assert command("query", sql)[0] == 2
    assert {path: path.read_bytes() for path in stored.folder.iterdir()} == before
    with locked(stored.store):
        assert command("query", "attach 'results.sqlite' as [old];" + count)[0] == 0


def test_latex_has_the_rules_and_numbers_of_a_table():
    text = " ".join(as_latex(["a", "b"], [(-1, 2.5e-12), (3, np.inf)]).split())
    assert r"\midrule $-1$ & $2.5\times10^{-12}$ \\ 3 & $\infty$ \\ \bottomrule" in text
