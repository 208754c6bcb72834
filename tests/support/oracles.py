"""Slow and plain answers, written apart from the product, for the tests to compare with."""

import itertools
from fractions import Fraction

import numpy as np


def enumerated_objective(x, k, kept):
    """The least mean squared distance over every choice of kept rows and every partition of them."""
    x = np.asarray(x, dtype=float).reshape(len(x), -1)
    n = len(x)
    # Within a group, the sum of squares about the mean is that of all pairs over the group's size.
    apart = np.square(x[:, None] - x[None]).sum(axis=2)
    cost = [0.0] * 2**n
    for group in range(1, 2**n):
        rows = [row for row in range(n) if group >> row & 1]
        cost[group] = apart[np.ix_(rows, rows)].sum() / (2 * len(rows))
    return _best_partition(cost, n, k, kept)


def enumerated_penalty(x, k, kept, penalty):
    """The same for any penalty in one column. Each group's centre is found on ever finer grids."""
    n = len(x)
    groups = (np.arange(2**n)[:, None] >> np.arange(n)) & 1
    grids, width = np.tile(np.append(np.linspace(min(x), max(x), 201), x), (2**n, 1)), np.ptp(x) / 200
    for _ in range(11):
        totals = (penalty(np.abs(grids[:, :, None] - x)) * groups[:, None]).sum(axis=2)
        centers = grids[np.arange(2**n), totals.argmin(axis=1)]
        grids, width = centers[:, None] + width * np.arange(-10, 11) / 10, width / 10
    return _best_partition(totals.min(axis=1).tolist(), n, k, kept)


def _best_partition(cost, n, k, kept):
    best = cost
    for _ in range(k - 1):
        best = [min(cost[part] + best[group ^ part] for part in _subsets(group)) for group in range(2**n)]
    return min(best[group] for group in range(2**n) if group.bit_count() == kept) / kept


def _subsets(group):
    part = group
    while part:
        yield part
        part = (part - 1) & group
    yield 0


def pair_counting_rand(first, second):
    """The adjusted Rand index from its definition over pairs of rows."""
    pairs = list(itertools.combinations(range(len(first)), 2))
    one = [first[i] == first[j] for i, j in pairs]
    other = [second[i] == second[j] for i, j in pairs]
    both = sum(a and b for a, b in zip(one, other, strict=True))
    expected = Fraction(sum(one) * sum(other), len(pairs))
    ceiling = Fraction(sum(one) + sum(other), 2)
    return 1.0 if ceiling == expected else float((both - expected) / (ceiling - expected))


def least_misclassification(truth, labels):
    """The share of errors under the best of all one-to-one renamings, with -1 fixed."""
    names = range(max(*truth, *labels) + 1)
    errors = (
        sum(true != (renamed[label] if label >= 0 else -1) for true, label in zip(truth, labels, strict=True))
        for renamed in itertools.permutations(names)
    )
    return min(errors) / len(truth)
