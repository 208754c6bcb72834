"""From a user's rows to the kernels' problem, and from its maximum back to a Fit."""

import math
from functools import partial

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.estimators.model_based.covariances import Covariance, is_tied
from robfw_builtin.estimators.model_based.em import model, tails
from robfw_builtin.estimators.model_based.em.model import CENTER, EIGENVALUES, SCATTER, WEIGHT, Problem
from robfw_builtin.estimators.model_based.em.squarem import Maximum
from robfw_builtin.estimators.model_based.families import Family
from robfw_builtin.estimators.model_based.limits import MAX_CONDITION, TINY
from robfw_builtin.numerics.threads import HUGE_ROWS, by_parts, in_parallel

_CODES = {
    "normal": model.NORMAL,
    "t": model.STUDENT_T,
    "huber": model.HUBER,
    "contaminated": model.CONTAMINATED,
}
_FORMS = {"diagonal": model.DIAGONAL, "tied_diagonal": model.DIAGONAL, "spherical": model.SPHERICAL}
_MAX_EXPONENT = 480  # squares of scaled values, and their sums, stay finite
_MAX_SPAN = 1e250  # of the data's size over the floor
_SAFETY_FLOOR = 1e-20  # under a ratio, of the squares of `floors`: it only keeps logarithms finite
_LEAST_START_NOISE = 1e-3  # EM cannot leave a weight of 0
_AT_BOUND = 1 - 1e-9  # an eigenvalue meets its bound only to rounding


