"""Problems, with estimators that are not built in."""

import math
import pickle

import numpy as np
import pytest
from scipy import stats

import robfw
import robfw.testing
from robfw.registry.registry import Registry
from robfw_builtin.distributions import Elliptical
from robfw_builtin.inference import uncertainty
from robfw_builtin.problems.implosion import LEAST_SHARE, CleanScatter
from support.fitting import trial_of

CLEAN = robfw.contamination("none")
QUANTILES = robfw.data_source("normal_quantiles", means=[0], sizes=21)  # the middle row is 0
TIES = robfw.contamination("point_mass", at=0)
BREAKDOWN = robfw.measure("breakdown_point", max_count=30)


class Mad(robfw.Estimator):
    """The median and the MAD, as one cluster."""

    name = "mad"
    floor: float = 0.0

    def fit(self, x, rng):
        center = np.median(x, axis=0)
        scale = np.maximum(np.median(np.abs(x - center), axis=0), self.floor)
        return self.as_fit(x, center, scale)

    def as_fit(self, x, center, scale):
        return robfw.Fit(labels=np.zeros(len(x)), centers=[center], scatters=[np.diag(scale**2)])

    def has_scale_floor(self):
        return self.floor > 0


class LocationMad(Mad):
    problem = "location"

    def as_fit(self, x, center, scale):
        return robfw.Fit(centers=[center], parameters={"scale": scale})


class OnlyMad(LocationMad):
    def as_fit(self, x, center, scale):
        return robfw.Fit(parameters={"scale": scale})


class Fixed(robfw.DataSource):
    name = "fixed"
    rows: tuple[float, ...]

    def draw(self, rng):
        return robfw.Sample(x=self.rows)


@pytest.mark.parametrize("estimator", [Mad(), LocationMad(), OnlyMad()])
def test_ties_break_the_mad_at_half_the_sample(estimator):
    found = BREAKDOWN.evaluate(trial_of(QUANTILES, TIES, estimator))
    assert found.values["point"] == 20 / 41  # with the middle row, the ties are then a majority
    assert "imploded" in found.details["cause"]
    replacing = TIES.replace(mode="replace", rows=range(10))
    assert BREAKDOWN.evaluate(trial_of(QUANTILES, replacing, estimator)).values["point"] == 10 / 21


@pytest.mark.parametrize("kind", [Mad, LocationMad])
def test_a_scale_on_its_own_floor_or_degenerate_from_the_start_has_not_imploded(kind):
    assert BREAKDOWN.evaluate(trial_of(QUANTILES, TIES, kind(floor=1e-9))).values["censored"]
    tied = Fixed(rows=[0] * 12 + [1, 2, 3])
    assert BREAKDOWN.evaluate(trial_of(tied, TIES, kind())).values["censored"]


class TwoMads(robfw.Estimator):
    name = "two_mads"

    def fit(self, x, rng):
        labels = (x[:, 0] > 50) ^ (rng.random() < 0.5)
        fits = [Mad().fit(x[labels == j]) for j in (0, 1)]
        return robfw.Fit(
            labels=labels,
            centers=[each.centers[0] for each in fits],
            scatters=[each.scatters[0] for each in fits],
        )


def test_each_cluster_implodes_against_its_own_clean_scatter():
    trial = trial_of(Fixed(rows=[-2, -1, 0, 1, 2, 100, 100, 100]), TIES, TwoMads())
    found = BREAKDOWN.evaluate(trial)
    assert (found.values["count"], found.details["cause"]) == (4, "1 of 2 components lost (a scale imploded)")
    assert BREAKDOWN.evaluate(trial.with_contamination(TIES.replace(at=100))).values["censored"]


def test_a_mixtures_spike_on_a_tiny_floor_is_no_implosion():
    trial = trial_of(
        Fixed(rows=[-2, -1, 0, 1, 2, 98, 99, 100, 101, 102]),
        TIES.replace(count=30),
        robfw.estimator("mixture", k=2, family="t", df=1, min_scale=1e-8),
    )
    assert trial.fit.scatters.min() < 1e-14 < 0.1 < trial.clean_fit.scatters.min()
    assert BREAKDOWN.evaluate(trial).values["censored"]


def test_the_adversary_finds_that_implosion_takes_one_point_fewer_than_explosion():
    found = robfw.measure("worst_case_breakdown", budget=300).evaluate(
        trial_of(QUANTILES, CLEAN, LocationMad())
    )
    assert (found.details["standard_count"], found.values["count"]) == (21, 20)


