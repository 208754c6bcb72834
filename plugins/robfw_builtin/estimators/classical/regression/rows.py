"""A regression's rows and residuals, times the roots of any precision weights."""

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.estimators.classical.sandwich import in_scales

_PROBES = 256  # rows, of which the median is near enough to the middle
_ROUNDING = 16 * np.finfo(np.float64).eps  # what a residual may be off by, as a share of its response
_EXACT = 1e-10  # the same for a row of an exact fit, whose coefficients are rounded too


def typical_row(x: Floats) -> Floats:
    """An entry from the middle of each column, so that a tie less it is exactly 0."""
    probes = x[:: len(x) // _PROBES + 1].T.copy()
    probes.sort()
    return probes[:, probes.shape[1] // 2]


def scaled_rows(x: Floats, origin: Floats, intercept: bool, weights: Floats | None) -> Floats:
    """The columns less their origin, after one of ones if there is an intercept."""
    rows = np.empty((len(x), x.shape[1] + intercept), order="F")
    rows[:, : int(intercept)] = 1.0
    np.subtract(x, origin, out=rows[:, int(intercept) :])
    if weights is not None:
        rows *= np.sqrt(weights)[:, None]
    return rows


class Residuals:
    """Of a fit of x, in its scales unless the scale is 0. Rows of weight 0 are left out."""

    def __init__(self, x: Floats, fit: robfw.Fit, weights: Floats | None) -> None:
        self.counted = slice(None) if weights is None or weights.all() else weights > 0
        if weights is not None:
            x, weights = x[self.counted], weights[self.counted]
        parameters = fit.parameters
        self.x, self.fit, self.weights, self.scale = x, fit, weights, float(parameters["scale"])
        self.intercept = "intercept" in parameters
        self.names = ["intercept"] * self.intercept + [f"slope[{d}]" for d in range(x.shape[1] - 1)]
        self.crowding = len(self.names) / max(len(x) - len(self.names), 1)
        self.of_fit = self._from(float(parameters.get("intercept", 0.0)), parameters["slope"])

    def of_first_stage(self) -> Floats:
        """From the fit's `raw_` coefficients, or from its own if it has one stage."""
        if "raw_scale" not in self.fit.extras:
            return self.of_fit
        raw = [0.0] * (not self.intercept) + [self.fit.extras[f"raw_{name}"] for name in self.names]
        return self._from(raw[0], np.array(raw[1:]))

    def on_hyperplane(self) -> Floats:
        """The robustness weights of an exact fit."""
        if self.fit.labels is not None:
            return np.asarray(self.fit.labels[self.counted] + 1.0)
        sizes = np.abs(self.x[:, -1]) + np.abs(self.x[:, :-1]) @ np.abs(self.fit.parameters["slope"])
        sizes = (sizes + np.median(sizes)) * (1.0 if self.weights is None else np.sqrt(self.weights))
        return np.asarray(np.abs(self.of_fit) <= _EXACT * sizes, dtype=np.float64)

    def _from(self, intercept: float, slopes: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            residuals = self.x[:, -1] - intercept - self.x[:, :-1] @ slopes
            residuals[np.abs(residuals) <= _ROUNDING * (np.abs(self.x[:, -1]) + abs(intercept))] = 0.0
            if self.weights is not None:
                residuals *= np.sqrt(self.weights)
        return in_scales(residuals, self.scale or 1.0)