class Frame:
    """The rows of a `StandardForm`, scaled so that every column has one floor and no square leaves float64.

    `floors` bound the scales, or with a `ratio` only say roughly how small a scale may turn out. `ceiling`
    is the greatest scale, as a multiple of the floor. `log_noise` is one log density, or one for each row.
    """

    def __init__(
        self,
        x: Floats,
        family: Family,
        floors: Floats,
        *,
        covariance: Covariance = "full",
        log_noise: float | Floats = -math.inf,
        max_noise: float = 1.0,
        ceiling: float = math.inf,
        ratio: float = math.inf,
        by_determinant: bool = False,
        condition: float = MAX_CONDITION,
        kept: int = 0,
        least_rows: float = 0.0,
    ) -> None:
        self._x, self.rows = x, len(x)
        if covariance == "spherical":
            floors = np.full(len(floors), floors.max())
        with np.errstate(over="ignore"):
            span = (np.maximum(x.max(axis=0), -x.min(axis=0)) / floors).max()
        if not span < _MAX_SPAN:
            raise robfw.InputError(
                f"the data are more than {_MAX_SPAN:g} times as large as the floor on scales"
            )
        # A power of two if the floors are equal, which then changes no digit.
        exponent = math.frexp(floors.max())[1] + max(0, math.frexp(span)[1] - _MAX_EXPONENT)
        self._units = np.ldexp(floors / floors.max(), exponent)
        self.log_volume = float(np.log(self._units).sum())
        floor = math.ldexp(floors.max(), -exponent) ** 2
        is_varying = isinstance(log_noise, np.ndarray)
        self.problem = Problem(
            _scaled_columns(x, self._units),
            model.FREE_T if family.name == "t" and not family.shape else _CODES[family.name],
            float(family.shape),
            family.log_peak,
            floor if ratio == math.inf else max(floor * _SAFETY_FLOOR / ratio, TINY),
            log_noise=(0.0 if is_varying else float(log_noise)) + self.log_volume,
            ratio=float(ratio),
            condition=float(condition),
            kept=kept,
            ceiling=floor * ceiling * ceiling,
            by_determinant=by_determinant,
            form=_FORMS.get(covariance, model.FULL),
            tied=is_tied(covariance),
            max_noise=float(max_noise),
            least_rows=float(least_rows),
            background=np.asarray(log_noise) if is_varying else np.empty(0),
        )

    def log_likelihood(self, maximum: Maximum) -> float:
        return maximum.value - (self.problem.kept or self.rows) * self.log_volume

    def start_from(self, fit: robfw.Fit) -> Floats:
        """A fit's parameters as a start."""
        assert fit.centers is not None and fit.scatters is not None and fit.weights is not None
        k, p = fit.centers.shape
        start = np.zeros((k + 1, SCATTER + 2 * p, p))
        noise = max(1 - fit.weights.sum(), _LEAST_START_NOISE) if self.problem.log_noise > -math.inf else 0.0
        start[:, WEIGHT, 0] = np.append(fit.weights, noise) / (fit.weights.sum() + noise)
        start[:k, CENTER] = fit.centers / self._units
        start[:k, SCATTER : SCATTER + p] = fit.scatters / self._units / self._units[:, None]
        for name, (row, first) in self._tail_parameters().items():
            start[:k, row, 0] = [math.log(fit.extras.get(f"{name}[{j}]", first) / first) for j in range(k)]
        return start

    def _tail_parameters(self) -> dict[str, tuple[int, float]]:
        """Those that are estimated, each with its row in a block and its starting value."""
        if self.problem.family == model.CONTAMINATED:
            return {
                "bad_share": (model.TAIL, tails.FIRST_BAD_SHARE),
                "inflation": (model.INFLATION, tails.FIRST_INFLATION),
            }
        return {"df": (model.TAIL, tails.FIRST_DF)} if self.problem.family == model.FREE_T else {}

    def fit(self, maximum: Maximum, extras: dict[str, float]) -> robfw.Fit:
        """A classification's empty clusters are dropped."""
        problem, (p, n) = self.problem, self.problem.columns.shape
        (used,) = (maximum.model[:-1, WEIGHT, 0] > (0 if problem.kept else -1)).nonzero()
        blocks, shares = maximum.model[used], maximum.memberships
        numbers = np.full(len(maximum.model), -1)
        numbers[used] = np.arange(len(used))
        own = self._x[shares.argmax(axis=1)[used]]  # a centre on a far row must not be rounded off it

        least, greatest = blocks[:, EIGENVALUES].min(axis=1), blocks[:, EIGENVALUES].max(axis=1)
        capped = (greatest >= least * problem.condition * _AT_BOUND).any()
        if problem.by_determinant:
            least = greatest = np.exp(np.log(blocks[:, EIGENVALUES]).mean(axis=1))
        if problem.ratio == math.inf:
            constrained = (least <= problem.floor / _AT_BOUND) | (greatest >= problem.ceiling * _AT_BOUND)
        else:
            compared = len(used) * (1 if problem.by_determinant else p)
            constrained = (greatest.max() >= least * problem.ratio * _AT_BOUND) & (compared > 1)
        extras = extras | {
            f"{name}[{j}]": first * math.exp(block[row, 0])
            for name, (row, first) in self._tail_parameters().items()
            for j, block in enumerate(blocks)
        }
        return robfw.Fit(
            labels=numbers[maximum.labels()],
            centers=np.where(blocks[:, CENTER] == own / self._units, own, blocks[:, CENTER] * self._units),
            scatters=blocks[:, SCATTER : SCATTER + p] * self._units * self._units[:, None],
            weights=blocks[:, WEIGHT, 0] * ((problem.kept or n) / n),
            memberships=by_parts(lambda rows: shares[used, rows].T, n),
            objective=self.log_likelihood(maximum),
            converged=maximum.converged,
            extras={"constrained": int(constrained.sum()), "condition_capped": bool(capped), **extras},
        )


def _scaled_columns(x: Floats, units: Floats) -> Floats:
    columns = np.empty(x.shape[::-1])
    if len(x) < HUGE_ROWS:
        return np.divide(x.T, units[:, None], out=columns)
    in_parallel(partial(np.divide, *each) for each in zip(x.T, units, columns, strict=True))
    return columns
