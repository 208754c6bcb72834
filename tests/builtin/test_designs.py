"""The regression models' designs, chained schemes, and intervals."""

import numpy as np
import pytest
from scipy import stats

import robfw
from robfw.plugin.base import stream_key
from robfw.plugin.trust import settings_with_code
from robfw_builtin.numerics.quadrature import in_cube

EVERY = {"carriers": 2, "correlation": 0.6, "factor_levels": 3, "slopes": [1, -2, 3, 0.5], "intercept": 4}
VERTICAL = {"use": "vertical_outliers", "count": 5, "shift": 100}
GAPS = {"use": "missing_cells", "probability": 0.05}


def combination(data, estimator="least_squares", scheme=None):
    scheme = scheme or robfw.contamination("none")
    return robfw.Combination(data=data, contamination=scheme, estimator=robfw.estimator(estimator))


def test_released_settings_draw_as_the_release_did():
    data = robfw.data_source("linear_model", n=9, slopes=[2, -1], intercept=3, scale=2, df=4)
    rng = np.random.default_rng(5)
    carriers = rng.standard_normal((9, 2))
    expected = np.column_stack([carriers, 3 + carriers @ (2.0, -1.0) + 2 * rng.standard_t(4, 9)])
    assert np.array_equal(data.draw(np.random.default_rng(5)).x, expected)
    assert stream_key(data.replace(correlation=0, skew=0, factor_levels=[])) == stream_key(data)


@pytest.mark.parametrize(
    ("source", "settings"),
    [
        ("linear_model", {"heteroscedasticity": 2, "skew": 0.6, "scale": 2}),
        ("linear_model", {"df": 12, "factor_levels": [2, 2]}),
        ("logistic_model", {"intercept": -1}),
    ],
)
def test_a_population_has_the_moments_of_a_large_sample(source, settings):
    data = robfw.data_source(source, n=200_000, **EVERY | settings)
    sample = data.draw(np.random.default_rng(0))
    [part] = data.population().parts
    nodes, weights = part.from_cube(in_cube(4096, 6, 0))

    def moments(x):
        error = x[:, -1:] - data.intercept - x[:, :-1] @ sample.parameters["slope"][:, None]
        return np.hstack([x, x * x[:, :1], x * x[:, 2:3], error**2, error**3, (error * x[:, :1]) ** 2])

    seen = moments(sample.x)
    gaps = seen.mean(axis=0) - np.average(moments(nodes), axis=0, weights=weights)
    assert (np.abs(gaps) <= 4.5 * stats.sem(seen) + 1e-12).all()
    assert np.corrcoef(sample.x[:, :2].T)[0, 1] == pytest.approx(0.6, abs=0.01)
    assert sample.x.shape == data.sample_shape()


def test_the_density_gives_the_moments_that_the_nodes_do():
    data = robfw.data_source("linear_model", n=9, slopes=2, heteroscedasticity=1, skew=0.5, scale=0.7)
    grid = np.stack(np.meshgrid(np.linspace(-6, 6, 200), np.linspace(-20, 25, 900)), -1).reshape(-1, 2)
    density = np.exp(data.population().parts[0].log_density(grid))
    errors = grid[:, 1] - 2 * grid[:, 0]
    found = np.average([errors, errors**2, (errors * grid[:, 0]) ** 2], axis=1, weights=density)
    assert found == pytest.approx([0, 0.49, 0.49 * 2], abs=2e-3)


def test_least_squares_has_its_textbook_limit_with_a_factor():
    data = robfw.data_source("linear_model", n=100, carriers=2, correlation=0.6, factor_levels=2, df=4)
    values = robfw.measure("asymptotic_variance").evaluate(combination(data))
    for index, expected in (0, 2 / (1 - 0.6**2)), (2, 2 * 4):
        assert values[f"asymptotic[slope[{index}]; slope[{index}]]"] == pytest.approx(expected, rel=0.01)


def test_under_skew_only_the_slopes_have_a_truth_and_a_robust_fit_finds_them():
    data = robfw.data_source("linear_model", n=20_000, intercept=5, skew=0.9, heteroscedasticity=2)
    robust, plain = (combination(data, name).trial() for name in ("m_regression", "least_squares"))
    assert robust.fit.parameters["intercept"] < 4.95
    values = robfw.measure("intervals").evaluate(robust)
    assert "coverage[intercept]" not in values
    assert abs(values["error[slope[0]]"]) < 0.03
    assert robfw.measure("accuracy").evaluate(plain)["prediction_error"] < 2e-3


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"carriers": 3, "slopes": [1, 2]}, "slopes has 2 entries"),
        ({"carriers": 3, "correlation": -0.5}, "correlation above -0.5"),
        ({"skew": 0.5, "df": 2}, "df above 2"),
    ],
)
def test_impossible_designs_are_refused(settings, words):
    with pytest.raises(robfw.InputError, match=words):
        robfw.data_source("linear_model", n=50, **settings)


@pytest.mark.parametrize("order", [1, -1])
def test_a_chain_keeps_track_of_rows_in_either_order(order):
    steps = [{"use": "leverage_points", "count": 3, "leverage": 9, "slope": 0}, VERTICAL, GAPS][::order]
    data = robfw.data_source("linear_model", n=200, factor_levels=3)
    trial = combination(data, scheme=robfw.contamination("chain", steps=steps)).trial()
    sample, is_own = trial.sample, trial.sample.origin >= 0
    assert (len(sample.x), (~is_own).sum(), sample.features) == (203, 8, ("missing",))
    assert np.nanmax(np.abs(sample.x[is_own] - trial.clean.x[sample.origin[is_own]])) == 0
    assert sample.columns == trial.clean.columns


