"""When a regression has broken down."""

from typing import Any, NamedTuple, Self

import numpy as np

import robfw
from robfw import Floats, Parameters
from robfw_builtin.problems.divergence import Divergence, data_radius
from robfw_builtin.problems.implosion import lie_in_no_hyperplane

COEFFICIENTS = ("intercept", "slope")


class Extent(NamedTuple):
    """The size of the clean rows, as their fit sees them."""

    pivot: Floats  # the carriers' median, or 0 if the hyperplane must pass through the origin
    levers: Floats  # each carrier's greatest distance from it
    height: float  # the response's, or the most that one carrier adds to a fitted value

    @classmethod
    def of(cls, x: Floats, parameters: Parameters) -> Self:
        carriers, response = x[:, :-1], x[:, -1:]
        slopes = parameters.get("slope", np.zeros(carriers.shape[1]))
        if len(slopes) != carriers.shape[1]:
            raise robfw.InputError(f"the fit has {len(slopes)} slopes for {carriers.shape[1]} carriers")
        has_intercept = "intercept" in parameters
        pivot = np.median(carriers, axis=0) * has_intercept
        levers = np.abs(carriers - pivot).max(axis=0)
        height = data_radius(response) if has_intercept else np.abs(response).max()
        return cls(pivot, levers, float(max(height, np.abs(slopes * levers).max(initial=0.0)) or 1.0))


class Tilt(Divergence):
    """A coefficient explodes, or the scale explodes or implodes.

    A coefficient is judged by what it adds to the clean rows' fitted values, so no column's units matter.
    """

    def __init__(
        self, problem: robfw.Problem, clean: robfw.Sample, clean_fit: robfw.Fit, **options: Any
    ) -> None:
        super().__init__(problem, robfw.Sample(x=clean.x[:, -1]), clean_fit, **options)  # the scale's units
        self.clean, self._extent = clean, Extent.of(clean.x, self._reference)

    def _is_held_up(self, sample: robfw.Sample, fit: robfw.Fit) -> bool:
        parameters, clean = fit.parameters, sample.x[sample.origin >= 0]
        slopes = parameters.get("slope", 0 * self._extent.levers)
        residuals = clean[:, -1] - parameters.get("intercept", 0.0) - clean[:, :-1] @ slopes
        near = np.abs(residuals) <= parameters["scale"] * np.sqrt(len(sample.x))
        return lie_in_no_hyperplane(clean[near], intercept="intercept" in parameters)

    def _explosions(self, parameters: Parameters) -> dict[str, float]:
        pivot, levers, height = self._extent
        change = {
            name: parameters[name] - self._reference[name] for name in COEFFICIENTS if name in parameters
        }
        slopes = change.get("slope", 0 * levers)
        return {
            "a slope exploded": np.abs(slopes * levers).max(initial=0.0) / height,
            "the intercept exploded": abs(change.get("intercept", 0.0) + slopes @ pivot) / height,
        }
