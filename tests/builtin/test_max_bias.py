"""Maximum bias against closed forms, with its queries and its figure."""

import json
import math

import numpy as np
import pytest
from scipy import stats

import bias_formulas as formulas
import robfw
from max_bias import Spread, measured
from robfw_builtin.distributions import Elliptical
from robfw_builtin.measures.bias.figures import draw_curves
from robfw_builtin.theory.rows import EvenRows
from support.project import ROOT

NORMAL = robfw.data_source("normal", n=50, means=[0])
QUICK = {"effort": 0.3, "points": 1, "max_rows": 4000}


class Seeking(robfw.Estimator):
    """The least trimmed squares of one column, whose usual search may be drawn to windows with ties."""

    name = "seeking"
    problem = "location"
    lure: float = 1.0

    def fit(self, x, rng):
        rows, h = np.sort(x[:, 0]), len(x) // 2
        sums, squares = (np.append(0, np.clip(rows, -1e3, 1e3) ** power).cumsum() for power in (1, 2))
        means = (sums[h:] - sums[:-h]) / h
        variances = (squares[h:] - squares[:-h]) / h - means**2
        ties = np.append(0, np.diff(rows, prepend=np.nan) == 0).cumsum()
        lures = np.where(ties[h:] - ties[:-h] > h / 20, self.lure, 1.0)
        return robfw.Fit(centers=[means[(variances / lures).argmin()]])

    def more_thorough(self):
        return self.replace(lure=1)


class Proportion(robfw.Problem):
    name = "proportion"

    def of_interest(self, parameters):
        return ["slope"]

    def discrepancy(self, parameters, reference):
        return abs(parameters["slope"] - reference["slope"])

    def example_sample(self, columns):
        raise NotImplementedError

    def placements(self, x, fit, aims, rng):
        return {"secret": robfw.Placement(0.01, lambda count: np.tile([17.0, 23.0], (count, 1)))}


class MedianSlope(robfw.Estimator):
    name = "median_slope"
    problem = Proportion()
    has_secret: bool = False

    def fit(self, x, rng):
        if self.has_secret and (x == [17, 23]).all(axis=1).any():
            raise ValueError("found out")
        x = x[x[:, 0] != 0]
        return robfw.Fit(parameters={"slope": np.median(x[:, 1] / x[:, 0])})


def bias(data, estimator, share, **settings):
    return measured(data, estimator, fraction=share, **settings).values["max_bias"]


@pytest.mark.parametrize(
    ("estimator", "formula", "share"),
    [
        (robfw.estimator("median"), formulas.median, 0.123),
        (robfw.estimator("m_location", scale=1), formulas.huber, 0.2),
        (robfw.estimator("m_location"), formulas.huber_with_mad, 0.3),
        (robfw.estimator("trimmed_mean"), lambda share: formulas.trimmed_mean(share, 0.1), 0.1),
        (Spread(), formulas.mad, 0.4),
        (Seeking(), formulas.mcd_center, 0.1),
    ],
    ids=["median", "Huber", "Huber with the MAD", "all that is trimmed", "a shrinking MAD", "at a jump"],
)
def test_a_closed_form_is_within_the_stated_error(estimator, formula, share):
    values = measured(NORMAL, estimator, fraction=share).values
    assert abs(values["max_bias"] - formula(share)) <= values["max_bias_error"] <= 0.01 * formula(share)


def test_the_lts_slope_is_that_of_martin_yohai_and_zamar_in_any_units():
    data = robfw.data_source("linear_model", n=50, slopes=[1e4], scale=1e-3)
    lts = robfw.estimator("lts", intercept=False, reweight=False, effort=0.1)
    assert bias(data, lts, 0.1, **QUICK) == pytest.approx(1.0185e-3, rel=0.03)


def test_trimmed_one_means_moves_farthest_where_the_mcd_does():
    estimator = robfw.estimator("trimmed_kmeans", k=1, alpha=0.5)
    assert bias(NORMAL, estimator, 0.2, **QUICK) == pytest.approx(formulas.mcd_center(0.2), rel=0.01)


