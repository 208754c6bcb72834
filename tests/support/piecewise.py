"""A stranger's estimators whose psi jumps. Their fits are rough, since theory needs only a start."""

import numpy as np
from scipy import stats

import robfw


class ColumnQuantiles(robfw.Estimator):
    name = "column_quantiles"
    problem = "location"
    level: float = 0.5

    def fit(self, x, rng):
        return robfw.Fit(centers=np.quantile(x, [self.level], axis=0))

    def estimating_function(self, columns):
        level = self.level

        class Equations(robfw.PiecewiseFunction):
            names = tuple(f"center[0,{d}]" for d in range(columns))

            def boundaries(self, x, theta):
                return x - theta

            def piece(self, x, theta, above):
                return above - (1 - level)

        return Equations()


class SkippedMean(robfw.Estimator):
    """The mean of the rows within a fixed distance of it."""

    name = "skipped_mean"
    problem = "location"
    radius: float

    def fit(self, x, rng):
        center = np.median(x, axis=0)
        for _ in range(10):
            center = x[np.linalg.norm(x - center, axis=1) <= self.radius].mean(axis=0)
        return robfw.Fit(centers=center[None])

    def estimating_function(self, columns):
        radius = self.radius

        class Equations(robfw.PiecewiseFunction):
            names = tuple(f"center[0,{d}]" for d in range(columns))

            def boundaries(self, x, theta):
                return np.square(x - theta).sum(axis=1, keepdims=True) - radius**2

            def piece(self, x, theta, above):
                return (x - theta) * ~above

        return Equations()


class SkippedSlopes(robfw.Estimator):
    """Least squares through the origin, of the rows whose residuals are within half a Normal's."""

    name = "skipped_slopes"
    problem = "regression"

    def fit(self, x, rng):
        return robfw.Fit(parameters={"slope": np.linalg.lstsq(x[:, :-1], x[:, -1])[0]})

    def estimating_function(self, columns):
        class Equations(robfw.PiecewiseFunction):
            names = tuple(f"slope[{d}]" for d in range(columns - 1))

            def boundaries(self, x, theta):
                return (x @ np.append(-theta, 1))[:, None] - stats.norm.ppf([0.25, 0.75])

            def piece(self, x, theta, above):
                return x[:, :-1] * (x @ np.append(-theta, 1) * (above[:, 0] & ~above[:, 1]))[:, None]

        return Equations()
