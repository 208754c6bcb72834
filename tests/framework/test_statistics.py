"""Medians, efficiencies, worst cases and nominal values in tables, and the layout of figures."""

import numpy as np
import pytest

import robfw
from robfw.report import estimates
from support.project import Project

PLUGINS = """
import robfw

class Noisy(robfw.Estimator):
    name = "noisy"
    problem = "location"
    pull: float = 0.0
    claims: float = 1.0
    silent_below: float = -9.0

    def fit(self, x, rng):
        error = self.claims / 4 if x[0, 0] > self.silent_below else float("nan")
        center = x[:16].mean() + self.pull * x[16:].sum()
        return robfw.Fit(centers=[[center]], standard_errors={"centers": [[error]]})

class Limit(robfw.PopulationMeasure):
    name = "limit"

    def evaluate(self, combination):
        return {"limit": 1}

@robfw.hookimpl
def robfw_measures():
    return [Limit]

@robfw.hookimpl
def robfw_estimators():
    return [Noisy]
"""

STUDY = """
plugins = ["mine.py"]
replicates = 40
data = [{use = "normal", n = 16, vary.means = {"0" = [0], half = [0.5]}}]
contamination = [{use = "point_mass", count = 1, vary.at = [0, 4, 2]}]
estimator = [
    {use = "noisy", label = "exact"},
    {use = "noisy", label = "wide", claims = 4, silent_below = -1},
    {use = "noisy", label = "pulled $x_1$", pull = 0.2, claims = 0.5},
]
measure = [{use = "accuracy"}, {use = "intervals"}, {use = "limit"}]
exclude = [{estimator = "wide", contamination = "point_mass(at=2)", measure = "accuracy"}]
"""
LOSS, COVERAGE = "center_squared_error", "coverage[center[0,0]]"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("statistics"))
    project.write("mine.py", PLUGINS)
    project.write("study.toml", STUDY)
    return project, project.call("run", "study.toml", "--jobs", "1")[0]


@pytest.fixture
def results(finished):
    return robfw.Results(finished[0].store)


def replicates(results, quantity, estimator, at):
    sql = """select value from results where quantity = ? and estimator = ? and contamination = ?
    and data = 'normal(means=0)' order by replicate"""
    return results.query(sql, [quantity, estimator, f"point_mass(at={at})"])["value"].to_numpy(dtype=float)


def row(results, quantity, at=4, **options):
    where = {"data": "normal(means=0)"} | ({} if "worst" in options else {"contamination.at": at})
    return results.table(quantity, where=where, **options).to_frame().iloc[0]


def test_statistics_are_those_of_the_replicates(results):
    own, pulled = (replicates(results, LOSS, each, 4) for each in ("exact", "pulled $x_1$"))
    for statistic, expected in (
        ("median", np.median(own)),
        (0.8, np.quantile(own, 0.8)),
        ("sd", own.std(ddof=1)),
    ):
        assert row(results, LOSS, statistic=statistic)["exact value"] == pytest.approx(expected)
    efficiency = row(results, LOSS, efficiency="exact", without={"estimator": "exact"})
    ratio = own.mean() / pulled.mean()
    assert efficiency["pulled $x_1$ value"] == pytest.approx(ratio)
    assert efficiency["pulled $x_1$ mcse"] == pytest.approx(
        (own - ratio * pulled).std(ddof=1) / pulled.mean() / 40**0.5
    )
    assert efficiency["wide value"] == 1
    calibration = row(results, "standard_error[center[0,0]]", statistic="calibration")
    assert calibration["exact value"] == pytest.approx(
        0.25 / replicates(results, "error[center[0,0]]", "exact", 4).std(ddof=1)
    )
    assert row(results, LOSS, statistic=0.99)["exact mcse"] is None


def test_a_rate_has_no_median(results):
    with pytest.raises(robfw.InputError, match="use its mean"):
        results.table(COVERAGE, statistic="median")


@pytest.mark.parametrize("worst", [(), "contamination"])
def test_an_efficiency_does_not_blame_an_estimator_for_its_baselines_gaps(results, worst):
    options = {"efficiency": "wide", "where": {"estimator": "exact"}, "worst": worst}
    text = results.table("length[center[0,0]]", **options).to_markdown()
    assert "Missing in" in text and "No interval" not in text


def test_a_number_that_is_kept_as_a_list_is_chosen_and_drawn_as_a_number(project):
    data = {"use": "linear_model", "n": 9, "vary": {"slopes": [0, 0.5, 3]}}
    study = {"replicates": 3, "data": data, "estimator": "least_squares", "measure": "intervals"}
    results = robfw.run(study, project.store, jobs=1, quiet=True)
    assert len(results.table("rejection[slope[0]]", where={"data.slopes": [0, 3]}).to_frame()) == 2
    [panel] = results.figure("rejection[slope[0]]", against="data.slopes").figure.axes
    assert [0, 0.5, 3] in [list(line.get_xdata()) for line in panel.lines]


