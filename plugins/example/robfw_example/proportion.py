"""A problem of one's own, with data and two estimators for it: the slope of a line through the origin."""

import numpy as np
from pydantic import Field

import robfw
from robfw import Floats, Parameters
from robfw_builtin.distributions import Elliptical


class WrongSign(robfw.Criterion):
    """The line falls where the clean one rose, or the reverse."""

    def cause(self, sample: robfw.Sample, fit: robfw.Fit) -> str | None:
        before, after = self.clean_fit.parameters["slope"], fit.parameters["slope"]
        return "the slope changed its sign" if np.sign(before) != np.sign(after) else None


class Proportion(robfw.Problem):
    """Rows are (x, y), and y is about `slope` times x."""

    name = "proportion"

    def of_interest(self, parameters: Parameters) -> list[str]:
        return ["slope"]

    def discrepancy(self, parameters: Parameters, reference: Parameters) -> float:
        return float(abs(parameters["slope"] - reference["slope"]))

    def example_sample(self, columns: int) -> robfw.Sample:
        return Line(n=60).draw(np.random.default_rng(0))

    # The rest is optional.

    def criteria(self) -> dict[str, type[robfw.Criterion]]:
        return {"sign": WrongSign}

    def placements(
        self, x: Floats, fit: robfw.Fit, aims: robfw.Ints, rng: np.random.Generator
    ) -> dict[str, robfw.Placement]:
        def steep(count: int) -> Floats:
            return np.outer(rng.choice(x[:, 0], count), [1.0, rng.choice([-1e100, 1e100])])

        return {"steep": robfw.Placement(weight=0.5, draw=steep)}


class Line(robfw.DataSource):
    """x is standard Normal, and y is `slope` times x plus a standard Normal error."""

    name = "line"

    n: int = Field(default=101, ge=1, description="rows")
    slope: float = Field(default=2.0, ge=-1e6, le=1e6, description="the true one")

    def draw(self, rng: np.random.Generator) -> robfw.Sample:
        x, errors = rng.standard_normal((2, self.n))
        return robfw.Sample(x=np.column_stack([x, self.slope * x + errors]), parameters={"slope": self.slope})

    def population(self) -> robfw.Population:
        covariance = np.array([[1, self.slope], [self.slope, self.slope**2 + 1]])
        return robfw.Population([Elliptical(np.zeros(2), covariance)])


class LeastSquaresSlope(robfw.Estimator):
    """The slope with the least sum of squared residuals."""

    name = "least_squares_slope"
    problem = "proportion"

    def fit(self, x: Floats, rng: np.random.Generator) -> robfw.Fit:
        carrier, response = _informative(x)
        return robfw.Fit(parameters={"slope": carrier @ response / (carrier @ carrier)})

    def estimating_function(self, columns: int) -> robfw.EstimatingFunction:
        return _NormalEquation()


class MedianSlope(robfw.Estimator):
    """The median of y / x."""

    name = "median_slope"
    problem = "proportion"

    def fit(self, x: Floats, rng: np.random.Generator) -> robfw.Fit:
        carrier, response = _informative(x)
        return robfw.Fit(parameters={"slope": np.median(response / carrier)})

    def estimating_function(self, columns: int) -> robfw.EstimatingFunction:
        return _SignEquation()


class _NormalEquation(robfw.EstimatingFunction):
    names = ("slope",)

    def psi(self, x: Floats, theta: Floats) -> Floats:
        return x[:, :1] * (x[:, 1:] - theta * x[:, :1])


class _SignEquation(robfw.EstimatingFunction):
    names = ("slope",)

    def psi(self, x: Floats, theta: Floats) -> Floats:
        return np.asarray(np.sign(x[:, :1]) * np.sign(x[:, 1:] - theta * x[:, :1]))


def _informative(x: Floats) -> Floats:
    """The two columns, without the rows at x = 0, which say nothing of the slope."""
    if x.shape[1] != 2 or not x[:, 0].any():
        raise ValueError("it needs two columns, x and y, and an x other than 0")
    return np.asarray(x[x[:, 0] != 0].T)
