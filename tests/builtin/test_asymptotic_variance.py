"""The limit law, against published figures, closed forms and simulation."""

import math

import numpy as np
import pytest
from scipy import stats

import robfw
from theory_and_simulation import BOX, CLEAN, COLUMN, PAPER, SEGMENT, compare

STANDARD = robfw.data_source("normal", n=100, means=[0])
MEAN = robfw.estimator("kmeans", k=1)


def trimmed(**settings):
    return robfw.estimator("trimmed_kmeans", **settings)


def normal(means, **settings):
    return robfw.data_source("normal", n=100, means=means, **settings)


def student(df, means=(0,)):
    return robfw.data_source("student_t", n=100, means=means, df=df)


def point_mass(at, **amount):
    return robfw.contamination("point_mass", at=at, **amount)


def measured(name, data, estimator, contamination=CLEAN, **settings):
    combination = robfw.Combination(data=data, contamination=contamination, estimator=estimator)
    return robfw.measure(name, **settings).evaluate(combination)


def limit(*factors):
    return measured("asymptotic_variance", *factors)


def entry(found, one, other=None, kind="asymptotic"):
    return found[f"{kind}[{'; '.join(sorted([one, other or one]))}]"]


@pytest.mark.parametrize(
    ("power", "solution", "entries"),
    [
        (2, [1.4270, 1.6920], [6.7177, 3.6523, 4.8653, -0.3247, 0.0354, 1.1167]),
        (1, [1.4220, 1.6929], [7.8281, 3.5205, 5.6138, -0.2780, 0.2081, 1.1609]),
    ],
)
def test_the_papers_example_equals_its_independent_recomputation(power, solution, entries):
    found, first = limit(PAPER, trimmed(k=2, alpha=0.2, power=power)), "center[0,0]"
    pairs = (
        [first],
        [first, "center[1,0]"],
        ["center[0,1]"],
        ["center[0,1]", "center[1,1]"],
        [first, "radius"],
    )
    assert [entry(found, *pair) for pair in (*pairs, ["radius"])] == pytest.approx(entries, abs=0.002)
    assert [found["estimand[center[1,0]]"], found["estimand[radius]"]] == pytest.approx(solution, abs=1e-4)


@pytest.mark.parametrize("p", [1, 5, 10])
def test_one_centre_equals_the_closed_form_within_the_reported_error(p):
    found = limit(normal([[0] * p]), trimmed(k=1, alpha=0.5))
    exact = 1 / stats.chi2.cdf(stats.chi2.median(p), p + 2)
    for name in (f"center[0,{d}]" for d in range(p)):
        assert abs(entry(found, name) - exact) <= entry(found, name, kind="asymptotic_error") < 0.005 * exact


@pytest.mark.parametrize(
    ("data", "estimator", "variance"),
    [
        (student(1), trimmed(k=1, alpha=0, power=1), math.pi**2 / 4),
        (STANDARD, trimmed(k=1, alpha=0, penalty="huber"), 1 / 0.95),
        (student(3), MEAN, 3),
        (student(5), robfw.estimator("mixture", k=1), 5 / 3),
        (STANDARD, robfw.estimator("mixture", k=1, family="t", df=1), 1.6699),
        (STANDARD, robfw.estimator("mixture", k=1, family="t", df=3), 1.1763),
        (normal([1e9]), trimmed(k=1, alpha=0.5), 14.0201),
        (normal([0], covariances=1e-18), trimmed(k=1, alpha=0.5), 14.0201e-18),
    ],
)
def test_known_variances_of_a_location(data, estimator, variance):
    assert entry(limit(data, estimator), "center[0,0]") == pytest.approx(variance, rel=5e-4, abs=0)


def test_a_normal_mixture_has_the_inverse_information():
    found = limit(normal([0, 3]), robfw.estimator("mixture", k=2))
    # A scatter of 1 has 4 times the variance of its root.
    variances = [entry(found, name) for name in ("weight[1]", "center[1,0]", "scatter[0,0,0]")]
    assert variances == pytest.approx([0.9663, 8.6037, 4 * 3.5810], rel=5e-4)


