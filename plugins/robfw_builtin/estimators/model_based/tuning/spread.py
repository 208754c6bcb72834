"""The spread within clusters and the rounding of each column, from which the default tuning comes."""

from dataclasses import dataclass, replace

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.model_based.limits import MAX_CONDITION
from robfw_builtin.estimators.model_based.tuning.separation import separate_groups

_FLOOR_SHARE = 0.15  # of the tighter clusters' spread: far below a cluster, and above a chance pair's
_TIGHT = 0.15  # the quantile over rows of their group's spread, so that a few tight rows do not set it
_LEAST_GROUP = 5  # rows: the quartiles of fewer say little
_NORMAL_IQR = 1.349  # in standard deviations
_MOST_ROWS = 2000  # that are looked at, which gives a spread to a few percent
_MOST_STRAYS = 500  # far rows beside those, each of which may be a group
_TOP_EXPONENT = 480  # of a column once it is scaled, so that its squares can be summed
_CONSTANT_FLOOR = 1e-3  # of the greatest value, where all rows are equal and any floor would do
_POINT_MASS_SPREAD = 0.1  # of the least gap between point masses, so that they are told apart
_INNER = 4  # typical spreads: rows further from their group's median would spoil the correlations
_RIDGE = 1e-8  # for columns that are exactly collinear
_CONDITION_IN_UNITS = 1e6  # the condition number that is allowed beyond what the columns' units cause
_MOST_UNIT_RATIO = 1e100  # so that this cap stays finite

_COMMON = 0.2  # of the rows at a typical value: rarer values may be off the grid
_ON_COMMON = 2 / 3  # of the rows must have common values for their grid to be the column's
_GRID_TOLERANCE = 0.1  # of a step, for values that were converted and rounded again
_LEAST_GRID = 3  # values, since any two are evenly spaced
_RARER_CODE = 0.05  # of the rows: a rarer second value is a few outliers, not a code
_BOTH_CODES = 0.75  # of the rows, which leaves the rest to be contamination


@dataclass(frozen=True)
class Spread:
    groups: Ints  # (n,), with -1 for the rows of a large sample that were not looked at
    floors: Floats  # (p,)
    typical: Floats  # (p,)
    steps: Floats  # (p,): of the grid, where that is so coarse that it sets the floor, or else 0

    def condition_limit(self) -> float:
        """The cap on a scatter's condition number, widened where the columns' units alone come near it."""
        typical = np.maximum(self.typical / self.floors, 1)
        ratio = min(typical.max() / typical.min(), _MOST_UNIT_RATIO)
        return float(max(MAX_CONDITION, _CONDITION_IN_UNITS * ratio**2))


def measure_spread(x: Floats, clusters: int = 1, *, rough: bool = False) -> Spread:
    """Of sorted rows. `clusters` is how many the user expects.

    Far more than there are groups must each be narrower. `rough` floors ignore correlations.
    """
    if len(x) <= 2 * _MOST_ROWS:
        return measure_rows(x, clusters, rough=rough)
    rows, groups = _representatives(x), np.full(len(x), -1)
    spread = measure_rows(x[rows], clusters, rough=rough)
    groups[rows] = spread.groups
    return replace(spread, groups=groups)


def groups_among(x: Floats, floors: Floats, used: np.ndarray) -> Ints:
    """Separate groups among the `used` rows, and -1 for the others, whose noise may have hidden the gaps.

    Correlation hides them too, so the cuts are also along the principal axes, and along what the other
    columns leave unexplained of each.
    """
    groups = np.full(len(x), -1)
    if used.any():
        offsets = (x[used] - np.median(x[used], axis=0)) / floors
        sizes = np.abs(offsets).max(axis=0).clip(1)
        offsets /= sizes
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(offsets.T, bias=True)))
        scores = offsets @ axes
        unexplained = scores / variances.clip(variances[-1] / MAX_CONDITION + 1 / _MOST_UNIT_RATIO) @ axes.T
        columns = np.ascontiguousarray(np.hstack([offsets, scores, unexplained]).T)
        rounding = np.append(2 / sizes, np.zeros(2 * len(sizes)))  # a floor is at least half a step
        groups[used] = separate_groups(columns, np.argsort(columns, axis=1), rounding)
    return groups


def largest_groups(groups: Ints, count: int) -> Ints:
    """The same labels for at most so many groups, numbered anew, and -1 for the rest."""
    sizes = np.bincount(groups + 1)[1:]
    ranks = np.argsort(np.argsort(-sizes, kind="stable"))
    return np.asarray(np.append(np.where(ranks < count, ranks, -1), -1)[groups])


def evenly_spread(n: int, count: int) -> Ints:
    """So many of n rows, at even steps."""
    return ((np.arange(count) + 0.5) * (n / count)).astype(np.int64)


