"""Samples' columns, missing cells, weights and groups, and the deletion of rows."""

import contextlib
import itertools
import json
import warnings

import numpy as np
import pandas as pd
import pytest

import robfw
from robfw.testing.estimators import estimator_checks

NONE = robfw.contamination("none")
PLUGINS = """
import numpy as np
import robfw

class Available(robfw.Estimator):
    name = "available"
    problem = "location"
    accepts = {"missing", "weights", "groups"}

    def fit(self, x, rng, weights, groups):
        center = np.ma.average(np.ma.masked_invalid(x), axis=0, weights=weights).filled()
        extras = {"gaps": np.isnan(x).sum(), "groups": 0 if groups is None else len(set(groups))}
        return robfw.Fit(centers=[center], extras=extras)

class Plain(robfw.Estimator):
    name = "plain"
    problem = "location"

    def fit(self, x, rng):
        return robfw.Fit(centers=[x.mean(axis=0)], extras={"rows": len(x)})

class Looks(robfw.Measure):
    name = "looks"

    def evaluate(self, trial):
        return {"rows": len(trial.sample.x)}

class Largest(robfw.Contamination):
    name = "largest"
    count: int | None = None

    def apply(self, sample, rng):
        return robfw.Sample(x=np.sort(sample.x, axis=0)[: len(sample.x) - self.count])

class Sign(robfw.Criterion):
    def cause(self, sample, fit):
        return "the sign changed" if fit.centers[0, 0] < 0 else None

class Signed(type(robfw.problem_of(Plain()))):
    name = "signed"

    def criteria(self):
        return {"sign": Sign}

class Signs(Plain):
    name = "signs"
    problem = Signed()

    def breakdown_bounds(self, question, rng):
        return robfw.Bounds(lower=robfw.Bound(1, "for " + question.mode))

class SignsWithTheorem(Signs):
    name = "signs_with_theorem"
    accepts = {"deletion"}

@robfw.hookimpl
def robfw_estimators():
    return [Available, Plain, Signs, SignsWithTheorem]

@robfw.hookimpl
def robfw_measures():
    return [Looks]

@robfw.hookimpl
def robfw_contaminations():
    return [Largest]
"""
VISITS = "who,w,ward,age,smokes,stay\na,1,north,30,0,2\na,2,south,40,1,4\nb,1,east,,1,6\nc,4,north,60,0,9\n"


def source(text=VISITS, **settings):
    return robfw.data_source("csv", path=robfw.File("visits.csv", text.encode()), **settings)


def values(project, quantity):
    return dict(project.rows("select estimator, value from results where quantity = ?", quantity))


def skipped(project):
    sql = "select distinct estimator, measure, message from failures where status = 'skipped'"
    return {(estimator, measure): message for estimator, measure, message in project.rows(sql)}


def test_a_data_frame_gives_names_kinds_and_dummies():
    table = pd.DataFrame({"ward": pd.Categorical(["b", "a", "c", None]), "smokes": [True, False, True, True]})
    table = table.assign(ill=[0, 1, 1, 0], visits=pd.array([0, 3, None, 2]), rating=[1, 2, 3, 2])
    sample = robfw.Sample(x=table, columns={"visits": "count"}, missing=True)
    assert dict(zip(sample.columns.names, sample.columns.kinds, strict=True)) == {
        "ward[b]": "dummy of ward",
        "ward[c]": "dummy of ward",
        "smokes": "binary",
        "ill": "binary",
        "visits": "count",
        "rating": "real",
    }
    np.testing.assert_array_equal(sample.x[:, :2], [[1, 0], [0, 0], [0, 1], [np.nan, np.nan]])
    assert sample.features == ("missing",)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (
            {"x": [[0, 2]], "columns": {"a": "real", "b": "binary"}},
            "column 'b' has the kind 'binary', but is 2",
        ),
        ({"x": [[1, 1]], "columns": dict.fromkeys("ab", "dummy of f")}, "its factor's other columns"),
        ({"x": [[0]], "columns": {"a": "boolean"}}, "The kinds are"),
        ({"x": [[0, 1]], "columns": ["a"]}, "1 entries, and the rows have 2"),
        ({"x": pd.DataFrame({"a": [1.0, np.nan]})}, r"row 1 \(from 0\) of 'a' is nan"),
        ({"x": pd.DataFrame({"a": ["x", "y"]})}, "column 'a' does not hold real numbers"),
        ({"x": [1, 2], "row_weights": [1, -1]}, "Weights must be positive"),
        ({"x": [1, 2], "groups": ["a", None]}, "none missing"),
        ({"x": [1, np.inf], "missing": True}, "must be finite"),
    ],
)
def test_a_wrong_sample_is_refused(given, message):
    with pytest.raises(robfw.InputError, match=message):
        robfw.Sample(**given)