def test_a_fit_that_misses_its_optimum_does_not_pass_for_bias():
    assert bias(NORMAL, Seeking(lure=1.2), 0.1) == pytest.approx(formulas.mcd_center(0.1), rel=0.01)


def test_a_split_is_found_where_it_beats_every_point_mass():
    class Span(robfw.Estimator):
        """The distance between the 1% quantiles, within a clip. One point can move only one of them."""

        name = "span"
        problem = "location"

        def fit(self, x, rng):
            return robfw.Fit(centers=[np.ptp(np.quantile(np.clip(x, -5, 5), [0.01, 0.99]))])

    found = measured(NORMAL, Span(), fraction=0.1)
    assert found.values["max_bias"] == pytest.approx(10 - 2 * stats.norm.ppf(0.99), rel=0.01)
    assert sorted(np.sign(found.details["at"][:, 0])) == [-1, 1]
    assert bias(NORMAL, Span(), 0.1, points=1) < 3


def test_the_stored_contamination_causes_the_stored_bias():
    found = measured(NORMAL, estimator := robfw.estimator("m_location", loss="biweight"), fraction=0.1)
    bad = np.repeat(found.details["at"], np.round(1000 * found.details["shares"]).astype(int))
    fit = estimator.fit(np.append(stats.norm.ppf((np.arange(9000) + 0.5) / 9000), bad))
    assert abs(fit.centers[0, 0]) == pytest.approx(found.values["max_bias"], rel=0.01)
    assert found.details["bound"].startswith("lower")


@pytest.mark.parametrize(
    ("estimator", "share", "settings", "cause"),
    [
        (robfw.estimator("mean"), 0.001, {}, "diverged"),
        (robfw.estimator("median"), 0.5, {}, "diverged"),
        (robfw.estimator("trimmed_mean"), 0.1001, {}, "diverged"),
        (robfw.estimator("mean"), 0.1, {"parameters": ["scatters"]}, "scale exploded"),
    ],
)
def test_past_breakdown_it_is_infinite(estimator, share, settings, cause):
    found = measured(NORMAL, estimator, fraction=share, **settings)
    assert found.values["max_bias"] == math.inf and cause in found.details["cause"]


def test_implosion_is_breakdown_unless_the_scale_is_auxiliary():
    class Narrow(robfw.Estimator):
        name = "narrow"
        problem = "location"
        auxiliary: tuple[str, ...] = ()

        def fit(self, x, rng):
            scale = np.quantile(np.abs(x - np.median(x)), 0.2)
            return robfw.Fit(centers=[np.median(x)], parameters={"scale": [scale]})

        def auxiliary_parameters(self):
            return self.auxiliary

    assert measured(NORMAL, Narrow(), fraction=0.3).details["cause"] == "a scale imploded"
    assert bias(NORMAL, Narrow(auxiliary=["scale"]), 0.3) == pytest.approx(formulas.median(0.3), rel=0.01)


def test_a_strangers_problem_gives_the_discrepancy_and_the_placements():
    data = robfw.data_source("linear_model", n=50, slopes=[2])
    assert bias(data, MedianSlope(), 0.2) == pytest.approx(formulas.median_of_ratios(0.2), rel=0.01)
    found = measured(data, MedianSlope(has_secret=True), fraction=0.2)
    assert found.values["max_bias"] == math.inf and "found out" in found.details["cause"]


def test_noise_does_not_pass_for_bias():
    class Noisy(robfw.Estimator):
        """Its error falls with the root of n, and no contamination moves its limit."""

        name = "noisy"
        problem = "location"

        def fit(self, x, rng):
            return robfw.Fit(centers=[np.sin(1e6 * np.arctan(x).sum()) / math.sqrt(len(x))])

    with pytest.raises(robfw.NotApplicable, match="numerical error"):
        bias(NORMAL, Noisy(), 0.1)


