"""Regression of a response of 0 and 1, in the last column, on the others."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import robfw
from robfw import Floats, Parameters, Placement
from robfw_builtin.distributions.discrete import flipped
from robfw_builtin.problems.divergence import REACH, lengths, watching
from robfw_builtin.problems.examples import contaminated_factors
from robfw_builtin.problems.implosion import LEAST_SHARE, lie_in_no_hyperplane
from robfw_builtin.problems.regression import Regression, linear_predictor
from robfw_builtin.problems.regression.criteria import COEFFICIENTS, Tilt

# Log odds. On separated rows, libraries stop iterating once the chances are within 1e-4 of 0 or 1.
_CERTAIN = math.log(1e4)
_FAR = 1e8  # in radii: the farthest that the adversary's own patterns go
_EQUIVARIANT = 1e-3  # how closely a fit must follow, on rows of spread 1


class BinaryRegression(Regression):
    """The last column is 0 or 1, and its log odds are `intercept`, if any, plus the carriers times `slope`.

    The slopes are of interest. They break down by explosion, or by implosion to 0.
    """

    name = "binary_regression"
    known_parameters = COEFFICIENTS

    def mean_response(self, linear: Floats) -> Floats:
        """The chance of a 1 at these log odds."""
        return np.asarray(np.exp(-np.logaddexp(0, -linear)))

    def criteria(self) -> dict[str, type[robfw.Criterion]]:
        return {"parameter": watching(_Implosion, self), "explosion": watching(_Explosion, self)}

    def placements(
        self, x: Floats, fit: robfw.Fit, aims: robfw.Ints, rng: np.random.Generator
    ) -> dict[str, Placement]:
        odds = linear_predictor(fit.parameters, x[:, :-1])
        order = np.argsort(odds)
        # Of the cuts parallel to the fit, the one that leaves the fewest rows on the wrong side
        cut = np.append(0, np.cumsum(2 * x[order, -1] - 1)).argmin()
        right = order[x[order, -1] == (np.arange(len(x)) >= cut)]
        surest = np.argsort((1 - 2 * x[:, -1]) * odds)
        lines = self.outlying_directions(x, fit)

        def misclassified(count: int) -> Floats:
            return np.tile(np.median(x, axis=0) + _FAR ** rng.random() * rng.choice(lines), (count, 1))

        patterns = {
            "flipped": Placement(0.2, lambda count: flipped(x[np.resize(surest, count)])),
            "separation": Placement(0.15, lambda count: x[rng.choice(right, count)], tuple(right.tolist())),
        }
        return patterns | ({"misclassified": Placement(0.3, misclassified)} if lines else {})

    def outlying_directions(self, x: Floats, fit: robfw.Fit) -> list[Floats]:
        """Both ways along the line on which one misclassified row takes away all of the clean slopes."""
        if (line := _signal(x, fit.parameters)) is None:
            return []
        radii = np.ptp(x[:, :-1], axis=0)
        upward = np.append(line / np.abs(line / np.where(radii, radii, 1.0)).max(), -1.0)
        return [upward, -upward]

    def example_sample(self, columns: int) -> robfw.Sample:
        sample = super().example_sample(columns)
        carriers, slopes = sample.x[:, :-1], sample.parameters["slope"] / 2
        response = np.random.default_rng(1).logistic(carriers @ slopes) > 0
        return robfw.Sample(
            x=np.column_stack([carriers, response]), parameters={"intercept": 0.0, "slope": slopes}
        )

    def estimator_checks(
        self, fit: robfw.Fitter, plain: Callable[[], Floats]
    ) -> dict[str, Callable[[], object]]:
        """The general checks would move the response too, so these move only the carriers."""
        from robfw.testing import GROSS, SHIFT, Remark, require

        def follows(shift: float = 0.0, factor: float = 1.0, *, swap: bool = False) -> bool:
            x = plain()
            changed = np.column_stack([x[:, :-1] * factor + shift, x[:, -1] != swap])
            before, after = fit(x).parameters, fit(changed).parameters
            undone = after["slope"] * factor * (1 - 2 * swap)
            is_held = shift and "intercept" not in before  # a fit through the origin cannot follow
            return bool(is_held or np.allclose(undone, before["slope"], rtol=0, atol=_EQUIVARIANT))

        def rescaled() -> None:
            if not follows(factor=2.0**-30):
                raise Remark("the fit changed, which is right only if a setting is in the data's units")

        def with_outliers(count: int) -> None:
            fit(np.vstack([plain(), np.tile([*[GROSS] * (plain().shape[1] - 1), 0], (count, 1))]))

        return {
            "shifted by 1e9": lambda: require(follows(SHIFT), "the slopes changed. Centre the carriers."),
            "scaled by 1e-9": rescaled,
            "0 and 1 swapped": lambda: require(follows(swap=True), "the slopes did not just change sign"),
            "an outlier at 1e100": lambda: with_outliers(1),
            "repeated outliers at 1e100": lambda: with_outliers(7),
        }

    def example_factors(self) -> dict[str, dict[str, robfw.Plugin]]:
        data, flips = (
            robfw.data_source("logistic_model", n=60),
            robfw.contamination("flipped_labels", count=2),
        )
        return contaminated_factors(data, robfw.estimator("logistic"), flips)


def _signal(x: Floats, parameters: Parameters) -> Floats | None:
    """The carriers' covariance with their part in the log odds, if there is any.

    Carriers of 0 and 1 count only if there are no others, since no row can be far out in them.
    """
    carriers = x[:, :-1]
    is_bounded = np.isin(carriers, (0, 1)).all(axis=0)
    offsets = (carriers - carriers.mean(axis=0)) * (~is_bounded | is_bounded.all())
    signal = offsets @ parameters.get("slope", np.zeros(carriers.shape[1])) @ offsets / len(x)
    return signal if signal.any() else None


class _Explosion(Tilt):
    """A coefficient explodes, or would if the estimator went on iterating, as when rows are separated."""

    def __init__(
        self, problem: robfw.Problem, clean: robfw.Sample, clean_fit: robfw.Fit, **options: Any
    ) -> None:
        super().__init__(problem, clean, clean_fit, **options)
        if self._is_separated(clean.x, clean_fit.parameters):
            raise robfw.NotApplicable("the clean responses are separated, so the fit has broken down already")

    def _growths(self, sample: robfw.Sample, fit: robfw.Fit) -> dict[str, float]:
        separation = math.inf if self._is_separated(sample.x, fit.parameters) else 0.0
        return super()._growths(sample, fit) | {"the responses are separated": separation}

    def _is_separated(self, x: Floats, parameters: Parameters) -> bool:
        """Whether the rows that the fit is not certain of are too few to determine it."""
        if not np.size(parameters.get("slope", ())):
            return False
        (pivot, levers, _), carriers = self._extent, x[:, :-1]
        offsets = (carriers[np.abs(linear_predictor(parameters, carriers)) < _CERTAIN] - pivot)[:, levers > 0]
        design = np.column_stack([offsets / levers[levers > 0], np.ones(len(offsets))])
        design = design[:, : None if "intercept" in parameters else -1] / lengths(design)[:, None]
        return not lie_in_no_hyperplane(design, intercept=False)


class _Implosion(_Explosion):
    """That, or nothing is left of the clean slopes (Croux, Flandre and Haesbroeck 2002).

    Slopes that have turned round count too. In one carrier they have passed through 0 on the way, at a
    contamination that no search would hit exactly.
    """

    def __init__(
        self, problem: robfw.Problem, clean: robfw.Sample, clean_fit: robfw.Fit, **options: Any
    ) -> None:
        super().__init__(problem, clean, clean_fit, **options)
        self._signal = _signal(clean.x, self._reference)

    def _explosions(self, parameters: Parameters) -> dict[str, float]:
        if self._signal is None:
            return super()._explosions(parameters)
        left = float(parameters["slope"] @ self._signal / (self._reference["slope"] @ self._signal))
        growth = REACH * LEAST_SHARE / left if left > 0 else math.inf
        return super()._explosions(parameters) | {"the slopes imploded": growth}