def _representatives(x: Floats) -> Ints:
    """Rows spread evenly through the sorted sample, and some of any that lie far outside their box."""
    even = evenly_spread(len(x), _MOST_ROWS)
    low, high = x[even].min(axis=0), x[even].max(axis=0)
    is_stray = ((x < low - (high - low)) | (x > high + (high - low))).any(axis=1)
    strays = np.flatnonzero(is_stray)
    return np.concatenate([even, strays[:: len(strays) // _MOST_STRAYS + 1]])


def measure_rows(x: Floats, clusters: int = 1, *, rough: bool = False) -> Spread:
    """`measure_spread`, from every row however many they are."""
    exponents = _TOP_EXPONENT - np.frexp(np.abs(x).max(axis=0))[1]
    columns = np.ascontiguousarray(np.ldexp(x, exponents).T)
    order, ordered = columns.argsort(), np.sort(columns)
    rounding = _rounding(ordered)
    groups = separate_groups(columns, order.copy(), rounding)

    sizes = np.bincount(groups)
    quartiles = _quartiles(ordered, groups[order], sizes)
    spreads = (quartiles[:, 2] - quartiles[:, 0]) / _NORMAL_IQR
    tight, typical = np.array(
        [_pooled(*each, sizes) for each in zip(spreads, ordered, rounding, strict=True)]
    ).T
    steps = np.ldexp(np.where(rounding / 2 > _FLOOR_SHARE * tight, rounding, 0), -exponents)
    tight = tight / max(1.0, clusters / (2 * len(sizes))) ** (1 / len(columns))
    if len(columns) > 1 and not rough:
        tight = tight * _unexplained(columns - quartiles[:, 1, groups], typical)
    floors = np.ldexp(np.maximum(_FLOOR_SHARE * tight, rounding / 2), -exponents)

    # A constant column has no units of its own. Any floor gives it the same clusters.
    known = floors > 0
    stand_in = (
        np.exp(np.log(floors[known]).mean()) if known.any() else _CONSTANT_FLOOR * (np.abs(x).max() or 1.0)
    )
    floors = np.where(known, floors, stand_in)
    return Spread(groups, floors, np.maximum(np.ldexp(typical, -exponents), floors), steps)


def _rounding(ordered: Floats) -> Floats:
    """For each sorted column, the step of the grid that most of it lies on, or 0."""
    steps, pairs, varies = np.zeros(len(ordered)), np.zeros(len(ordered)), False
    for d, column in enumerate(ordered):
        is_new = column[1:] > column[:-1]
        if is_new.all() or not is_new.any():
            varies |= bool(is_new.any())
            continue
        (edges,) = np.concatenate([[True], is_new, [True]]).nonzero()
        values, rows = column[edges[:-1]], edges[1:] - edges[:-1]
        # A few rows off the grid would hide it, so the common values are also taken alone.
        common = rows >= max(2, _COMMON * _weighted_quantile(rows.astype(np.float64), rows, 0.5))
        steps[d] = _grid_step(values, rows)
        if not common.all() and rows[common].sum() >= _ON_COMMON * len(column):
            steps[d] = max(steps[d], _grid_step(values[common], rows[common]))
        first, second = np.argsort(-rows, kind="stable")[:2]
        is_pair = rows[first] + rows[second] >= _BOTH_CODES * len(column)
        if is_pair and rows[second] >= max(2, _RARER_CODE * len(column)) and not steps[d]:
            pairs[d] = abs(values[first] - values[second])
        else:
            varies = True
    # Beside other measurements, two values are a code such as 0 and 1. Alone, they are the clusters.
    return np.maximum(steps, pairs) if varies else steps


def _grid_step(values: Floats, rows: Ints) -> float:
    """From distinct values and the rows that have each."""
    if len(values) < _LEAST_GRID:
        return 0.0
    padded = np.concatenate([[np.inf], values[1:] - values[:-1], [np.inf]])
    nearest = np.minimum(padded[:-1], padded[1:])
    step = _weighted_quantile(nearest, rows, 0.5)
    on_grid = np.abs(nearest - step) <= _GRID_TOLERANCE * step
    # Evenly spaced outliers are no grid: a grid has ties of its own.
    return step if on_grid.sum() >= _LEAST_GRID and np.count_nonzero(rows[on_grid] > 1) >= 2 else 0.0


def _quartiles(ordered: Floats, groups: Ints, sizes: Ints) -> Floats:
    """(p, 3, groups), from the sorted columns and the group of each of their entries."""
    grouped = ordered[np.arange(len(ordered))[:, None], groups.astype(np.uint16).argsort(kind="stable")]
    places = sizes.cumsum() - sizes + np.array([[0.25], [0.5], [0.75]]) * (sizes - 1)
    below = grouped[:, places.astype(np.int64)]
    return np.asarray(below + (places % 1) * (grouped[:, np.ceil(places).astype(np.int64)] - below))


def _pooled(spreads: Floats, ordered: Floats, rounding: float, sizes: Ints) -> tuple[float, float]:
    """One column's spread in its tighter groups, and in a typical one."""
    usable = (spreads > 0) & (sizes >= min(_LEAST_GROUP, sizes.max()))
    if usable.any() and not (rounding and 2 * sizes[usable].sum() < sizes.sum()):
        tight, typical = (_weighted_quantile(spreads[usable], sizes[usable], at) for at in (_TIGHT, 0.5))
        return tight, typical
    gaps = np.diff(ordered)
    nearest = gaps[gaps > 0].min() * _POINT_MASS_SPREAD if gaps.any() else 0.0
    return nearest, nearest


def _unexplained(residuals: Floats, typical: Floats) -> Floats:
    """The share of each column's spread that the others leave, so that a narrow ellipse clears the floor."""
    shares = np.ones(len(residuals))
    inner = residuals[:, (np.abs(residuals) <= _INNER * typical[:, None]).all(axis=0)]
    if inner.shape[1] >= 2 * len(inner) + 2 and (varies := np.ptp(inner, axis=1) > 0).sum() > 1:
        correlations = np.corrcoef(inner[varies] / typical[varies, None])
        shares[varies] = np.diag(np.linalg.inv(correlations + _RIDGE * np.eye(len(correlations)))) ** -0.5
    return shares


def _weighted_quantile(values: Floats, weights: Ints, level: float) -> float:
    order = values.argsort()
    cumulative = weights[order].cumsum()
    return float(values[order[cumulative.searchsorted(level * cumulative[-1])]])
