"""The default searches break a problem of directions that names no direction to try."""

import math

import numpy as np
import pytest

import robfw
from support.fitting import trial_of

OUTLIERS = robfw.contamination("outliers")
POINT = robfw.measure("breakdown_point")


class Axis(robfw.Problem):
    name = "axis"
    by: str = "tangent"

    def of_interest(self, parameters):
        return ["axis"]

    def discrepancy(self, parameters, reference):
        angle = math.acos(min(1.0, abs(parameters["axis"] @ reference["axis"])))
        return {"tangent": math.tan(angle), "log": -math.log(math.cos(angle)), "angle": angle}[self.by]

    def greatest_discrepancy(self, reference):
        return math.pi / 2 if self.by == "angle" else math.inf

    def example_sample(self, columns):
        return robfw.Sample(x=np.random.default_rng(0).normal(size=(60, 2)) * [3, 1])


class Pca(robfw.Estimator):
    name = "pca"
    by: str = "tangent"
    centred: bool = True
    trimmed: int = 0

    @property
    def problem(self):
        return Axis(by=self.by)

    def fit(self, x, rng):
        x = x[np.argsort(np.linalg.norm(x - np.median(x, axis=0), axis=1))[: len(x) - self.trimmed]]
        x = x - self.centred * x.mean(axis=0)
        return robfw.Fit(parameters={"axis": np.linalg.eigh(x.T @ x)[1][:, -1]})


class Plane(Axis):
    def of_interest(self, parameters):
        return ["projection"]

    def discrepancy(self, parameters, reference):
        sine = np.linalg.norm(parameters["projection"] - reference["projection"], 2)
        return math.tan(math.asin(min(1.0, sine)))


class PrincipalPlane(robfw.Estimator):
    name = "principal_plane"
    problem = Plane()

    def fit(self, x, rng):
        axes = np.linalg.eigh(np.cov(x.T))[1][:, -2:]
        return robfw.Fit(parameters={"projection": axes @ axes.T})


class Angle(Axis):
    def of_interest(self, parameters):
        return ["angle"]

    def discrepancy(self, parameters, reference):
        return abs(math.tan(parameters["angle"] - reference["angle"]))


class UncentredAngle(robfw.Estimator):
    """Neither its parameter nor the rows' own axes give the direction away."""

    name = "uncentred_angle"
    problem = Angle()

    def fit(self, x, rng):
        return robfw.Fit(parameters={"angle": math.atan2(*np.linalg.eigh(x.T @ x)[1][::-1, -1])})


def turned(columns, unit=1.0, seed=0):
    axes = np.linalg.qr(np.random.default_rng(seed).normal(size=(columns, columns)))[0] * unit
    root = axes * [4, 2, 1, 1, 1][:columns]
    return robfw.data_source("normal", n=40, means=[[unit] * columns], covariances=root @ root.T)


@pytest.mark.parametrize("data", [turned(2), turned(3, 1e9), turned(5, 1e-9, seed=1)], ids=["2", "3", "5"])
@pytest.mark.parametrize(
    "estimator", [Pca(), Pca(by="log"), Pca(by="angle"), Pca(centred=False)], ids=lambda each: str(each)
)
def test_one_row_breaks_classical_pca_in_any_orientation_and_units(data, estimator):
    trial = trial_of(data, OUTLIERS, estimator)
    found = POINT.evaluate(trial)
    assert found.values == {"count": 1, "point": 1 / 41, "censored": 0}
    replay = trial.with_contamination(OUTLIERS.replace(**found.details["settings"]))
    assert abs(replay.fit.parameters["axis"] @ trial.clean_fit.parameters["axis"]) < 1e-5


@pytest.mark.parametrize(
    ("data", "estimator"), [(turned(4), PrincipalPlane()), (turned(2), UncentredAngle())]
)
def test_one_row_breaks_it_however_its_parameters_are_written(data, estimator):
    assert POINT.evaluate(trial_of(data, OUTLIERS, estimator)).values["count"] == 1


@pytest.mark.parametrize("mode", ["add", "replace"])
@pytest.mark.parametrize(
    "measure",
    [POINT, *(robfw.measure("worst_case_breakdown", budget=10, scan=scan) for scan in (0, None))],
    ids=["point", "quick adversary", "adversary"],
)
@pytest.mark.parametrize("trimmed", [0, 5])
def test_it_takes_one_row_more_than_is_trimmed(trimmed, measure, mode):
    trial = trial_of(turned(3), OUTLIERS.replace(mode=mode), Pca(trimmed=trimmed))
    assert measure.evaluate(trial).values["count"] == trimmed + 1


class OfCorrelations(Pca):
    def fit(self, x, rng):
        return robfw.Fit(parameters={"axis": np.linalg.eigh(np.corrcoef(x.T))[1][:, -1]})


@pytest.mark.parametrize("data", [turned(3), turned(5, 1e-9, seed=1)], ids=["3", "5"])
def test_one_row_breaks_the_first_component_of_a_correlation_matrix(data):
    trial = trial_of(data, OUTLIERS, OfCorrelations())
    found = POINT.evaluate(trial)
    replay = trial.with_contamination(OUTLIERS.replace(**found.details["settings"]))
    assert found.values["count"] == 1
    assert abs(replay.fit.parameters["axis"] @ trial.clean_fit.parameters["axis"]) < 1e-5


def test_a_stated_direction_is_the_only_one_tried():
    trial = trial_of(turned(2), OUTLIERS.replace(direction=[1, 0]), Pca())
    assert POINT.evaluate(trial).values["censored"]


def test_its_threshold_is_found_and_its_maximum_bias_is_infinite():
    trial = trial_of(turned(3), OUTLIERS.replace(count=1), Pca())
    threshold = robfw.measure("breakdown_threshold", setting="distance", between=[1, 1e100])
    assert not threshold.evaluate(trial).values["censored"]
    bias = robfw.measure("max_bias", fraction=0.01, max_rows=4000).evaluate(trial.combination)
    assert bias.values["max_bias"] == math.inf
