"""From a user's rows to the kernels' problem, and from its maximum back to a Fit."""

import functools
import math

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.estimators.compiled import compiling
from robfw_builtin.estimators.families import Family
from robfw_builtin.estimators.likelihood.climb import Maximum
from robfw_builtin.estimators.likelihood.model import (
    CENTER,
    EIGENVALUES,
    HUBER,
    NORMAL,
    SCATTER,
    STUDENT_T,
    WEIGHT,
    Problem,
)
from robfw_builtin.estimators.likelihood.pilot import separate_groups
from robfw_builtin.estimators.likelihood.search import Search
from robfw_builtin.estimators.likelihood.spread import measure_spread, row_order

MAX_CONDITION = 1e12
_CODES = {"normal": NORMAL, "t": STUDENT_T, "huber": HUBER}
_MAX_EXPONENT = 480  # squares of scaled values, and their sums, stay finite
_MAX_SPAN = 1e250  # of the data's size over the floor


class Frame:
    """The rows, sorted and scaled so that every column has one floor and no square leaves float64.

    `floors` bound the scales, or with a `ratio` only say roughly how small a scale may turn out.
    """

    def __init__(
        self,
        x: Floats,
        family: Family,
        floors: Floats,
        *,
        log_noise: float = -math.inf,
        ratio: float = math.inf,
        condition: float = MAX_CONDITION,
        kept: int = 0,
    ) -> None:
        self._x, self.order = x, row_order(x)
        with np.errstate(over="ignore"):
            span = (np.abs(x).max(axis=0) / floors).max()
        if not span < _MAX_SPAN:
            raise robfw.InputError(
                f"the data are more than {_MAX_SPAN:g} times as large as the floor on scales"
            )
        # A power of two if the floors are equal, which then changes no digit.
        exponent = math.frexp(floors.max())[1] + max(0, math.frexp(span)[1] - _MAX_EXPONENT)
        self._units = np.ldexp(floors / floors.max(), exponent)
        self._log_volume = float(np.log(self._units).sum())
        floor = math.ldexp(floors.max(), -exponent) ** 2
        self.problem = Problem(
            np.ascontiguousarray((x[self.order] / self._units).T),
            _CODES[family.name],
            float(family.shape),
            family.log_peak,
            log_noise + self._log_volume,
            floor if ratio == math.inf else max(floor * 1e-20 / ratio, 1e-300),
            float(ratio),
            float(condition),
            kept,
        )

    def log_likelihood(self, maximum: Maximum) -> float:
        return maximum.value - (self.problem.kept or len(self.order)) * self._log_volume

    def start_from(self, fit: robfw.Fit) -> Floats:
        """A fit's parameters as a start."""
        assert fit.centers is not None and fit.scatters is not None and fit.weights is not None
        k, p = fit.centers.shape
        start = np.zeros((k + 1, 2 * p + 3, p))
        noise = max(1 - fit.weights.sum(), 1e-3) if self.problem.log_noise > -math.inf else 0.0
        start[:, WEIGHT, 0] = np.append(fit.weights, noise) / (fit.weights.sum() + noise)
        start[:k, CENTER] = fit.centers / self._units
        start[:k, SCATTER : SCATTER + p] = fit.scatters / self._units / self._units[:, None]
        return start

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
        if problem.ratio == math.inf:
            constrained = least <= problem.floor * (1 + 1e-9)
        else:
            constrained = (greatest.max() >= least * problem.ratio * (1 - 1e-9)) & (len(used) * p > 1)
        capped = (greatest >= least * problem.condition * (1 - 1e-9)).any()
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


def condition_limit(typical: Floats) -> float:
    """The cap on a scatter's condition number, widened where the columns' units alone would come near it."""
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