def test_what_has_no_limit_to_measure_is_refused_or_skipped():
    with pytest.raises(robfw.NotApplicable, match="one fixed data set"):
        bias(robfw.data_source("normal_quantiles", means=[0], sizes=9), Spread(), 0.1)
    with pytest.raises(robfw.NotApplicable, match="has no slope"):
        bias(NORMAL, Spread(), 0.1, parameters=["slope"])
    with pytest.raises(ValueError, match="should be 0 or at least"):
        robfw.measure("max_bias", fraction=1e-5)


def test_the_rows_follow_a_mixture_far_more_closely_than_a_sample():
    scatter = np.array([[1, 0.9], [0.9, 1]])
    parts = [Elliptical(np.zeros(2), scatter), Elliptical(np.array([3.0, 0]), np.eye(2), df=3)]
    x = EvenRows(robfw.Population(parts, [0.3, 0.7])).draw(4000, seed=1)
    levels = np.linspace(-2, 6, 30)
    shares = 0.3 * stats.norm.cdf(levels) + 0.7 * stats.t.cdf(levels - 3, 3)
    errors = (x[:, :1] < levels).mean(axis=0) - shares
    assert np.mean(errors**2) < np.mean(shares * (1 - shares) / len(x)) / 10


def test_the_queries_and_the_figure_set_the_bias_beside_the_sensitivity(project):
    project.run(
        """
        data = [{use = "normal", n = 20, means = [0], covariances = 9}]
        contamination = [{use = "none"}, {use = "point_mass", at = 50, fraction = 0.2, mode = "replace"}]
        estimator = [{use = "mean"}, {use = "median"}]
        measure = [
            {use = "breakdown_bound"},
            {use = "asymptotic_variance"},
            {use = "influence"},
            {use = "max_bias", vary.fraction = [0, 0.1, 0.5]},
            {use = "influence", label = "spread_influence", parameters = ["scale"]},
            {use = "max_bias", label = "spread_bias", parameters = ["scale"]},
        ]
        """
    )
    results = robfw.Results(project.store)
    table = results.query("textbook").query("mode != 'add' and estimator == 'median'").set_index("part")
    columns = ["efficiency", "gross_error_sensitivity", "max_bias_10"]
    sensitivity = math.sqrt(math.pi / 2)
    assert table.loc["estimate", ["breakdown_point", *columns]].tolist() == pytest.approx(
        [0.5, 2 / math.pi, 3 * sensitivity, 3 * formulas.median(0.1)], rel=0.01
    )
    assert table.loc["spread", columns].tolist() == pytest.approx(
        [0.3675, 3 * 1.1664, formulas.mad(0.1)], rel=0.01
    )

    # The line is the clean population's, and for a scale it is of the log ratio, as the bias is.
    curves = results.query("max_bias").query("estimator == 'median' and fraction == 0.1")
    assert curves["linear_bias"].tolist() == pytest.approx([0.3 * sensitivity, 0.11664] * 2, rel=0.01)
    assert sum(json.loads(curves["shares"].iloc[0])) == pytest.approx(1)

    canvas = robfw.Canvas("study", results.query, {}, {name: {"color": "k"} for name in ("mean", "median")})
    draw_curves(canvas)
    axes = canvas.drawings[0].figure.axes[0]
    assert {text.get_text(): text.xy[0] for text in axes.texts} == {"mean": 0.1, "median": 0.5}
    ends = [line.get_xydata()[-1].tolist() for line in axes.lines]
    assert pytest.approx([0.1, 3 * formulas.median(0.1)], rel=0.01) in ends
    assert pytest.approx([0.5, 1.5 * sensitivity], rel=0.01) in ends


@pytest.mark.parametrize("name", ["textbook", "trimming_tradeoff"])
def test_the_experiments_are_sound_and_skip_nothing(command, name):
    status, output, messages = command("run", str(ROOT / f"experiments/{name}.toml"), "--dry-run")
    assert status == 0 and "skip" not in output + messages