def test_the_nearest_possible_row_is_that_of_brute_force():
    columns = robfw.Columns(None, ("dummy of f", "binary", "dummy of f", "level of g", "level of g", "count"))
    every = np.array(list(itertools.product(*[(0, 1)] * 5, range(9))))
    every = every[(every[:, 0] + every[:, 2] <= 1) & (every[:, 3] + every[:, 4] == 1)]
    rows = np.random.default_rng(0).normal(0.5, 1.5, (300, 6))
    nearest = every[np.square(rows[:, None] - every).sum(axis=2).argmin(axis=1)]
    np.testing.assert_array_equal(columns.nearest(rows), nearest)


@pytest.mark.parametrize("prepare", [lambda table: table, pd.get_dummies])
def test_a_dummy_does_not_become_the_response(prepare):
    table = pd.DataFrame({"x": range(9), "y": np.arange(9) ** 2, "ward": pd.Categorical(list("abc") * 3)})
    with pytest.raises(robfw.InputError, match="a dummy of the factor 'ward'"):
        robfw.estimator("least_squares").fit(prepare(table))
    assert robfw.estimator("mean").fit(prepare(table)).centers[0, -1] == pytest.approx(1 / 3)


def test_a_response_that_is_named_may_look_like_a_dummy():
    data = source("x,is_a,is_b\n1,1,0\n2,0,1\n4,0,0\n7,0,1\n", response="is_b")
    assert data.draw(None).columns.kinds == ("real", "binary", "binary")


def test_a_studys_error_names_the_column():
    data = source("a,twice,y\n1,2,1\n2,4,5\n3,6,2\n5,10,7\n6,12,1\n", response="y")
    trial = robfw.Combination(
        data=data, contamination=NONE, estimator=robfw.estimator("least_squares")
    ).trial()
    with pytest.raises(robfw.PluginError, match="column 'twice'"):
        _ = trial.fit


def test_a_scheme_that_builds_a_bare_sample_loses_nothing():
    class Bare(robfw.Contamination):
        name = "bare"

        def apply(self, sample, rng):
            return robfw.Sample(x=np.vstack([[[9.0]], sample.x[1:], [[8.0]]]))

    clean = robfw.Sample(x=[1, 2, 3], columns={"a": "count"}, row_weights=[1, 2, 6], groups=["u", "u", "v"])
    sample = Bare().apply(clean, None).traced_to(clean)
    assert sample.columns == clean.columns
    assert (sample.row_weights.tolist(), sample.groups.tolist()) == ([1, 2, 6, 3], [0, 0, 1, 2])
    by_methods = clean.replace([0], [9]).add([8])
    assert (by_methods.row_weights.tolist(), by_methods.groups.tolist()) == ([1, 2, 6, 3], [0, 0, 1, 2])
    assert clean.delete([1]).row_weights.tolist() == [1, 6]


@pytest.mark.parametrize("given", [{"weights": [1, 2, 3]}, {"groups": [0, 0, 1]}])
def test_a_direct_fit_refuses_what_it_would_ignore(given):
    with pytest.raises(robfw.InputError, match=f"has {min(given)}.*the estimator mean does not accept"):
        robfw.estimator("mean").fit([1, 2, 4], **given)


