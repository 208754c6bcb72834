"""A bound on what deleting up to k more units can do to least squares. The manual has the proof.

With w and d the half sum and half difference of u and v, an overturned conclusion needs RSS(w) <= RSS(d) on
the rows that are left. So the deletion must lower RSS(w) by w'w - d'd more than it lowers RSS(d).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.deletion.linear import Fits
from robfw_builtin.deletion.question import critical_value

_MOST_SHRINKAGE = 0.99  # of the nuisance's Gram matrix; beyond it, rounding would be magnified
_LARGE_LEVEL = 1.5  # times k: a level with more rows is bounded more closely as a column than by itself
_MOST_LEVEL_COLUMNS = 32  # which keeps the basis narrow
_BLOCK = 1 << 17  # entries of a matrix of pairs that are held at a time
_MOST_GRAM_ENTRIES = 1 << 24  # for all groups together
_MOST_RATIO = 20  # keeps both factors of a split square moderate when the guess is poor
_OWN_SHARE = 0.5  # of a unit's first-order term, that stays out of its partners' totals


class Ceiling(NamedTuple):
    """No set of up to k of the free units overturns the conclusion unless its `totals` sum to `needed`."""

    totals: Floats
    needed: float
    is_out_of_reach: bool = False

    def rules_out(self, k: int) -> bool:
        return self.is_out_of_reach or top_sum(self.totals, k) < self.needed


def top_sum(values: Floats, k: int) -> float:
    return float(_top_sums(values, k))


def _top_sums(values: Floats, k: int) -> Floats:
    """The greatest sum of at most k entries along the last axis."""
    if 0 < k < values.shape[-1]:
        values = np.partition(values, -k, axis=-1)
    return np.asarray(np.maximum(values[..., max(values.shape[-1] - k, 0) :], 0).sum(axis=-1))


class Bound:
    """For a single fit, and the sorted units that are still `free` to be deleted."""

    def __init__(self, fit: Fits, free: Ints, k: int) -> None:
        self._fit, self._k, model = fit, k, fit.model
        is_free = np.zeros(model.question.unit_count, dtype=bool)
        is_free[free] = True
        rows = np.flatnonzero(is_free[model.units])
        self._rows = rows[np.argsort(model.units[rows], kind="stable")]
        self._starts = np.searchsorted(model.units[self._rows], free)
        self._most_rows = int(top_sum(np.diff(self._starts, append=len(rows)), k)) if model.has_groups else k

        levels = np.flatnonzero(np.bincount(model.levels[rows], model.loadings[rows]))
        if model.has_groups:  # a level within one group leaves with it, and changes no other row's fit
            self._columns, self._levels = levels[~model.is_nested[levels]], levels[:0]
        else:
            is_large = (model.level_sums(fit.kept[0])[levels] > _LARGE_LEVEL * k) | (len(levels) == 1)
            is_large &= is_large.sum() <= _MOST_LEVEL_COLUMNS
            self._columns, self._levels = levels[is_large], levels[~is_large]
        self._width: int = fit.basis.shape[1] + len(self._columns)

    def work(self, *, by_pairs: bool) -> float:
        """That of `ceiling`, in the units of `LinearModel.work`."""
        units, rows, p = len(self._starts), len(self._rows), self._width
        depth = p * p if self._fit.model.has_groups else p
        if self._fit.model.has_groups and units * depth > _MOST_GRAM_ENTRIES:
            return math.inf
        pairs = units**2 * (6 + depth / 8) * by_pairs
        return 300_000 + 15 * rows * (depth + 10) + 250_000 * len(self._levels) + pairs

    def ceiling(self, *, by_pairs: bool) -> Ceiling:
        """Without `by_pairs` it takes linear time, and counts on no cancellation between units.

        In the manual, `shrinkage` is lambda, `inflation` kappa, `first_order` g and `pull` capital pi.
        """
        fit, k, rows, model = self._fit, self._k, self._rows, self._fit.model
        dummies = (model.levels[rows, None] == self._columns) * model.loadings[rows, None]
        q = np.hstack([fit.basis[0].T[rows], dummies / np.sqrt(fit.masses[0, self._columns])])
        u, v = self._balanced()
        w, d = (u + v) / 2, (u - v) / 2
        if model.question.side > 0:
            correlation = _least_correlation(max(fit.freedom[0] - self._most_rows, 1))
            w, d = w * math.sqrt(1 - correlation), d * math.sqrt(1 + correlation)
        levels = [_Level.of(fit, level, rows, w, k) for level in self._levels]
        pull = _knapsack([level.pull for level in levels], k)
        shrinkages, shrinkage = self._shrinkage(q, by_pairs)
        if not (shrinkage := shrinkage + pull + fit.rounding[0]) < _MOST_SHRINKAGE:
            return Ceiling(shrinkages, -math.inf)  # they tell which unit to branch on

        inflation, needed = 1 / (1 - shrinkage), float(w @ w - d @ d)
        needed -= fit.rounding[0] * inflation**2 * (w @ w + d @ d)
        if model.question.side < 0 and model.is_classical and not levels:
            left = [
                max(each @ each - inflation * top_sum(self._sums(each[rows] ** 2), k), 0) for each in (u, v)
            ]
            needed += _least_correlation(fit.freedom[0]) * math.sqrt(math.prod(left))
        first_order = self._sums(w[rows] ** 2 - d[rows] ** 2)
        b_w, b_d = self._sums(w[rows, None] * q), self._sums(d[rows, None] * q)

        level_weight, drop = 1.0, _knapsack([level.drop for level in levels], k)
        if pull:  # the manual's epsilon may be any ratio, and is best at that of the two vectors' lengths
            length = 2 * np.linalg.norm(b_w[np.argsort(first_order)[-k:]].sum(axis=0))
            ratio = np.clip(math.sqrt(pull * drop) / (length or 1.0), 1 / _MOST_RATIO, _MOST_RATIO)
            level_weight, inflation = 1 + inflation * (1 + 1 / ratio) * pull, inflation * (1 + ratio)
        if by_pairs:
            totals, blank = _pair_totals(first_order, b_w * math.sqrt(inflation), b_d, k)
            totals, needed = totals - blank, needed - k * blank
        else:
            lengths = np.sqrt(np.vecdot(b_w, b_w))
            totals = first_order + inflation * top_sum(lengths, k) * lengths
        if not levels:
            return Ceiling(totals, needed)
        is_apart = np.isin(model.levels[rows], self._levels)
        joint = [_running_top(totals[~is_apart], k)]
        joint += [_running_top(totals[each.members], k) + level_weight * each.drop for each in levels]
        return Ceiling(totals, needed - level_weight * drop, _knapsack(joint, k) < needed)

    def _sums(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self._starts) if self._fit.model.has_groups else values

    def _balanced(self) -> tuple[Floats, Floats]:
        """u and v in units that make the bound close. Any would do for its truth."""
        fit = self._fit
        u, v = fit.kept[0] * fit.u[0] / np.sqrt(fit.uu), fit.kept[0] * fit.v[0] / np.sqrt(fit.vv)
        top = self._rows[np.argsort(u[self._rows] * v[self._rows])[-self._most_rows :]]
        squares = np.array([u[top] @ u[top], v[top] @ v[top]])
        length_u, length_v = np.sqrt((1 - squares if fit.model.question.side > 0 else squares).clip(min=1e-6))
        return u / length_u, v / length_v

    def _shrinkage(self, q: Floats, by_pairs: bool) -> tuple[Floats, float]:
        """Each unit's part in the norm of the deleted rows' Gram matrix, and a bound on that norm."""
        has_groups = self._fit.model.has_groups
        if has_groups:
            q = np.array([(block.T @ block).ravel() for block in np.split(q, self._starts[1:])])
            norms = np.linalg.eigvalsh(q.reshape(len(q), self._width, self._width)).max(axis=1, initial=0.0)
        else:
            norms = np.vecdot(q, q)
        plain = top_sum(norms, self._k)
        if not by_pairs:
            return norms, plain
        totals = _row_totals(lambda block: (q[block] @ q.T) ** (1 if has_groups else 2), len(q), self._k)
        return totals, min(plain, math.sqrt(top_sum(totals, self._k)))


class _Level(NamedTuple):
    """An absorbed level. Its arrays have a bound for each count of its deleted rows, from 0."""

    members: Ints  # among the free rows
    drop: Floats  # what the shift of its mean takes from RSS(w)
    pull: Floats  # and from the trace of the Gram matrix of the basis

    @classmethod
    def of(cls, fit: Fits, level: int, rows: Ints, w: Floats, k: int) -> "_Level":
        model = fit.model
        members = np.flatnonzero(model.levels[rows] == level)
        is_kept = (model.levels == level) & (fit.kept[0] > 0)
        free, loadings = rows[members], model.loadings[rows[members]]
        whole = fit.basis[0][:, is_kept]
        is_kept[free] = False
        masses = np.cumsum([np.sum(model.loadings[is_kept] ** 2), *np.sort(loadings**2)])[::-1][: k + 1]
        inverse = 1 / np.where(masses > 0, masses, np.inf)  # a level that is gone has no mean to shift
        extreme = np.maximum(_running_top(loadings * w[free], k), _running_top(-loadings * w[free], k))
        q = fit.basis[0][:, free] * loadings
        totals = np.sort(np.cumsum(np.sort(-q.T @ q)[:, :k], axis=1), axis=0)
        squares = np.append(0.0, -np.diagonal(np.cumsum(totals, axis=0)))
        cap = np.linalg.norm(whole @ whole.T) * (1 - masses / fit.masses[0, level])
        return cls(members, extreme**2 * inverse, np.minimum(squares * inverse, cap).clip(min=0))


def _least_correlation(freedom: float) -> float:
    """The partial correlation at which the classical t test is just significant."""
    critical = float(critical_value(freedom))
    return critical / math.sqrt(freedom + critical**2)


def _running_top(values: Floats, k: int) -> Floats:
    """The greatest sums of 0, 1, ..., k of the values, as far as there are that many."""
    return np.append(0.0, np.cumsum(np.sort(values)[::-1][:k]))


def _knapsack(tables: list[Floats], k: int) -> float:
    """The greatest sum of an entry from each table, whose indices sum to at most k."""
    return float(best_sums(tables, k)[-1].max())


def best_sums(tables: list[Floats], k: int) -> list[Floats]:
    """For none of the tables, the first one, the first two and so on: that sum for each total up to k."""
    stages = [np.append(0.0, np.full(k, -np.inf))]
    for table in tables:
        best = stages[-1] + table[0]
        for count in range(1, min(len(table), k + 1)):
            np.maximum(best[count:], stages[-1][:-count] + table[count], out=best[count:])
        stages.append(best)
    return stages


def _row_totals(entries: Callable[[slice], Floats], size: int, k: int) -> Floats:
    """Each row's diagonal entry and up to k - 1 others, of a square matrix that is made block by block."""
    totals, height = np.empty(size), max(1, _BLOCK // size)
    for start in range(0, size, height):
        block = entries(slice(start, start + height))
        diagonal = block.reshape(-1)[start :: size + 1]
        totals[start : start + height], diagonal[:] = diagonal, 0.0
        totals[start : start + height] += _top_sums(block, k - 1)
    return totals


def _pair_totals(first_order: Floats, b_w: Floats, b_d: Floats, k: int) -> tuple[Floats, float]:
    """Totals for the sum of `first_order` + |sum of b_w|^2 - |sum of b_d|^2, and that of a blank unit.

    A share of each first-order term is spread over the partners, so that one who adds little of it is not
    picked for its second-order term alone. Blanks fill a smaller set up to k.
    """
    spread = (1 - _OWN_SHARE) * first_order / k
    left, right = np.column_stack([b_w, -b_d, np.ones(len(b_w))]), np.column_stack([b_w, b_d, spread])
    totals = _OWN_SHARE * first_order + _row_totals(lambda block: left[block] @ right.T, len(left), k)
    return totals, top_sum(spread, k - 1)