@pytest.mark.parametrize("units", [[1, 1], [1e-9, 1e9]])
def test_implosion_is_seen_in_any_direction_and_any_units(units):
    scaling = np.outer(units, units)
    clean = CleanScatter(np.array([[2, 0.5], [0.5, 1]]) * scaling, np.array([units], dtype=float))
    assert clean.share_left(np.outer([1, 3], [1, 3]) * scaling) < LEAST_SHARE
    assert clean.share_left(np.array([[2, 0.5], [0.5, 1]]) * scaling / 100) == pytest.approx(0.1)
    assert (
        clean.share_left((np.eye(2) + 1e18) * scaling) >= LEAST_SHARE
    )  # stretched, and the rest rounded off


class Slope(robfw.Problem):
    name = "slope"

    def of_interest(self, parameters):
        return ["slope"]

    def discrepancy(self, parameters, reference):
        return abs(parameters["slope"] - reference["slope"])

    def example_sample(self, columns):
        return robfw.Sample(x=np.random.default_rng(0).normal(size=(60, 2)), parameters={"slope": 0})


class LeastSquares(robfw.Estimator):
    name = "least_squares"
    problem = Slope()
    constant: bool = False

    def fit(self, x, rng):
        return robfw.Fit(
            parameters={"slope": 1 if self.constant else x[:, 0] @ x[:, 1] / (x[:, 0] @ x[:, 0])}
        )


class Undeclared(LeastSquares):
    problem = "clustering"

    def fit(self, x, rng):
        return robfw.Fit(labels=np.zeros(len(x)), extras={"slope": super().fit(x, rng).parameters["slope"]})


PLANE = robfw.data_source("normal", n=30, means=[[0, 0]])


def test_least_squares_and_a_constant_each_have_their_own_sensitivity_curve():
    measure = robfw.measure("sensitivity_curve", at=[[2, 9], [-5, 1]])
    trial = trial_of(PLANE, CLEAN, LeastSquares())
    slopes = [
        np.linalg.lstsq(x[:, :1], x[:, 1], rcond=None)[0][0]
        for x in (trial.clean.x, *(np.vstack([trial.clean.x, row]) for row in measure.at))
    ]
    curves = measure.evaluate(trial).details["curves"]
    assert list(curves) == ["slope"]
    assert curves["slope"].tolist() == pytest.approx(31 * np.subtract(slopes[1:], slopes[0]))
    constant = measure.evaluate(trial.with_estimator(LeastSquares(constant=True)))
    assert constant.details["curves"]["slope"].tolist() == [0, 0]


@pytest.mark.parametrize(
    "name", ["sensitivity_curve", "displacement", "breakdown_point", "monte_carlo_variance"]
)
def test_a_measure_that_cannot_see_the_parameters_is_skipped(name):
    measure, trial = robfw.measure(name), trial_of(PLANE, TIES.replace(count=1), Undeclared())
    with pytest.raises(robfw.NotApplicable, match="no cent"):
        (getattr(measure, "evaluate", None) or measure.collect)(trial)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("stability", {}), ("cluster_similarity", {}), ("breakdown_point", {"criterion": "classification"})],
)
def test_measures_of_clusters_skip_other_problems_before_the_run(name, settings):
    with pytest.raises(robfw.NotApplicable, match="location"):
        robfw.measure(name, **settings).check(trial_of(QUANTILES, TIES, LocationMad()).combination)


def test_a_scale_that_the_problem_does_not_know_is_not_taken_to_hold():
    class Undecided(LocationMad):
        declared: str

        @property
        def problem(self):
            return self.declared

    assert BREAKDOWN.evaluate(trial_of(QUANTILES, TIES, Undecided(declared="location"))).values["count"] == 20
    with pytest.raises(robfw.NotApplicable, match="cannot tell when scale has broken down"):
        BREAKDOWN.evaluate(trial_of(QUANTILES, TIES, Undecided(declared="clustering")))


def test_a_misspelt_criterion_is_refused():
    with pytest.raises(ValueError, match="Did you mean 'classification'"):
        BREAKDOWN.replace(criterion="clasification").check(trial_of(QUANTILES, TIES, Mad()).combination)


def test_location_has_bias_and_error_as_distances():
    trial = trial_of(PLANE, TIES.replace(at=50, count=9), LocationMad())
    before, after = np.median(trial.clean.x, axis=0), np.median(trial.sample.x, axis=0)
    assert robfw.measure("displacement").evaluate(trial) == {"max_shift": math.dist(before, after)}
    assert robfw.measure("accuracy").evaluate(trial) == pytest.approx(
        {
            "discrepancy": math.hypot(*after),
            "center_squared_error": after @ after,
            "scale_squared_error": np.square(trial.fit.parameters["scale"] - 1).sum(),
        }
    )
    assert list(robfw.measure("estimates").evaluate(trial)) == [
        "center[0,0]",
        "center[0,1]",
        "scale[0]",
        "scale[1]",
    ]