def test_a_chains_population_counts_the_rows_that_earlier_steps_add():
    clean = robfw.data_source("linear_model", n=80).population()
    steps = [robfw.contamination("point_mass", at=at, count=count) for at, count in ((5, 20), (9, 25))]
    population = robfw.contamination("chain", steps=steps).population(clean, 80)
    assert population.weights == pytest.approx(np.array([80, 20, 25]) / 125)
    with pytest.raises(robfw.NotApplicable, match="missing_cells has no population"):
        robfw.contamination("chain", steps=[GAPS]).population(clean, 80)


@pytest.mark.parametrize(
    ("step", "words"),
    [("outliers", "a table"), ({"use": "outlier"}, "outliers"), ({"use": "outliers"}, "no count set")],
)
def test_a_faulty_step_is_named(step, words):
    with pytest.raises(robfw.InputError, match=words):
        robfw.contamination("chain", steps=[step])


def test_only_built_in_steps_need_no_trust():
    chain = type(robfw.contamination("chain", steps=[GAPS]))
    assert settings_with_code(chain, {"steps": [GAPS, {"use": "chain", "steps": [VERTICAL]}]}) == []
    assert settings_with_code(chain, {"steps": [{"use": "chain", "steps": [{"use": "other"}]}]}) == ["steps"]


def test_a_local_scheme_can_be_a_step_and_its_edits_count(project):
    plugin = """
    import robfw

    class Thin(robfw.Contamination):
        name = "thin"

        def apply(self, sample, rng):
            return robfw.Sample(x=sample.x[::2], origin=range(0, len(sample.x), 2))

    @robfw.hookimpl
    def robfw_contaminations():
        return [Thin]
    """
    study = """
    plugins = ["mine.py"]
    replicates = 1
    data = [{use = "linear_model", n = 36}]
    contamination = [{use = "chain", steps = [{use = "thin"}, {use = "thin"}]}]
    estimator = [{use = "least_squares"}]
    measure = [{use = "intervals"}]
    """
    lengths = []
    for step, rows in ("2", [0, 4, 8]), ("3", [0, 9, 18]):
        project.write("mine.py", plugin.replace("2", step))
        project.run(study)
        lengths += project.rows("select value from results where quantity = 'length[slope[0]]'")
        scheme = robfw.contamination("chain", steps=[{"use": "thin"}] * 2)
        trial = combination(robfw.data_source("linear_model", n=36), scheme=scheme).trial()
        assert trial.sample.origin[:3].tolist() == rows
    assert len(set(lengths)) == 2


def test_least_squares_has_the_exact_t_coverage_level_and_power():
    n, slope, replicates = 8, 0.8, 1000
    data = robfw.data_source("linear_model", n=n, slopes=slope)
    measure, trials = robfw.measure("intervals", level=0.9), combination(data)
    rows = [measure.evaluate(trials.trial(replicate)) for replicate in range(replicates)]
    critical = stats.t.isf(0.05, n - 2)
    # Given the carriers, the statistic is a noncentral t. Their sum of squares is chi-squared.
    shifts = slope * np.sqrt(stats.chi2.ppf((np.arange(500) + 0.5) / 500, n - 1))
    power = stats.ncf.sf(critical**2, 1, n - 2, shifts**2).mean()
    exact = {"coverage[slope[0]]": 0.9, "rejection[slope[0]]": power, "rejection[intercept]": 0.1}
    for name, rate in exact.items():
        error = np.sqrt(rate * (1 - rate) / replicates)
        assert np.mean([row[name] for row in rows]) == pytest.approx(rate, abs=3 * error)
    assert [rows[0][f"nominal_rejection[{name}]"] for name in ("intercept", "slope[0]")] == pytest.approx(
        [0.1, 1]
    )
    x = trials.trial().sample.x
    assert rows[0]["length[slope[0]]"] == pytest.approx(2 * critical * stats.linregress(*x.T).stderr)


def test_intervals_follow_the_clusters_whatever_their_labels():
    data = robfw.data_source("normal", n=200, means=[0, 50], covariances=[1, 25])
    trials = combination(data, robfw.estimator("kmeans", k=2))
    for replicate in range(4):
        values = robfw.measure("intervals").evaluate(trials.trial(replicate))
        assert [values[f"standard_error[center[{j},0]]"] for j in (0, 1)] == pytest.approx(
            [0.1, 0.5], rel=0.3
        )
        assert abs(values["error[center[0,0]]"]) < 0.4


def test_no_bootstrap_stands_in_unasked():
    trial = combination(robfw.data_source("normal", n=50), np.median).trial()
    with pytest.raises(robfw.NotApplicable, match="no standard errors"):
        robfw.measure("intervals").evaluate(trial)
    values = robfw.measure("intervals", errors="bootstrap").evaluate(trial)
    assert values["standard_error[center[0,0]]"] == pytest.approx(np.sqrt(np.pi / 100), rel=0.5)


@pytest.mark.r
def test_the_intervals_of_lm_in_r_are_those_of_least_squares():
    data, measure = robfw.data_source("linear_model", n=12, carriers=2), robfw.measure("intervals")
    ours, theirs = (
        measure.evaluate(combination(data, each).trial())
        for each in ("least_squares", robfw.estimator("r", function="stats::lm"))
    )
    assert theirs == pytest.approx(ours)
