"""One arrangement of a matrix, whatever order its rows and columns came in.

A random search that works on it takes the same path for every such order.
"""

import numpy as np

from robfw import Floats, Ints

_ODD = np.uint64(0x9E3779B97F4A7C15)


def row_order(x: Floats) -> Ints:
    """Sorts the rows by their first column, then by their second, and so on."""
    order = np.argsort(x[:, 0])
    first = x[order, 0]
    return order if (first[1:] > first[:-1]).all() else np.lexsort(x.T[::-1])


def column_order(x: Floats) -> Ints:
    """Sorts the columns by where their mean lies in their range, which a change of units leaves alone."""
    ordered = np.array(x.T, order="C")
    ordered.sort()
    low, span = ordered[:, 0], ordered[:, -1] - ordered[:, 0]
    places = (ordered - low[:, None]).sum(axis=1) / np.where(span > 0, span, 1.0)
    if len(set(places.tolist())) == len(places):
        return np.argsort(places)
    return np.lexsort([_signatures(x), span, low, places])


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