class Axis(Slope):
    """A direction without a sign."""

    name = "axis"

    def of_interest(self, parameters):
        return ["axis"]

    def discrepancy(self, parameters, reference):
        return math.tan(math.acos(min(1, parameters["axis"] @ reference["axis"])))

    def align(self, parameters, reference):
        return {**parameters, "axis": parameters["axis"] * np.sign(parameters["axis"] @ reference["axis"])}


class Eigenvector(robfw.EstimatingFunction):
    names = ("axis[0]", "axis[1]")

    def psi(self, x, theta):
        return np.column_stack(
            [(x @ theta) * (x @ [-theta[1], theta[0]]), np.full(len(x), 1 - theta @ theta)]
        )

    def units(self, theta):
        return np.ones(2)


class PrincipalAxis(robfw.Estimator):
    name = "principal_axis"
    problem = Axis()

    def fit(self, x, rng):
        return robfw.Fit(parameters={"axis": np.linalg.eigh(x.T @ x)[1][:, -1] * rng.choice([-1, 1])})

    def estimating_function(self, columns):
        return Eigenvector()


ROOT = np.array([[3 * 0.6, 3 * 0.8], [-0.8, 0.6]])  # the eigenvalues are 9 and 1


class Stretched(robfw.DataSource):
    name = "stretched"

    def draw(self, rng):
        return robfw.Sample(x=rng.normal(size=(200, 2)) @ ROOT, parameters={"axis": [-0.6, -0.8]})

    def population(self):
        return robfw.Population([Elliptical(np.zeros(2), ROOT.T @ ROOT)])


def simulated(combination, replicates):
    measure = robfw.measure("monte_carlo_variance")
    return measure.combine([measure.collect(combination.trial(each)) for each in range(replicates)])


def test_a_problems_alignment_gives_andersons_variance_of_a_principal_axis():
    combination = trial_of(Stretched(), CLEAN, PrincipalAxis()).combination
    theory, found = robfw.measure("asymptotic_variance").evaluate(combination), simulated(combination, 300)
    assert theory["center_variance"] == pytest.approx(9 / (9 - 1) ** 2, rel=0.01)
    assert found["center_variance"] == pytest.approx(9 / 64, abs=3 * found["center_variance_se"])
    assert [theory["estimand[axis[0]]"], found["monte_carlo_mean[axis[0]]"]] == pytest.approx(
        [-0.6, -0.6], abs=0.01
    )


def test_fits_at_right_angles_to_the_truth_are_not_split_by_their_sign():
    turned = trial_of(Stretched(), TIES.replace(at=[-800, 600], count=1), PrincipalAxis()).combination
    assert simulated(turned, 20)["center_variance"] < 1e-3


class Skewed(robfw.Estimator):
    """Two clusters in a random order, each with a parameter of its own beside its centre."""

    name = "skewed"
    has_labels: bool = True

    def fit(self, x, rng):
        labels = (x[:, 0] > 5) ^ (rng.random() < 0.5)
        groups = [x[labels == j, 0] for j in (0, 1)]
        parameters = {"centers": [each.mean() for each in groups], "top": [each.max() for each in groups]}
        return robfw.Fit(labels=labels if self.has_labels else None, parameters=parameters)


@pytest.mark.parametrize("has_labels", [True, False])
def test_a_clusterings_further_parameters_are_numbered_with_its_clusters(has_labels):
    data = robfw.data_source("normal", n=40, means=[0, 10])
    combination = trial_of(data, CLEAN, Skewed(has_labels=has_labels)).combination
    tops = [trial.clean.x.max() for trial in map(combination.trial, range(8))]
    assert [robfw.measure("estimates").evaluate(combination.trial(i))["top[1]"] for i in range(8)] == tops
    assert simulated(combination, 8)["monte_carlo[top[1]; top[1]]"] == pytest.approx(40 * stats.tvar(tops))


class Centres(robfw.Estimator):
    name = "centres"

    def fit(self, x, rng):
        return robfw.Fit(centers=np.quantile(x, [0.25, 0.75], axis=0))


MEASURES = [cls for cls, by in Registry().listing() if by == "robfw" and cls.plugin_kind == "measure"]


@pytest.mark.parametrize("measure", MEASURES, ids=lambda cls: cls.name)
@pytest.mark.parametrize("estimator", [LocationMad(), OnlyMad(), LeastSquares(), Centres()], ids=repr)
def test_every_measure_gives_numbers_or_skips_a_fit_without_labels(measure, estimator):
    class Own(Slope):
        def example_factors(self):
            data, scheme = PLANE.replace(n=40), TIES.replace(at=30, count=2)
            return {"usual": {"data": data, "contamination": scheme, "estimator": estimator}}

    checked = type("Checked", (measure,), {"checked_on": Own(), "__module__": __name__})
    verdict = robfw.testing.checks_of(checked)[0].verdict()
    assert verdict.status != "failed" and "it refuses" not in verdict.message, verdict.message