@pytest.mark.parametrize(
    ("data", "amount", "variance"),
    [
        (STANDARD, {"fraction": 0.2}, 0.8),
        (STANDARD, {"count": 25}, 0.8),
        (STANDARD, {"probability": 0.2}, 0.8 + 0.2 * 0.8 * 100),
        (normal([-3, 3]), {"fraction": 0.2, "mode": "replace"}, 0.8 * 10),
    ],
)
def test_the_means_variance_follows_the_schemes_sampling(data, amount, variance):
    found = limit(data, MEAN, point_mass(10, **amount))
    assert [found["estimand[center[0,0]]"], entry(found, "center[0,0]")] == pytest.approx(
        [2, variance], rel=1e-4
    )


@pytest.mark.parametrize(
    ("scheme", "settings"),
    [
        ("cellwise", {"shift": [30, -20], "fraction": 0.2, "mode": "replace"}),
        ("inliers", {"between": [[0, 0], [60, 30]], "fraction": 0.3}),
        ("heavy_tails", {"at": 20, "scale": [5, 20], "df": 9, "probability": 0.2}),
        ("points", {"at": [[40, 0], [0, 90]] * 10}),
        ("point_mass", {"at": 0, "fraction": 0.5, "mode": "replace"}),
    ],
)
def test_each_schemes_population_gives_the_mean_and_variance_of_its_samples_means(scheme, settings):
    # The clusters of m5 have fixed sizes, which cellwise has no theory for.
    data = PAPER.replace(n=100) if scheme == "cellwise" else robfw.data_source("m5", n=100, noise=0)
    scheme = robfw.contamination(scheme, **settings)
    found, rng = limit(data, robfw.estimator("mean"), scheme), np.random.default_rng(0)
    samples = [scheme.apply(data.draw(rng), rng).x[:, 0] for _ in range(1000)]
    means, rows = np.array([each.mean() for each in samples]), np.mean([len(each) for each in samples])
    assert found["estimand[center[0,0]]"] == pytest.approx(means.mean(), abs=0.15)
    assert entry(found, "center[0,0]") == pytest.approx(rows * means.var(), rel=0.15)


def test_trimmed_gross_outliers_only_use_up_some_of_alpha():
    dirty = limit(STANDARD, trimmed(k=1, alpha=0.6), point_mass(1e100, fraction=0.2))
    assert entry(dirty, "center[0,0]") == pytest.approx(14.0201 / 0.8, rel=1e-4)


@pytest.mark.parametrize(
    ("data", "estimator", "scheme", "reason"),
    [
        (normal([-5, 5]), trimmed(k=1, alpha=0.6), CLEAN, "not unique"),
        (normal([[0, 0]]), robfw.estimator("kmeans", k=2), CLEAN, "not unique"),
        (normal([-6, 6]), trimmed(k=1, alpha=0, power=1), CLEAN, "singular"),
        (STANDARD, trimmed(k=1, alpha=0.05), point_mass(50, fraction=0.05), "singular"),
        (STANDARD, trimmed(k=1, alpha=0, power=1), point_mass(0, fraction=0.2), "point mass"),
        (student(2, [-5, 5]), robfw.estimator("kmeans", k=2), CLEAN, "second moment"),
        (student(4), robfw.estimator("mixture", k=1), CLEAN, "fourth moment"),
        (STANDARD, robfw.estimator("mixture", k=1, noise="range"), CLEAN, "range noise"),
        (STANDARD, robfw.estimator("mixture", k="bic"), CLEAN, "chooses k"),
        (STANDARD, robfw.estimator("mixture", k=2), point_mass(50, fraction=0.05), "spike"),
        (
            COLUMN,
            robfw.estimator("mixture", k=2, noise="improper", noise_density=0.06),
            CLEAN,
            "weight of the noise",
        ),
        (STANDARD, MEAN, robfw.contamination("uniform_noise", fraction=0.1), "placed from the sample"),
        (STANDARD, MEAN, robfw.contamination("outliers", count=1), "placed from the sample"),
        (robfw.data_source("normal_quantiles", means=[0], sizes=9), MEAN, CLEAN, "density"),
    ],
)
def test_where_the_theory_fails_there_is_a_reason_and_no_number(data, estimator, scheme, reason):
    with pytest.raises(robfw.NotApplicable, match=reason):
        limit(data, estimator, scheme)


