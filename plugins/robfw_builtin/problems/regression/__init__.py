"""Linear regression of the last column on the others."""

import math
from collections.abc import Callable

import numpy as np

import robfw
from robfw import Floats, Parameters
from robfw_builtin.problems.divergence import Divergence, data_radius, narrowed
from robfw_builtin.problems.examples import contaminated_factors, normal_rows
from robfw_builtin.problems.location import Location

_COEFFICIENTS = ("intercept", "slope")


class Regression(robfw.Problem):
    """The last column is the response: `intercept`, if any, plus the carriers times `slope`, and a `scale`.

    The slopes are of interest, or with no carrier the intercept. Labels may flag rows by -1.
    """

    name = "regression"
    known_parameters = (*_COEFFICIENTS, "scale")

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
        return {"parameter": _Hyperplane, "coefficients": _Coefficients, "scale": _Scale}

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


class _Hyperplane(Divergence):
    """A coefficient explodes, or the scale explodes or implodes.

    A coefficient is judged by what it adds to the clean rows' fitted values, so no column's units matter.
    """

    def __init__(self, clean: robfw.Sample, clean_fit: robfw.Fit, **options: object) -> None:
        response = robfw.Sample(x=clean.x[:, -1])
        super().__init__(Regression(), response, clean_fit, **options)
        self.clean, carriers = clean, clean.x[:, :-1]
        slopes = self._reference.get("slope", np.zeros(carriers.shape[1]))
        if len(slopes) != carriers.shape[1]:
            raise robfw.InputError(f"the fit has {len(slopes)} slopes for {carriers.shape[1]} carriers")
        # With no intercept the hyperplane turns about the origin, and otherwise about the middle row.
        has_intercept = "intercept" in self._reference
        self._pivot = np.median(carriers, axis=0) * has_intercept
        self._levers = np.abs(carriers - self._pivot).max(axis=0)
        height = data_radius(response.x) if has_intercept else np.abs(response.x).max()
        self._height = max(height, np.abs(slopes * self._levers).max(initial=0.0)) or 1.0

    def _explosions(self, parameters: Parameters) -> dict[str, float]:
        change = {
            name: parameters[name] - self._reference[name] for name in _COEFFICIENTS if name in parameters
        }
        slopes = change.get("slope", 0 * self._levers)
        lift = change.get("intercept", 0.0) + slopes @ self._pivot
        return {
            "a slope exploded": np.abs(slopes * self._levers).max(initial=0.0) / self._height,
            "the intercept exploded": abs(lift) / self._height,
        }


class _Coefficients(_Hyperplane):
    def __init__(self, clean: robfw.Sample, clean_fit: robfw.Fit, **options: object) -> None:
        super().__init__(clean, narrowed(clean_fit, _COEFFICIENTS), **options)


class _Scale(_Hyperplane):
    def __init__(self, clean: robfw.Sample, clean_fit: robfw.Fit, **options: object) -> None:
        super().__init__(clean, narrowed(clean_fit, ["scale"]), **options)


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
