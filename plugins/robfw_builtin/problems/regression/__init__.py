"""Linear regression of the last column on the others."""

import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np

import robfw
from robfw import Floats, Parameters
from robfw_builtin.problems.divergence import watching
from robfw_builtin.problems.examples import contaminated_factors, normal_rows
from robfw_builtin.problems.location import Location
from robfw_builtin.problems.regression.criteria import COEFFICIENTS, Tilt
from robfw_builtin.problems.regression.placements import Attacks, outlying_directions


class Regression(robfw.Problem):
    """The last column is the response: `intercept`, if any, plus the carriers times `slope`, and a `scale`.

    The slopes are of interest, or with no carrier the intercept. Labels may flag rows by -1.
    """

    name = "regression"
    has_response = True
    known_parameters: ClassVar[tuple[str, ...]] = (*COEFFICIENTS, "scale")

    def of_interest(self, parameters: Parameters) -> list[str]:
        if "slope" in parameters and np.ndim(parameters["slope"]) != 1:
            raise robfw.InputError("a regression's slope is a list with an entry for each carrier")
        if any(np.ndim(parameters.get(name, 0)) for name in ("intercept", "scale")):
            raise robfw.InputError("a regression's intercept and scale are each one number, not a list")
        present = (name for name in ("slope", "intercept", "scale") if np.size(parameters.get(name, ())))
        return [next(present, "slope")]

    def discrepancy(self, parameters: Parameters, reference: Parameters) -> float:
        """The distance between the slopes (Martin, Yohai and Zamar 1989). For a scale, its log ratio."""
        [name] = self.of_interest(parameters)
        if name == "scale":
            return Location().discrepancy(parameters, reference)
        return math.dist(np.ravel(parameters[name]), np.ravel(reference[name]))

    def criteria(self) -> dict[str, type[robfw.Criterion]]:
        return {
            "parameter": watching(Tilt, self),
            "coefficients": watching(Tilt, self, *COEFFICIENTS),
            "scale": watching(Tilt, self, "scale"),
        }

    def placements(
        self, x: Floats, fit: robfw.Fit, aims: robfw.Ints, rng: np.random.Generator
    ) -> dict[str, robfw.Placement]:
        return Attacks(x, fit, rng).by_name()

    def outlying_directions(self, x: Floats, fit: robfw.Fit) -> list[Floats]:
        return outlying_directions(x, fit)

    def example_sample(self, columns: int) -> robfw.Sample:
        """With one more column than is asked for, so that there are that many carriers."""
        x, slopes = normal_rows(np.zeros(60), columns + 1), 2.0 - 3 * np.arange(columns)
        x[:, -1] += x[:, :-1] @ slopes
        return robfw.Sample(x=x, parameters={"intercept": 0.0, "slope": slopes, "scale": 1.0})

    def estimator_checks(
        self, fit: robfw.Fitter, plain: Callable[[], Floats]
    ) -> dict[str, Callable[[], object]]:
        from robfw_builtin.problems.regression.checks import equivariance_checks

        return equivariance_checks(fit, plain)

    def example_factors(self) -> dict[str, dict[str, robfw.Plugin]]:
        data = robfw.data_source("linear_model", n=60, slopes=[2])
        factors = contaminated_factors(data, _ResistantLine())
        factors["shifted by 1e9"] = {"data": data.replace(intercept=1e9)}
        return factors


def linear_predictor(parameters: Parameters, carriers: Floats) -> Floats:
    slopes = parameters.get("slope", np.zeros(carriers.shape[1]))
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(parameters.get("intercept", 0.0) + carriers @ slopes)


class _ResistantLine(robfw.Estimator):
    """Through the medians of the rows on either side of the carrier's median."""

    name = "example_line"
    problem = Regression()

    def fit(self, x: Floats, rng: np.random.Generator) -> robfw.Fit:
        left, right = (np.median(half, axis=0) for half in np.array_split(x[x[:, 0].argsort()], 2))
        run, rise = right - left
        slope = rise / run if run else 0.0
        residuals = x[:, 1] - slope * x[:, 0]
        intercept = np.median(residuals)
        scale = np.median(np.abs(residuals - intercept))
        return robfw.Fit(parameters={"intercept": intercept, "slope": [slope], "scale": scale})
