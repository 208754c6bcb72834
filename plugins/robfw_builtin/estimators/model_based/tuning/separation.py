"""A quick partition into plainly separate groups, which needs no tuning and follows each column's units.

It is binary segmentation with pruning, as in a regression tree. Rows are cut in two, again and again, along
one column at a time. A cut gains the classification likelihood of two Normals of equal variance over one.
It stands only if it and the cuts below it pay their BIC penalties, so a row of many clusters is found
although its first cut gains nothing.
"""

import math

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.numerics.compiled import helper, kernel

_LEAST_TO_CUT = 6  # rows: the gaps among fewer are chance
_PARAMETERS = 3  # that a cut adds, for the BIC: a weight, a centre and a scale
_MARGIN = 1.0  # in log-likelihood, beyond the BIC's penalty, which is too mild for small samples
_LEAST_RESIDUAL = 1e-30  # of the sum of squares, so that two point masses have a finite gain


@helper
def _best_cut(column: Floats, rows: Ints, rounding: float, leading: Floats) -> tuple[int, float]:
    """How many of these sorted rows go left in the cut with the least sum of squares, and its gain."""
    size = len(rows)
    mean = squares = 0.0
    for i in range(size):
        offset = column[rows[i]] - column[rows[0]] - mean
        mean += offset / (i + 1)
        leading[i] = squares = squares + offset * offset * (i / (i + 1))
    cut, least = 0, np.inf
    mean = squares = 0.0
    for i in range(size - 1):
        offset = column[rows[size - 1 - i]] - column[rows[-1]] - mean
        mean += offset / (i + 1)
        squares += offset * offset * (i / (i + 1))
        left = size - 1 - i
        if column[rows[left - 1]] < column[rows[left]] and leading[left - 1] + squares < least:
            cut, least = left, leading[left - 1] + squares
    if cut == 0 or leading[size - 1] == 0:
        return 0, -np.inf
    blur = size * rounding * rounding / 12  # Sheppard's correction
    mixing = cut * math.log(cut / size) + (size - cut) * math.log(1 - cut / size)
    whole = leading[size - 1]
    return cut, size / 2 * math.log((whole + blur) / max(least + blur, _LEAST_RESIDUAL * whole)) + mixing


@kernel
def separate_groups(columns: Floats, order: Ints, rounding: Floats) -> Ints:
    """A label for each row. `order` (p, n) sorts each column, and is overwritten."""
    p, n = columns.shape
    penalty = _PARAMETERS / 2 * math.log(n) + _MARGIN
    begin, end, parent = np.empty(2 * n, np.int64), np.empty(2 * n, np.int64), np.empty(2 * n, np.int64)
    net_gain, leading = np.empty(2 * n), np.empty(n)
    labels, spare = np.empty(n, np.int64), np.empty(n, np.int64)
    begin[0], end[0], parent[0] = 0, n, -1
    node, nodes = 0, 1
    while node < nodes:
        low, high = begin[node], end[node]
        along, cut, net_gain[node] = 0, 0, -np.inf
        for d in range(p if high - low >= _LEAST_TO_CUT else 0):
            place, gain = _best_cut(columns[d], order[d, low:high], rounding[d], leading)
            if gain - penalty > net_gain[node]:
                along, cut, net_gain[node] = d, low + place, gain - penalty
        if cut:
            for i in range(low, high):
                labels[order[along, i]] = i >= cut
            for d in range(p):  # each half stays sorted
                left, right = low, cut
                for i in range(low, high):
                    row = order[d, i]
                    spare[right if labels[row] else left] = row
                    left, right = left + 1 - labels[row], right + labels[row]
                for i in range(low, high):
                    order[d, i] = spare[i]
            begin[nodes], end[nodes], begin[nodes + 1], end[nodes + 1] = low, cut, cut, high
            parent[nodes] = parent[nodes + 1] = node
            nodes += 2
        node += 1

    for node in range(nodes - 1, 0, -1):
        net_gain[parent[node]] += max(net_gain[node], 0.0)
    groups = 0
    for node in range(nodes):
        if node and net_gain[parent[node]] <= 0:
            net_gain[node] = 0.0
        elif net_gain[node] <= 0:
            for i in range(begin[node], end[node]):
                labels[order[0, i]] = groups
            groups += 1
    return labels