def test_the_worst_case_is_on_the_side_that_is_worse_and_needs_every_level(results):
    worst = row(results, LOSS, worst="contamination.at")
    assert worst["pulled $x_1$ value"] == pytest.approx(replicates(results, LOSS, "pulled $x_1$", 4).mean())
    assert worst["exact mcse"] == pytest.approx(
        row(results, LOSS)["exact mcse"], rel=0.05
    )  # its levels are one
    assert worst["wide value"] is None
    assert (worst["exact best"], worst["pulled $x_1$ best"]) == (True, False)
    least = replicates(results, COVERAGE, "pulled $x_1$", 4).mean()
    assert row(results, COVERAGE, worst="contamination")["pulled $x_1$ value"] == pytest.approx(least)


def test_rates_are_judged_by_their_nominal_values_and_never_look_exact(results):
    found = row(results, COVERAGE)
    silent = np.isnan(replicates(results, COVERAGE, "wide", 4)).sum()
    assert (found["wide mean"], found["wide mcse"], found["wide missing"]) == (1, 1 / (40 - silent), silent)
    assert f"No interval in {silent} of 40" in str(results.table(COVERAGE))
    assert "nearest to 0.95" in results.table(COVERAGE).to_latex()
    # It rejects most often everywhere. That is a fault under the null, and power elsewhere.
    rejection = results.table("rejection[center[0,0]]", where={"contamination.at": 4}).to_frame()
    assert rejection[["exact best", "pulled $x_1$ best"]].to_numpy().tolist() == [
        [True, False],
        [False, True],
    ]


@pytest.mark.parametrize("kind", ["quantile", "deviation", "ratio", "tied", "apart"])
def test_two_errors_each_way_hold_the_truth(kind):
    rng, hits = np.random.default_rng(1), []
    for _ in range(400):
        x = rng.exponential(size=(8, 200))
        if kind in ("tied", "apart"):
            rivals = [estimates.average(each) for each in x - (kind == "apart") * np.arange(8)[:, None]]
            place, error = estimates.greatest(rivals)
            found, truth = (rivals[place].value, error), 1
        else:
            found, truth = {
                "quantile": (estimates.quantile(x[0], 0.8), np.log(5)),
                "deviation": (estimates.deviation(x[:4].sum(axis=0)), 2),
                "ratio": (estimates.ratio(estimates.average(x[0] + x[1]), estimates.average(x[0])), 2),
            }[kind]
        hits.append((found[0] - truth) / found[1])
    assert np.mean(np.abs(hits) <= 2) > 0.9
    assert 0.75 < np.sqrt(np.mean(np.square(hits))) < 1.25


def test_an_axis_is_logarithmic_only_if_asked_and_its_bands_stay_off_the_floor(results):
    options = {"against": "contamination.at", "rows": "data.means"}
    assert results.figure(LOSS, **options).figure.axes[0].get_yscale() == "linear"
    drawing = results.figure(LOSS, scale="log", statistic=0.2, **options)
    axes = drawing.figure.axes[0]
    assert (axes.get_yscale(), axes.get_gridspec().get_geometry()) == ("log", (2, 1))
    assert min(each.get_paths()[0].vertices[:, 1].min() for each in axes.collections) > 0
    assert "logarithmic" in drawing.caption


def test_mathematics_is_set_only_if_asked(results):
    assert r"pulled \$x\_1\$" in results.table(LOSS).to_latex()
    latex = results.table(LOSS, math=True, rename={"at": r"$y_0$ in % & $\mu$"}).to_latex()
    assert "pulled $x_1$" in latex and r"$y_0$ in \% \& $\mu$" in latex
    for math in False, True:
        figure = results.figure(LOSS, against="contamination.at", math=math).figure
        assert figure.legends[0].get_texts()[-1].get_parse_math() == math


@pytest.mark.parametrize(
    ("quantity", "options", "words"),
    [
        (LOSS, {"statistic": 90}, "between 0 and 1"),
        (LOSS, {"statistic": "calibration"}, "reported standard error"),
        (LOSS, {"efficiency": "exatc"}, "exact"),
        (COVERAGE, {"efficiency": "exact"}, "compares losses"),
        (LOSS, {"worst": "data.n"}, "no worst case over data.n"),
        (LOSS, {"math": True, "rename": {"at": r"$\input{x}$"}}, "not valid mathematics"),
    ],
)
def test_what_has_no_meaning_is_refused(results, quantity, options, words):
    with pytest.raises(robfw.InputError, match=words):
        results.table(quantity, **options)


def test_a_run_does_not_call_theory_a_mean(finished):
    assert "Each figure of limit is from theory." in finished[1]


def test_a_median_is_refused_where_a_search_was_censored(project):
    study = """
    replicates = 6
    data = [{use = "normal", n = 9}]
    contamination = [{use = "outliers"}]
    estimator = [{use = "mean"}, {use = "median"}]
    measure = [{use = "breakdown_point", max_count = 2}]
    """
    results = project.run(study)
    with pytest.raises(robfw.InputError, match="beyond all that was tried"):
        results.table("count", statistic="median")
    assert "median" in str(results.table("count", statistic="median", without={"estimator": "median"}))
