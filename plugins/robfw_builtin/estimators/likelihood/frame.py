"""From a user's rows to the kernels' problem, and from its maximum back to a Fit."""

import functools
import math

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
from robfw_builtin.estimators.likelihood.search import Search
from robfw_builtin.estimators.likelihood.separation import separate_groups
from robfw_builtin.estimators.likelihood.spread import Spread, measure_spread
from robfw_builtin.numerics.compiled import compiling
from robfw_builtin.numerics.ordering import row_order

_CODES = {"normal": NORMAL, "t": STUDENT_T, "huber": HUBER, "contaminated": CONTAMINATED}
_FORMS = {"diagonal": DIAGONAL, "tied_diagonal": DIAGONAL, "spherical": SPHERICAL}
_MAX_EXPONENT = 480  # squares of scaled values, and their sums, stay finite
_MAX_SPAN = 1e250  # of the data's size over the floor


class Frame:
    """The rows, sorted and scaled so that every column has one floor and no square leaves float64.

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
        self._x, self.order = x, row_order(x)
        if covariance == "spherical":
            floors = np.full(len(floors), floors.max())
        with np.errstate(over="ignore"):
            span = (np.abs(x).max(axis=0) / floors).max()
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
            (0.0, log_noise[self.order]) if isinstance(log_noise, np.ndarray) else (log_noise, np.empty(0))
        )
        self.problem = Problem(
            np.ascontiguousarray((x[self.order] / self._units).T),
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
        return maximum.value - (self.problem.kept or len(self.order)) * self.log_volume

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
        """Components are in the order of their centres. A classification's empty clusters are dropped."""
        problem, (p, n) = self.problem, self.problem.columns.shape
        blocks = maximum.model[:-1]
        used = np.lexsort(blocks[:, CENTER].T[::-1])
        if problem.kept:
            used = used[blocks[used, WEIGHT, 0] > 0]
        blocks = blocks[used]
        memberships = np.empty((n, len(used) + 1))
        memberships[self.order] = maximum.memberships[np.append(used, -1)].T
        labels = memberships.argmax(axis=1)
        own = self._x[memberships.argmax(axis=0)[:-1]]  # a centre on a far row must not be rounded off it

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
            labels=np.where(labels == len(used), -1, labels),
            centers=np.where(blocks[:, CENTER] == own / self._units, own, blocks[:, CENTER] * self._units),
            scatters=blocks[:, SCATTER : SCATTER + p] * self._units * self._units[:, None],
            weights=blocks[:, WEIGHT, 0] * ((problem.kept or n) / n),
            memberships=memberships[:, :-1],
            objective=self.log_likelihood(maximum),
            converged=maximum.converged,
            extras={"constrained": int(constrained.sum()), "condition_capped": bool(capped), **extras},
        )


def condition_limit(spread: Spread) -> float:
    """The cap on a scatter's condition number, widened where the columns' units alone would come near it."""
    typical = np.maximum(spread.typical / spread.floors, 1)
    return max(MAX_CONDITION, 1e6 * min(typical.max() / typical.min(), 1e100) ** 2)


def copies_of_rows(x: Floats) -> robfw.Ints:
    """How often each distinct row occurs, the most frequent first."""
    if np.diff(np.sort(x[:, 0])).all():
        return np.ones(len(x), np.int64)
    ordered = x[row_order(x)]
    firsts = np.flatnonzero(np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1)))
    return np.sort(np.diff(firsts, append=len(x)))[::-1]


@functools.cache
def compile_kernels(trimming: bool) -> None:
    """A search that is wide enough to call every kernel."""
    x = np.arange(12.0)[:, None] ** 2
    with compiling("tclust" if trimming else "mixtures", separate_groups):
        frame = Frame(x, Family("normal", 0.0, 1), measure_spread(x).floors, kept=10 * trimming)
        Search(frame.problem, 0.1, np.random.default_rng(0)).for_k(3)