@pytest.mark.parametrize("base", [robfw.Estimator, robfw.Contamination, robfw.Measure, robfw.DataSource])
def test_new_words_forbid_no_setting(base):
    with warnings.catch_warnings(action="error"):

        class Own(base):
            name = "own"
            accepts: tuple[str, ...] = ("missing", "weights")
            columns: int = 1
            missing: str = "mine"
            weights: float = 2.0

    assert not {"accepts", "columns", "missing", "weights"} & {*dir(base)}
    Own.__abstractmethods__ = frozenset()
    assert (Own(missing="drop").missing, robfw.accepted_by(Own())) == ("drop", ())


@pytest.mark.parametrize(
    ("words", "uses", "fault"),
    [
        (("weights", "columns"), True, None),
        (("weights", "columns"), False, "unequal ones change nothing"),
        (("weights", "columns", "gaps"), True, "robfw knows only"),
    ],
)
def test_the_kit_holds_an_estimator_to_what_it_accepts(words, uses, fault):
    class Weighted(robfw.Estimator):
        name = "weighted"
        problem = "location"
        accepts = words

        def fit(self, x, rng, weights, columns):
            assert len(columns) == x.shape[1]
            return robfw.Fit(centers=[np.average(x, axis=0, weights=weights if uses else None)])

    checks = {each.name: each for each in estimator_checks(Weighted())}
    checks["untouched input"].run()
    with pytest.raises(AssertionError, match=fault) if fault else contextlib.nullcontext():
        checks["what it accepts"].run()


def test_a_file_gives_factors_gaps_weights_and_groups_and_its_extract_keeps_them():
    settings = {"kinds": {"ward": "factor"}, "missing": "keep", "weights": "w", "cluster": "who"}
    data = source(**settings)
    stored = robfw.data_source("csv", path=robfw.File("v.csv", data.stored_files()["path"]), **settings)
    for sample in data.draw(None), stored.draw(None):
        assert sample.columns.names == ("ward[north]", "ward[south]", "age", "smokes", "stay")
        assert sample.columns.kinds == ("dummy of ward", "dummy of ward", "real", "binary", "real")
        np.testing.assert_array_equal(sample.x[:, :3], [[1, 0, 30], [0, 1, 40], [0, 0, np.nan], [1, 0, 60]])
        assert (sample.row_weights.tolist(), sample.groups.tolist()) == ([1, 2, 1, 4], [0, 0, 1, 2])
    # A level that only a dropped row has gets no dummy, and a dummy is never scaled.
    dropped = source(**settings | {"missing": "drop", "scale": "sd"}).draw(None)
    assert dropped.x[:, 0].tolist() == [0, 1, 0] and dropped.x[:, 1].std(ddof=1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"columns": ["ward"]}, 'give it the kind "factor" in kinds'),
        (
            {"columns": ["stay"], "response": "ward", "kinds": {"ward": "factor"}},
            "3 levels, and may have two",
        ),
        ({"columns": ["stay"], "kinds": {"stay": "binary"}}, "column 'stay' has the kind 'binary'"),
        ({"columns": ["stay"], "kinds": {"w": "count"}}, "not among the columns in use"),
        ({"columns": ["stay"], "weights": "smokes"}, "line 2, column 'smokes': the weight is 0"),
        ({"columns": ["stay"], "weights": "age", "missing": "keep"}, "line 4, column 'age'"),
        ({"columns": ["stay"], "cluster": "who", "n": 9}, "break up the groups"),
    ],
)
def test_a_wrong_file_is_refused(settings, message):
    with pytest.raises(robfw.InputError, match=message):
        source(**settings)


def test_cells_go_missing_with_their_chance_and_a_factors_dummies_together():
    kinds = {"a": "real", "b": "real", "f1": "dummy of f", "f2": "dummy of f"}
    clean = robfw.Sample(x=np.zeros((4000, 4)), columns=kinds, labels=np.zeros(4000))
    scheme = robfw.contamination("missing_cells", probability=0.2, columns=["a", "f"])
    sample = scheme.apply(clean, np.random.default_rng(0)).traced_to(clean)
    gaps = np.isnan(sample.x)
    assert gaps.mean(axis=0) == pytest.approx([0.2, 0, 0.2, 0.2], abs=0.02)
    assert (gaps[:, 2] == gaps[:, 3]).all() and not sample.labels.any()


