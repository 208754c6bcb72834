"""Least squares on many subsets of the rows at once, as far as one coefficient needs it.

By Frisch, Waugh and Lovell it is u'v / u'u, where u and v are the residuals of the term and the response
on the other columns, the nuisance. The largest factor is absorbed by centring within its levels.
"""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from robfw import Floats, Ints
from robfw_builtin.deletion.question import Flags, Question, critical_value

# A pivot is the share of a column's length that the earlier columns leave.
_DEPENDENT_PIVOT = 1e-13
_DOUBTFUL_PIVOT = 1e-10  # between the two, rounding may have decided the rank
_ROUNDING = (
    1e-13  # of a result over its natural size, at a pivot of 1: some hundreds of units in the last place
)
_LEAST_ROUNDING = 1e-10
_FULL_LEVERAGE = 1e-9  # within this of 1, a row's residual is 0 but for rounding


class LinearModel:
    """A question about least squares, with its rows sorted by level and scaled by their weights' roots.

    The response has the sign that makes the estimate positive.
    """

    def __init__(self, question: Question) -> None:
        sample, self.question = question.sample, question
        weights = np.ones(len(sample.x)) if sample.row_weights is None else sample.row_weights
        design = question.design()
        nuisance = np.delete(design, question.column, axis=0)
        levels, absorbed = _largest_factor(nuisance, question.units)
        order = np.argsort(levels, kind="stable")
        order = order[weights[order] > 0]
        columns = np.vstack([nuisance[~absorbed], design[question.column], question.sign * sample.x[:, -1]])
        columns = columns.take(order, axis=1)
        if levels.min() >= 0:  # the nuisance spans the constant, so a far origin need cost no digits
            columns -= np.median(columns, axis=1, keepdims=True)
        roots = np.sqrt(weights[order] / weights.max())
        self.columns: Floats = columns * roots
        self.loadings: Floats = roots * (levels[order] >= 0)  # the dummy of each row's level
        _, self._starts, self.levels = np.unique(levels[order], return_index=True, return_inverse=True)
        sizes = np.abs(np.vstack([self.columns[:-1], roots, roots]))  # a weight reaches every column
        usual = [np.quantile(each[each > 0], 0.5, method="lower") if each.any() else 0.0 for each in sizes]
        is_far = usual < sizes.T * _DOUBTFUL_PIVOT
        self.is_gross = is_far.sum(axis=1) > 1  # with such a row, two columns would pass for one
        self.units = question.units[order]
        self.by_unit = _summing(self.units, question.unit_count)
        lowest, highest = (each.reduceat(self.units, self._starts) for each in (np.minimum, np.maximum))
        self.is_nested = lowest == highest
        self.has_groups = question.unit_count < len(sample.x)
        self.clusters = None if sample.groups is None else sample.groups[order]
        self.by_cluster = None if self.clusters is None else _summing(self.clusters, self.clusters.max() + 1)
        self.is_classical = question.errors == "auto" and self.clusters is None
        self.has_errors = (
            question.errors != "hc3" or self.clusters is None
        )  # it lacks the clusters' jackknife

    def work(self, fits: int = 1) -> float:
        """That of a batch of fits, in units of about a nanosecond. It depends on no clock."""
        p, n = len(self.columns), len(self.units)
        return (p + 4) * (30_000 + fits * (150 + n * (5 + p / 2)))

    @cached_property
    def whole(self) -> "Fits":
        return self.fit(np.empty((1, 0), dtype=np.int64))

    def fit(self, deleted: Ints) -> "Fits":
        """A fit for each row of `deleted`, which lists units."""
        kept = np.ones((len(deleted), self.question.unit_count))
        np.put_along_axis(kept, deleted, 0.0, axis=1)
        return Fits(self, kept.take(self.units, axis=1))

    def level_sums(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self._starts, axis=-1)


