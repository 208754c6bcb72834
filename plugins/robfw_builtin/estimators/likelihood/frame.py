"""From a user's rows to the kernels' problem, and from its maximum back to a Fit."""

import math
from functools import partial

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.estimators.covariances import Covariance, is_tied
from robfw_builtin.estimators.families import Family
from robfw_builtin.estimators.likelihood import tails
from robfw_builtin.estimators.likelihood.climb import Maximum
from robfw_builtin.estimators.likelihood.model import (
    CENTER,
    CONTAMINATED,
    DIAGONAL,
    EIGENVALUES,
    FREE_T,
    FULL,
    HUBER,
    INFLATION,
    MAX_CONDITION,
    NORMAL,
    SCATTER,
    SPHERICAL,
    STUDENT_T,
    TAIL,
    WEIGHT,
    Problem,
)
from robfw_builtin.estimators.likelihood.spread import Spread
from robfw_builtin.numerics.threads import HUGE_ROWS, by_parts, in_parallel

_CODES = {"normal": NORMAL, "t": STUDENT_T, "huber": HUBER, "contaminated": CONTAMINATED}
_FORMS = {"diagonal": DIAGONAL, "tied_diagonal": DIAGONAL, "spherical": SPHERICAL}
_MAX_EXPONENT = 480  # squares of scaled values, and their sums, stay finite
_MAX_SPAN = 1e250  # of the data's size over the floor


class Frame:
    """The rows of an `Arrangement`, scaled so that every column has one floor and no square leaves float64.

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
        level, background = (
            (0.0, log_noise) if isinstance(log_noise, np.ndarray) else (log_noise, np.empty(0))
        )
        self.problem = Problem(
            _scaled_columns(x, self._units),
            FREE_T if family.name == "t" and not family.shape else _CODES[family.name],
            float(family.shape),
            family.log_peak,
            level + self.log_volume,
            floor if ratio == math.inf else max(floor * 1e-20 / ratio, 1e-300),
            float(ratio),
            float(condition),
            kept,
            floor * ceiling * ceiling,
            by_determinant,
            _FORMS.get(covariance, FULL),
            is_tied(covariance),
            float(max_noise),
            float(least_rows),
            background,
        )

    def log_likelihood(self, maximum: Maximum) -> float:
        return maximum.value - (self.problem.kept or self.rows) * self.log_volume

    def start_from(self, fit: robfw.Fit) -> Floats:
        """A fit's parameters as a start."""
        assert fit.centers is not None and fit.scatters is not None and fit.weights is not None
        k, p = fit.centers.shape
        start = np.zeros((k + 1, SCATTER + 2 * p, p))
        noise = max(1 - fit.weights.sum(), 1e-3) if self.problem.log_noise > -math.inf else 0.0
        start[:, WEIGHT, 0] = np.append(fit.weights, noise) / (fit.weights.sum() + noise)
        start[:k, CENTER] = fit.centers / self._units
        start[:k, SCATTER : SCATTER + p] = fit.scatters / self._units / self._units[:, None]
        for name, (row, first) in self._tail_parameters().items():
            start[:k, row, 0] = [math.log(fit.extras.get(f"{name}[{j}]", first) / first) for j in range(k)]
        return start

    def _tail_parameters(self) -> dict[str, tuple[int, float]]:
        """Those that are estimated, each with its row in a block and its starting value."""
        if self.problem.family == CONTAMINATED:
            return {
                "bad_share": (TAIL, tails.FIRST_BAD_SHARE),
                "inflation": (INFLATION, tails.FIRST_INFLATION),
            }
        return {"df": (TAIL, tails.FIRST_DF)} if self.problem.family == FREE_T else {}

    def fit(self, maximum: Maximum, extras: dict[str, float]) -> robfw.Fit:
        """A classification's empty clusters are dropped."""
        problem, (p, n) = self.problem, self.problem.columns.shape
        used = np.flatnonzero(maximum.model[:-1, WEIGHT, 0] > (0 if problem.kept else -1))
        blocks, shares = maximum.model[used], maximum.memberships
        numbers = np.full(len(maximum.model), -1)
        numbers[used] = np.arange(len(used))
        own = self._x[shares.argmax(axis=1)[used]]  # a centre on a far row must not be rounded off it

        least, greatest = blocks[:, EIGENVALUES].min(axis=1), blocks[:, EIGENVALUES].max(axis=1)
        capped = (greatest >= least * problem.condition * (1 - 1e-9)).any()
        if problem.by_determinant:
            least = greatest = np.exp(np.log(blocks[:, EIGENVALUES]).mean(axis=1))
        if problem.ratio == math.inf:
            constrained = (least <= problem.floor * (1 + 1e-9)) | (greatest >= problem.ceiling * (1 - 1e-9))
        else:
            compared = len(used) * (1 if problem.by_determinant else p)
            constrained = (greatest.max() >= least * problem.ratio * (1 - 1e-9)) & (compared > 1)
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


def condition_limit(spread: Spread) -> float:
    """The cap on a scatter's condition number, widened where the columns' units alone would come near it."""
    typical = np.maximum(spread.typical / spread.floors, 1)
    return max(MAX_CONDITION, 1e6 * min(typical.max() / typical.min(), 1e100) ** 2)


def copies_of_rows(x: Floats) -> robfw.Ints:
    """How often each distinct one of these sorted rows occurs, the most frequent first."""
    if np.diff(x[:, 0]).all():
        return np.ones(len(x), np.int64)
    firsts = np.flatnonzero(np.append(True, (x[1:] != x[:-1]).any(axis=1)))
    return np.sort(np.diff(firsts, append=len(x)))[::-1]