def test_missing_cells_reach_only_those_that_accept_them(project):
    project.write("mine.py", PLUGINS)
    project.run("""
        plugins = ["mine.py"]
        replicates = 1
        data = [{use = "normal", n = 50, means = [[0, 0]]}]
        contamination = [{use = "missing_cells", probability = 0.2}]
        estimator = [{use = "available"}, {use = "plain", vary.missing = ["keep", "drop"]}]
        measure = [{use = "estimates"}, {use = "looks"}]
    """)
    results = robfw.Results(project.store)
    [(trial,)] = project.rows("select distinct trial from results where estimator = 'available'")
    gaps = np.isnan(results.trial(trial).sample.x)
    assert values(project, "gaps") == {"available": gaps.sum()} and gaps.any()
    assert values(project, "rows")["plain(missing=drop)"] == (~gaps.any(axis=1)).sum()
    reasons = skipped(project)
    assert reasons.keys() == {
        ("available", "looks"),
        *(("plain(missing=keep)", m) for m in ("estimates", "looks")),
    }
    assert (
        "missing cells, which the estimator plain does not accept"
        in reasons["plain(missing=keep)", "estimates"]
    )
    assert "which the measure looks does not accept" in reasons["available", "looks"]

    sql = "select distinct trial, estimator_params from results where estimator like '%drop%'"
    [(trial, params)] = project.rows(sql)
    assert json.loads(params) == {"missing": "drop"} and not np.isnan(results.trial(trial).sample.x).any()
    varied = project.rows("select distinct estimator_params from failures where estimator like '%keep%'")
    assert varied == [('{"missing": "keep"}',)]  # a report reads a varied setting from there
    before = project.contents()
    project.run()
    assert project.contents() == before


def test_weights_and_groups_reach_only_those_that_accept_them(project):
    project.write("mine.py", PLUGINS)
    project.write("visits.csv", VISITS)
    project.run("""
        plugins = ["mine.py"]
        replicates = 1
        data = [{use = "csv", path = "visits.csv", columns = ["stay"], weights = "w", cluster = "who"}]
        contamination = [{use = "point_mass", at = 20, count = 1}]
        estimator = [{use = "available"}, {use = "plain"}]
        measure = [{use = "estimates"}, {use = "breakdown_point"}, {use = "sensitivity_curve"}]
    """)
    assert values(project, "center[0,0]") == {"available": pytest.approx((2 + 8 + 6 + 36 + 2 * 20) / 10)}
    assert values(project, "groups") == {"available": 4}
    assert len(reasons := skipped(project)) == 5
    assert all("has weights and groups of rows" in each for each in reasons.values())


def test_a_scheme_that_deletes_rows_has_its_own_mode_and_share(project):
    project.write("mine.py", PLUGINS)
    project.write("x.csv", "x\n" + "\n".join(map(str, [-1.5, -2, -1, -1.25, 0.5, 0.75, 1.5, 4, 5, 6])))
    project.run("""
        plugins = ["mine.py"]
        replicates = 1
        data = [{use = "csv", path = "x.csv"}]
        contamination = [{use = "largest"}]
        estimator = [{use = "signs"}, {use = "signs_with_theorem"}]
        measure = [
            {use = "breakdown_point", criterion = "sign"},
            {use = "breakdown_bound", criterion = "sign"},
            {use = "worst_case_breakdown", criterion = "sign"},
        ]
    """)
    assert project.rows("select distinct mode from breakdown") == [("delete",)]
    assert (values(project, "count")["signs"], values(project, "point")["signs"]) == (3, 0.3)
    assert values(project, "lower") == {"signs_with_theorem": 0.1}
    reasons = skipped(project)
    assert "no theorem of signs covers the deletion" in reasons["signs", "breakdown_bound"]
    assert "deletes rows" in reasons["signs", "worst_case_breakdown"]
