"""Ties that would pass for a tight cluster: values on a coarse grid, codes, and heaps at one value.

The density at a rounded value stands for the probability of its cell only if it is nearly flat across that
cell. A narrow component is not, so it is overrated, and each gap of the grid looks like a valley. Spreading
every value uniformly over its cell cures both: by Jensen's inequality, the expected log density is then at
most the log of the cell's probability over its width.
"""

from dataclasses import replace

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.model_based.tuning.spread import Spread, measure_rows

_SHORT_SCALE = 12  # steps, which is just more than ratings from 0 to 10 span
_STRAYS = 0.01  # the share of rows at each end that may be off the scale
_PILE = 0.2  # the share of rows in an outermost cell which shows that the scale ends there
_FEW_POINTS = 8  # so few distinct rows are point masses, even if each column has two values
_LEAST_HEAP = 8  # rows: fewer share a value by chance
_LEAST_HEAP_SHARE = 0.05  # of the rows: a smaller heap is not worth a component
_HEAP_HEIGHT = 4  # times the rows at the next values, which no smooth density on a fine grid gives


def unround(x: Floats, spread: Spread, rng: np.random.Generator) -> tuple[Floats, Spread]:
    """Sorted rows with each tie drawn from its cell, and the spread with floors of at least half a cell.

    Rows with no coarse grid, no code and no heap come back as they are.
    """
    # Copies of a whole row are a point mass, and no sign of rounding.
    distinct = x[np.append(True, (x[1:] != x[:-1]).any(axis=1))]
    low, high = x.min(axis=0), x.max(axis=0)
    at_low, at_high = np.sum(distinct == low, axis=0), np.sum(distinct == high, axis=0)
    is_code = (at_low + at_high == len(distinct)) & (np.minimum(at_low, at_high) > 1)
    steps = np.where(is_code & (len(distinct) > _FEW_POINTS), high - low, spread.steps)

    widths = np.tile(steps, (len(x), 1))
    for d in np.flatnonzero(~are_short_scales(x, steps)):
        for value, width in _heaps(distinct[:, d]).items():
            widths[x[:, d] == value, d] = max(width, steps[d])
    floors = np.maximum(spread.floors, widths.max(axis=0) / 2)
    spread = replace(spread, floors=floors, typical=np.maximum(spread.typical, floors), steps=steps)
    return x + widths * rng.uniform(-0.5, 0.5, x.shape), spread


def are_short_scales(x: Floats, steps: Floats) -> np.ndarray:
    """Whether each column spans only a few of its steps, as ratings and codes do."""
    return np.asarray(np.ptp(np.quantile(x, [_STRAYS, 1 - _STRAYS], axis=0), axis=0) < _SHORT_SCALE * steps)


def pile_at_an_end(x: Floats, steps: Floats) -> np.ndarray:
    """Whether each column has many rows within a step of its least or greatest value, as counts have at 0."""
    levels = np.quantile(x, [_STRAYS, _PILE, 1 - _PILE, 1 - _STRAYS], axis=0)
    return np.asarray(np.minimum(levels[1] - levels[0], levels[3] - levels[2]) < steps)


def _heaps(column: Floats) -> dict[float, float]:
    """The values that far more rows have than their neighbours, such as 0 or a limit, with each one's cell.

    The cell holds as many other rows as the heap has, but reaches no further than a cluster's spread. A heap
    with no other row so near is truly apart, and has none.
    """
    values, counts = np.unique(column, return_counts=True)
    beside = np.maximum(np.append(0, counts[:-1]), np.append(counts[1:], 0))
    is_heap = counts >= np.maximum(_HEAP_HEIGHT * beside, max(_LEAST_HEAP, _LEAST_HEAP_SHARE * len(column)))
    others = np.repeat(values[~is_heap], counts[~is_heap])
    if not is_heap.any() or len(others) < _LEAST_HEAP:
        return {}
    reach, cells = measure_rows(others[:, None]).typical[0], {}
    for value, count in zip(values[is_heap], counts[is_heap], strict=True):
        gaps = np.sort(np.abs(others - value))[:count]
        if gaps[0] < reach:
            cells[value] = 2 * min(gaps[-1], reach)
    return cells