class Fits:
    """Each array has the subset as its first axis. Deleted rows have no say, but do get residuals."""

    def __init__(self, model: LinearModel, kept: Floats) -> None:
        self.model, self.kept = model, kept
        self.masses = model.level_sums(kept * model.loadings**2)
        self._inverse_masses = 1 / np.where(self.masses > 0, self.masses, np.inf)
        columns = model.columns - self._level_means(model.columns)
        lengths = np.sqrt(kept @ model.columns.T**2)
        pivots, count = np.empty(lengths.shape), len(model.columns) - 2
        for j in range(count + 2):
            column, basis = columns[:, j], columns[:, : min(j, count)]
            for _ in range(2 if j and count else 0):  # Gram-Schmidt is stable only if repeated
                column -= (np.vecdot(basis, (kept * column)[:, None])[:, None] @ basis)[:, 0]
            length = np.sqrt(np.vecdot(kept * column, column))
            pivots[:, j] = length / np.where(lengths[:, j] > 0, lengths[:, j], 1.0)
            if j < count:
                column /= np.where(pivots[:, j] > _DEPENDENT_PIVOT, length, np.inf)[:, None]
        self.basis: Floats = columns[:, :count]
        self.u: Floats = columns[:, -2]
        self.v: Floats = columns[:, -1]

        is_independent = ~(pivots <= _DEPENDENT_PIVOT)
        has_gross_row = kept @ model.is_gross > 0
        self.is_defined = is_independent[:, -2] | has_gross_row
        self.rows = kept.sum(axis=1)
        self.freedom = self.rows - is_independent[:, :-1].sum(axis=1) - (self.masses > 0).sum(axis=1)
        self.uu: Floats = np.vecdot(kept * self.u, self.u)
        self.vv: Floats = np.vecdot(kept * self.v, self.v)
        self.estimate = np.where(self.is_defined, np.vecdot(kept * self.u, self.v) / self.uu, np.nan)

        least = np.where(is_independent, pivots, 1.0)[:, :-1].min(axis=1)
        of_design = _LEAST_ROUNDING + _ROUNDING / least
        doubt = (of_design * np.sqrt(self.vv) + _ROUNDING * lengths[:, -1]) / np.sqrt(self.uu)
        self.doubt = np.where((least > _DOUBTFUL_PIVOT) & ~has_gross_row, doubt, np.inf)
        """How far rounding may have moved the estimate."""
        self.rounding = np.nan_to_num(self.doubt * np.sqrt(self.uu / self.vv), nan=np.inf, posinf=np.inf)
        """The same as a share of its natural size, |v| / |u|."""

    def _level_means(self, columns: Floats) -> Floats:
        """The projection of each column onto the absorbed levels, as [subset, column, row]."""
        model = self.model
        means = (
            model.level_sums((self.kept * model.loadings)[:, None] * columns) * self._inverse_masses[:, None]
        )
        return np.asarray(means.take(model.levels, axis=-1) * model.loadings)

    @cached_property
    def residuals(self) -> Floats:
        return self.v - self.estimate[:, None] * self.u

    @cached_property
    def nuisance_leverage(self) -> Floats:
        in_level = self._inverse_masses.take(self.model.levels, axis=1) * self.model.loadings**2
        return np.asarray(in_level + np.einsum("bji,bji->bi", self.basis, self.basis))

    @cached_property
    def leverage(self) -> Floats:
        return self.nuisance_leverage + self.u**2 / self.uu[:, None]

    @cached_property
    def _score_weights(self) -> Floats:
        """What a residual is multiplied by in the sandwich."""
        z = self.u / self.uu[:, None]
        if self.model.question.errors != "hc3":
            return z
        return z / np.where(self.kept > 0, np.maximum(1 - self.leverage, _FULL_LEVERAGE), 1.0)

    @cached_property
    def _cluster_scores(self) -> Floats:
        scores = self.kept * self._score_weights * self.residuals
        return scores if self.model.by_cluster is None else np.asarray(scores @ self.model.by_cluster.T)

    @cached_property
    def test_freedom(self) -> Floats:
        if self.model.by_cluster is None:
            return np.asarray(self.freedom)
        return np.asarray((self.kept @ self.model.by_cluster.T > 0).sum(axis=1) - 1.0)

    @cached_property
    def error(self) -> Floats:
        """The standard error, of the kind that the question names. It is NaN where there is none."""
        freedom = np.where((self.freedom > 0) & (self.test_freedom > 0), self.freedom, np.nan)
        if self.model.is_classical:
            squares: Floats = np.vecdot(self.kept * self.residuals, self.residuals)
            return np.sqrt(squares / freedom / self.uu)
        if self.model.clusters is not None:
            correction = (1 + 1 / self.test_freedom) * (self.rows - 1) / freedom
        else:
            correction = (self.rows if self.model.question.errors == "hc1" else freedom) / freedom
        return np.asarray(np.sqrt(correction * np.vecdot(self._cluster_scores, self._cluster_scores)))

    @cached_property
    def margin(self) -> Floats:
        """The estimate less the least that upholds the conclusion. It is NaN where either is undefined."""
        side = self.model.question.side
        return (
            self.estimate - side * critical_value(self.test_freedom) * self.error if side else self.estimate
        )

    @property
    def is_overturned(self) -> Flags:
        """Beyond rounding. Where that is unbounded, the estimator's own refit must decide."""
        return np.asarray(self.margin < -np.nan_to_num(self.doubt, posinf=0.0))

    def projected(self, columns: Floats) -> Floats:
        """The first fit's hat matrix H times each of these, which are 0 in the deleted rows."""
        basis = np.vstack([self.basis[0], self.u[0] / np.sqrt(self.uu[0])])
        return np.asarray(self._level_means(columns)[0] + columns @ basis.T @ basis)

    def toggled(self) -> tuple[Floats, Floats]:
        """The first fit's margin and u'u, were each unit deleted or, if it is so already, put back.

        That is exact for single rows with classical errors, and otherwise of the first order.
        """
        model = self.model
        step: Floats = 2 * self.kept[0] - 1
        u, v, r, side = self.u[0], self.v[0], self.residuals[0], model.question.side

        def inflation(leverage: Floats) -> Floats:
            return step if model.has_groups else step / np.fmax(1 - step * leverage[0], _FULL_LEVERAGE)

        weighted = u * inflation(self.nuisance_leverage)
        uu = (self.uu[0] - model.by_unit @ (weighted * u)).clip(min=_FULL_LEVERAGE * self.uu[0])
        estimates = (self.estimate[0] * self.uu[0] - model.by_unit @ (weighted * v)) / uu
        if not side:
            return estimates, uu
        if model.is_classical:
            share = 1 - model.by_unit @ (inflation(self.leverage) * r**2) / (self.kept[0] @ r**2)
            share *= self.uu[0] / uu
        else:
            share = self._sandwich_share(step, inflation(self.leverage))
        threshold = self.estimate[0] - self.margin[0]
        return estimates - threshold * np.sqrt(share.clip(min=0)), uu

    def _sandwich_share(self, step: Floats, inflation: Floats) -> Floats:
        """Deleting row j takes its own score away, and adds H_ij / (1 - H_jj) of its z and r to row i's."""
        model, totals = self.model, self._cluster_scores[0]
        own_total = totals if model.clusters is None else totals[model.clusters]
        pair = np.stack([self._score_weights[0], self.residuals[0]])
        pulls = self.kept[0] * own_total * pair
        of_others = self.projected(pulls) - self.leverage[0] * pulls
        scores = pair[0] * pair[1]
        linear = inflation * (of_others * pair[::-1]).sum(axis=0) - step * own_total * scores
        squares = model.by_unit @ scores**2 if model.clusters is None else (model.by_unit @ scores) ** 2
        return np.asarray(1 + (2 * (model.by_unit @ linear) + squares) / (totals @ totals))