class Quartile(robfw.Estimator):
    """Its estimating function jumps, and gives no derivative."""

    name = "quartile"

    def fit(self, x, rng):
        return robfw.Fit(labels=np.zeros(len(x), dtype=int), centers=np.quantile(x, [0.75], axis=0))

    def estimating_function(self, columns):
        class Equations(robfw.EstimatingFunction):
            names = ("center[0,0]",)

            def psi(self, x, theta):
                return 0.75 - (x <= theta)

        return Equations()


class Logistic(robfw.DataSource):
    """It gives only its density, up to a constant."""

    name = "logistic"

    def draw(self, rng):
        return robfw.Sample(x=rng.logistic(size=50))

    def population(self):
        class Density(robfw.Distribution):
            def log_density(self, x):
                return stats.logistic.logpdf(x[:, 0]) + 7

        return robfw.Population([Density(center=0, scatter=3)])


def test_anyones_estimator_and_density_get_a_limit():
    found = limit(Logistic(), Quartile())
    assert found["estimand[center[0,0]]"] == pytest.approx(math.log(3), abs=1e-3)
    assert (
        abs(entry(found, "center[0,0]") - 16 / 3)
        <= entry(found, "center[0,0]", kind="asymptotic_error")
        < 0.1
    )
    assert entry(limit(Logistic(), MEAN), "center[0,0]") == pytest.approx(math.pi**2 / 3, rel=1e-4)


@pytest.mark.parametrize(
    ("data", "estimator", "scheme"),
    [
        (PAPER, trimmed(k=2, alpha=0.2, effort=0.1), BOX),
        (COLUMN, trimmed(k=2, alpha=0.2, power=1, effort=0.1), CLEAN),
        (COLUMN, robfw.estimator("kmeans", k=2, effort=0.1), SEGMENT),
    ],
)
def test_simulation_agrees(data, estimator, scheme):
    found = compare(robfw.Combination(data=data, contamination=scheme, estimator=estimator), replicates=250)
    assert found.worst_share < 1 and found.worst_error < 0.13 and found.worst_mean < 0.4


def test_the_influence_is_the_limits_response_to_a_small_point_mass():
    data, estimator, share, at = normal([0, 3]), trimmed(k=2, alpha=0.2, effort=0.1), 1e-4, [-5, 2.0]
    curves, clean = measured("influence", data, estimator, at=at).details["curves"], limit(data, estimator)
    for index, place in enumerate(at):
        moved = limit(data, estimator, point_mass(place, probability=share))
        for name, curve in curves.items():
            change = moved[f"estimand[{name}]"] - clean[f"estimand[{name}]"]
            assert curve[index] == pytest.approx(change / share, abs=0.02)


@pytest.mark.parametrize(
    ("data", "estimator", "greatest"),
    [
        (STANDARD, MEAN, math.inf),
        (student(1), trimmed(k=1, alpha=0, power=1), math.pi / 2),
        (STANDARD, trimmed(k=1, alpha=0, penalty="huber"), 1.345 / math.erf(1.345 / math.sqrt(2))),
        (
            normal([[0] * 5]),
            trimmed(k=1, alpha=0.5),
            stats.chi.median(5) / stats.chi2.cdf(stats.chi2.median(5), 7),
        ),
    ],
)
def test_the_gross_error_sensitivity_is_found_off_the_grid(data, estimator, greatest):
    found = measured("influence", data, estimator, at=[0.1]).values["gross_error_sensitivity"]
    assert found == pytest.approx(greatest, rel=2e-3)


def test_an_unbounded_scale_does_not_make_a_centres_influence_unbounded():
    found = measured("influence", STANDARD, robfw.estimator("mixture", k=1, family="huber"), between=[-9, 9])
    curves = found.details["curves"]
    assert found.values["gross_error_sensitivity"] == pytest.approx(curves["center[0,0]"][-1], rel=1e-3)
    assert curves["scatter[0,0,0]"][-1] > 1.5 * curves["scatter[0,0,0]"][150]