def test_the_checks_of_an_estimator_come_from_its_problem():
    class RawMoments(LocationMad):
        def fit(self, x, rng):
            return self.as_fit(x, x.mean(axis=0), np.sqrt(np.abs((x**2).mean(axis=0) - x.mean(axis=0) ** 2)))

    class Misnamed(LeastSquares):
        problem = "location"

    assert {each.status for each in robfw.testing.check_plugin(LocationMad())} == {"passed"}
    with pytest.raises(AssertionError, match=r"1 of .*\nshifted by 1e9"):
        robfw.testing.check_plugin(RawMoments())
    assert "no centers" in robfw.testing.checks_of(Misnamed())[0].verdict().message


def test_a_problem_is_checked_too():
    class Signed(Slope):
        def discrepancy(self, parameters, reference):
            return reference["slope"] - parameters["slope"]

    robfw.testing.check_plugin(Slope())
    with pytest.raises(AssertionError, match=r"between different parameters is -0\.25"):
        robfw.testing.check_plugin(Signed())


def test_a_problem_that_cannot_be_found_stops_the_run_before_it_starts(project):
    class Lost(LeastSquares):
        problem = "locaton"

    study = {"replicates": 1, "data": [PLANE], "estimator": [Lost], "measure": [{"use": "estimates"}]}
    with pytest.raises(robfw.InputError, match=r"no problem plugin named 'locaton'.*location"):
        robfw.run(study, project.store, quiet=True)


def test_a_local_problem_runs_and_its_results_follow_its_code(project):
    source = """
        import robfw

        class Top(robfw.Problem):
            name = "top"
            of_interest = lambda self, parameters: ["top"]
            discrepancy = lambda self, one, other: 1 * abs(one["top"] - other["top"])
            example_sample = lambda self, columns: robfw.Sample(x=[1, 2])
    """
    project.write("top.py", source)
    project.write(
        "mine.py",
        """
        import robfw
        from top import Top

        class Maximum(robfw.Estimator):
            name = "maximum"
            problem = Top()

            def fit(self, x, rng):
                return robfw.Fit(parameters={"top": max(0, x.max())})

        @robfw.hookimpl
        def robfw_estimators():
            return [Maximum]
        """,
    )
    study = """
        replicates = 1
        plugins = ["mine.py"]
        data = [{use = "normal", n = 5, means = [-50]}]
        contamination = [{use = "point_mass", at = 7, count = 1}]
        estimator = [{use = "maximum"}]
        measure = [{use = "displacement"}]
    """
    project.run(study)
    assert project.rows("select value from results") == [(7,)]
    project.write("top.py", source.replace("1 * abs", "2 * abs"))
    project.run(study)
    assert project.rows("select value from results") == [(14,)]


def test_a_problem_without_centres_gets_whites_errors_and_the_bootstraps():
    class Normal(robfw.EstimatingFunction):
        names = ("slope",)

        def psi(self, x, theta):
            return x[:, :1] * (x[:, 1:] - theta * x[:, :1])

    class WithEquation(LeastSquares):
        def estimating_function(self, columns):
            return Normal()

    x = np.random.default_rng(0).normal(size=(80, 2))
    found, (carrier, response) = uncertainty(WithEquation(), x), x.T
    white = np.linalg.norm(carrier * (response - found.estimates[0] * carrier)) / (carrier @ carrier)
    assert (found.names, found.standard_errors[0]) == (["slope"], pytest.approx(white))
    assert uncertainty(LeastSquares(), x, resamples=400).standard_errors[0] == pytest.approx(white, rel=0.12)


def test_true_parameters_survive_contamination():
    trial = trial_of(Stretched(), TIES.replace(count=2, mode="replace"), PrincipalAxis())
    assert trial.sample.parameters["axis"].tolist() == [-0.6, -0.8]


def test_centres_among_the_parameters_keep_their_attribute_and_all_are_read_only():
    fit = robfw.Fit(parameters={"centers": [1, 2], "df": 3})
    assert (fit.labels, fit.k, fit.centers.tolist()) == (None, 2, [[1], [2]])
    assert pickle.loads(pickle.dumps(fit)).parameters["df"] == 3
    with pytest.raises(ValueError, match="read-only"):
        fit.parameters["df"][()] = 4


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"objective": 1}, "labels or parameters"),
        ({"parameters": {"slope": np.nan}}, "must be finite"),
        ({"parameters": {"slope[0]": 1}}, "one word"),
        ({"parameters": {"center": 1}}, "Give it as centers"),
        ({"centers": [1], "parameters": {"centers": [2]}}, "given twice"),
    ],
)
def test_bad_parameters_get_one_clear_message(parts, cause):
    with pytest.raises(robfw.InputError, match=cause):
        robfw.Fit(**parts)
