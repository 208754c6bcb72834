"""One arrangement of a matrix, whatever order its rows and columns came in.

A random search that works on it takes the same path for every such order.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.numerics.threads import LARGE_ROWS, PARTS, in_parallel

_ODD = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, as in Fibonacci hashing
_MANY_ROWS = 600  # from here it pays to sort by a later column only the rows that still tie
_CHUNK = 2**15  # entries that are transposed at once, within the cache


def arranged(x: Floats) -> tuple[Floats, Ints, Ints]:
    """A new contiguous array that equals x[rows][:, columns].T, and those `rows` and `columns`."""
    columns = column_order(x)
    rows = _sorted_by([x[:, d] for d in columns])
    return _transposed(x, rows, columns), rows, columns


def row_order(x: Floats) -> Ints:
    """Sorts the rows by their first column, then by their second, and so on. Copies keep their order."""
    return _sorted_by(list(x.T))


def column_order(x: Floats) -> Ints:
    """Sorts the columns by where their mean lies in their range, which a change of units leaves alone.

    Columns that nothing tells apart, as in a fully symmetric design, keep their order.
    """
    n, p = x.shape
    if p == 1:
        return np.zeros(1, dtype=np.int64)
    if n < LARGE_ROWS:
        keys = _column_keys(np.array(x.T, order="C"))
    else:
        columns = _transposed(x, None, np.arange(p))
        parts = in_parallel(partial(_column_keys, columns[d : d + 1]) for d in range(p))
        keys = [np.concatenate(each) for each in zip(*parts, strict=True)]
    if len(set(zip(*(each.tolist() for each in keys), strict=True))) < p:
        keys.insert(0, _signatures(x))
    return np.lexsort(keys)


def _column_keys(columns: Floats) -> list[np.ndarray]:
    """The ranges, the least entries, and the means' places. `columns` is overwritten."""
    columns.sort()  # or else rounding would let the rows' order into the sums
    low = columns[:, 0].copy()
    columns -= low[:, None]
    span = columns[:, -1]
    return [span, low, columns.sum(axis=1) / np.where(span > 0, span, 1.0)]


def _sorted_by(columns: Sequence[Floats]) -> Ints:
    n, first = len(columns[0]), np.ascontiguousarray(columns[0])
    order = first.argsort()
    first = first[order]
    is_new = first[1:] > first[:-1]
    if is_new.all():
        return order
    if n < _MANY_ROWS:
        return np.lexsort(columns[::-1])
    places = np.arange(n)  # in `order`, of the rows that may still tie
    for column in [*columns[1:], places]:
        edges = np.concatenate([[True], is_new, [True]])
        ties = ~(edges[:-1] & edges[1:])
        places, runs = places[ties], np.cumsum(edges[:-1])[ties]
        if not len(places):
            break
        keys = runs * n + np.unique(column[order[places]], return_inverse=True)[1]
        within = keys.argsort()
        order[places], is_new = order[places[within]], np.diff(keys[within]) > 0
    return order


def _transposed(x: Floats, rows: Ints | None, columns: Ints) -> Floats:
    n, p = x.shape
    result, step = np.empty((p, n)), max(1, _CHUNK // p)

    def fill(starts: range) -> None:
        for start in starts:
            part = slice(start, start + step)
            result[:, part] = (x[part] if rows is None else x.take(rows[part], axis=0)).T[columns]

    starts = range(0, n, step)
    if n < LARGE_ROWS:
        fill(starts)
    else:
        in_parallel(partial(fill, starts[part::PARTS]) for part in range(PARTS))
    return result


def _signatures(x: Floats) -> np.ndarray:
    """Tells apart columns that hold the same values, such as ranks, by the rows that they share them with."""
    cells = _hashed(np.ascontiguousarray(x).view(np.uint64))
    for _ in range(2):
        cells = _hashed(cells + _hashed(cells.sum(axis=1, keepdims=True)) * cells.sum(axis=0))
    return np.asarray(cells.sum(axis=0))


def _hashed(bits: np.ndarray) -> np.ndarray:
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(31))) * _ODD + _ODD
    return bits
