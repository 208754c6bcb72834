"""Views go by what plugins declare or do, and never by how their settings are spelt."""

import contextlib
import math
import re
import sqlite3

import numpy as np
import pytest

import robfw
from support.fitting import trial_of
from support.project import ROOT, Project

PLUGINS = """
import numpy as np
import robfw

class Middle(robfw.Estimator):
    name = "middle"

    def fit(self, x, rng):
        return robfw.Fit(labels=np.zeros(len(x), dtype=int), centers=np.median(x, axis=0, keepdims=True))

class Overwrite(robfw.Contamination):
    name = "overwrite"
    count: int | None = None

    def apply(self, sample, rng):
        return sample.replace(np.arange(self.count), np.full(self.count, 1e12))

class Append(robfw.Contamination):
    name = "append"
    count: int | None = None
    note: dict = {"mode": "replace"}

    def apply(self, sample, rng):
        return sample.add(np.full(self.count, 1e12))

class Budgeted(robfw.Measure):
    name = "budgeted"
    criterion: str = "parameter"
    budget: int = 30

    def searches(self):
        return {"count": 1}

    def evaluate(self, trial):
        return {"count": self.budget, "censored": 0}

class Ranged(Budgeted):
    name = "ranged"
    between: list[int] = [1, 50]

class Attack(Budgeted):
    name = "attack"

    def declaration(self):
        return robfw.Declaration(role="breakdown_adversary", criterion="overlap", components=2)

class Misdeclared(Budgeted):
    name = "misdeclared"

    def declaration(self):
        return robfw.Declaration(components="two")

@robfw.hookimpl
def robfw_estimators():
    return [Middle]

@robfw.hookimpl
def robfw_contaminations():
    return [Overwrite, Append]

@robfw.hookimpl
def robfw_measures():
    return [Budgeted, Ranged, Attack, Misdeclared]
"""
BREAKDOWN = """
plugins = ["plugins.py"]
data = [{use = "normal", n = 21}]
contamination = [{use = "overwrite"}, {use = "append"}]
estimator = [{use = "middle"}]
measure = [
    {use = "breakdown_point", max_count = 40}, {use = "budgeted"}, {use = "ranged"},
    {use = "attack", budget = 7}, {use = "worst_case_breakdown", budget = 1},
]
"""
VARIANCE = """
replicates = 40
plugins = ["plugins.py"]
data = [{use = "normal", n = 21}]
estimator = [{use = "middle"}, {use = "trimmed_kmeans", label = "mean", k = 1, vary.alpha = [0, 0.1]}]
measure = [{use = "monte_carlo_variance"}, {use = "asymptotic_variance"}, {use = "estimates"}]
"""
MEAN = "mean(alpha=0)"


def finished(factory, text):
    project = Project(factory.mktemp("declared"))
    project.write("plugins.py", PLUGINS)
    assert project.run(text).failed == 0
    return project


@pytest.fixture(scope="module")
def breakdown(tmp_path_factory):
    return finished(tmp_path_factory, BREAKDOWN)


@pytest.fixture(scope="module")
def variance(tmp_path_factory):
    return finished(tmp_path_factory, VARIANCE)


def named(project, query):
    return robfw.Results(project.store).query(query)


def test_a_measure_with_a_budget_is_not_the_adversary(breakdown):
    sql = "select distinct adversary_count from breakdown where criterion = 'parameter' and mode = 'replace'"
    assert breakdown.rows(sql) == [(11,)]  # a majority of the 21 rows
    roles = breakdown.rows("select distinct measure_role from breakdown where measure = 'budgeted'")
    assert roles == [("breakdown_search",)]
    assert "budgeted" not in set(named(breakdown, "witnesses").measure)


def test_a_measure_with_between_is_no_threshold(breakdown):
    assert named(breakdown, "breakdown").query("measure == 'ranged'").min_count.tolist() == [30, 30]
    assert named(breakdown, "thresholds").empty


def test_a_scheme_with_no_mode_is_filed_under_what_it_does(breakdown):
    brackets = named(breakdown, "brackets").query("criterion == 'parameter'")
    found = brackets[["mode", "best_scheme", "scheme_count"]].to_numpy().tolist()
    assert found == [["add", "append", 21], ["replace", "overwrite", 11]]
    assert breakdown.rows("select contamination, measure from failures") == []


def test_a_bound_is_for_the_mode_that_a_scheme_is_seen_to_have():
    exec(PLUGINS, own := {"__name__": "__main__"})
    data, estimator = robfw.data_source("normal", n=20), robfw.estimator("trimmed_kmeans", k=1, alpha=0.2)
    seen, replacing, adding = (
        robfw.measure("breakdown_bound").evaluate(trial_of(data, scheme, estimator)).values
        for scheme in (
            own["Overwrite"](),
            robfw.contamination("outliers", mode="replace"),
            robfw.contamination("outliers"),
        )
    )
    assert seen == replacing != adding


def test_any_measure_can_declare_a_role_and_a_criterion(breakdown):
    sql = "select distinct criterion, components, adversary_count from breakdown where measure = 'attack'"
    assert breakdown.rows(sql) == [("overlap", 2, 7)]