def _summing(labels: Ints, count: int) -> csr_array:
    """The matrix that sums the rows of each label."""
    return csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))), shape=(count, len(labels)))


def _largest_factor(nuisance: Floats, units: Ints) -> tuple[Ints, Flags]:
    """Each row's level, or -1, and the columns that the levels span.

    Any dummies that are never 1 together will do. Those that lie within one unit come first, since they
    give it a leverage of 1.
    """
    is_one = nuisance == 1
    absorbed = is_one.all(axis=1)
    levels = np.full(nuisance.shape[1], 0 if absorbed.any() else -1)
    dummies = np.flatnonzero((is_one | (nuisance == 0)).all(axis=1) & is_one.any(axis=1) & ~absorbed)
    are_disjoint = nuisance[dummies] @ nuisance[dummies].T == 0
    is_nested = np.array([np.ptp(units[is_one[j]]) == 0 for j in dummies]) * (units.max() + 1 < len(units))
    fitting = np.ones(len(dummies), dtype=bool)
    while fitting.any():
        best = np.where(fitting, are_disjoint[:, fitting].sum(axis=1) + len(dummies) * is_nested, -1).argmax()
        levels[is_one[dummies[best]]], absorbed[dummies[best]] = best + 1, True
        fitting &= are_disjoint[best]
    return levels, absorbed