def test_a_faulty_declaration_is_refused_before_the_run(breakdown):
    with pytest.raises(robfw.InputError, match=r"misdeclared.*components cannot be 'two'"):
        breakdown.run(BREAKDOWN.replace('"ranged"', '"misdeclared"'))


@pytest.mark.parametrize(
    ("spoil", "mode"),
    [
        (lambda x: {"x": np.vstack([[[9.0]], x[::-1]])}, "add"),
        (lambda x: {"x": np.vstack([[[9.0]], x[1:]])}, "replace"),
        (lambda x: {"x": x + 1, "origin": np.arange(len(x))}, "replace"),
        (lambda x: {"x": x[1:]}, "delete"),
        (lambda x: {"x": np.vstack([[[9.0], [9.0]], x[1:]])}, "other"),
    ],
)
def test_the_mode_of_a_scheme_that_builds_its_own_sample(spoil, mode):
    class Scheme(robfw.Contamination):
        name = "scheme"

        def apply(self, sample, rng):
            return robfw.Sample(**spoil(sample.x))

    assert trial_of(robfw.data_source("normal", n=5), Scheme(), robfw.estimator("kmeans", k=1)).mode == mode


def test_no_sql_takes_text_apart():
    for path in (ROOT / "plugins").rglob("*"):
        if path.suffix == ".sql" or path.name == "figures.py":
            assert not re.search(r"\b(LIKE|GLOB|substr|instr)\b", path.read_text("utf-8")), path


@pytest.mark.parametrize(
    ("quantity", "parts"),
    [
        ("objective", ("objective", None, None, None, None, None)),
        ("center[0,0]", ("center", 0, 0, None, None, None)),
        ("estimand[radius]", ("estimand", None, None, "radius", "radius", None)),
        ("asymptotic[center[0,0]; radius]", ("asymptotic", 0, 0, "center[0,0]", "center", "radius")),
    ],
)
def test_a_quantitys_parts_are_columns(variance, quantity, parts):
    columns = "quantity_name, index_1, index_2, quantity_parameter, quantity_parameter_name, quantity_other"
    for view in "results", "summary":
        assert variance.rows(f"select distinct {columns} from {view} where quantity = ?", quantity) == [parts]


def test_a_plugins_name_is_a_column_whatever_its_label(variance):
    for view in "results", "summary", "variances", "efficiencies", "timings":
        columns = "data_plugin, contamination_plugin, estimator_plugin"
        found = variance.rows(f"select distinct {columns} from {view} where estimator_label = 'mean'")
        assert found == [("normal", "none", "trimmed_kmeans")], view


def test_each_trial_has_its_fitting_time(variance):
    sql = "select count(*), count(distinct trial), sum(fit_seconds > 0) from timings"
    assert variance.rows(sql) == [(120, 120, 120)]


def centers(project, estimator):
    sql = "select value from results where quantity = 'center[0,0]' and estimator = ? order by replicate"
    return np.ravel(project.rows(sql, estimator))


def test_a_simulated_efficiency_has_the_error_of_the_paired_jackknife(variance):
    with contextlib.closing(sqlite3.connect(variance.store)) as plain:
        sql = """select baseline, monte_carlo_efficiency, monte_carlo_efficiency_se from efficiencies
            where estimator = 'middle'"""
        [(baseline, efficiency, error)] = plain.execute(sql).fetchall()
    own, base = centers(variance, "middle"), centers(variance, MEAN)
    left_out = [math.log(np.delete(base, r).var() / np.delete(own, r).var()) for r in range(40)]
    assert (baseline, efficiency) == (MEAN, pytest.approx(base.var() / own.var()))
    assert error == pytest.approx(efficiency * math.sqrt(39 * np.var(left_out)))


def test_a_file_chooses_the_baseline_and_computes_nothing_for_it(variance):
    assert variance.run(f'name = "chosen"\nbaseline = "middle"\n{VARIANCE}').computed == 0
    rows = named(variance, "efficiency").query("experiment == 'chosen'").set_index("estimator")
    robfw.Results(variance.store).remove("chosen")
    ratio = centers(variance, "middle").var() / centers(variance, MEAN).var()
    assert set(rows.baseline) == {"middle"} and rows.efficiency.isna().all()  # the median has no theory
    assert rows.monte_carlo_efficiency[MEAN] == pytest.approx(ratio)
    assert rows.loc["middle", ["monte_carlo_efficiency", "monte_carlo_efficiency_se"]].tolist() == [1, 0]


@pytest.mark.parametrize(("name", "message"), [("midle", "Did you mean 'middle'"), ("mean", "has 2 levels")])
def test_a_baseline_must_be_one_estimator(variance, name, message):
    with pytest.raises(robfw.InputError, match=message):
        variance.run(f'baseline = "{name}"\n{VARIANCE}')


def test_paired_is_a_view_that_needs_no_function_of_ours(variance):
    with contextlib.closing(sqlite3.connect(variance.store)) as plain:
        sql = """select difference, se, pairs, unpaired from paired
            where quantity = 'center[0,0]' and estimator = ? and other = 'middle'"""
        [row] = plain.execute(sql, [MEAN]).fetchall()
    differences = centers(variance, MEAN) - centers(variance, "middle")
    assert row == pytest.approx((differences.mean(), differences.std(ddof=1) / 40**0.5, 40, 0), rel=1e-12)
