"""What a fit reports of its clusters, from the labels alone, so that one partition always gives one fit."""

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.numerics.compiled import kernel


@kernel
def means_and_costs(columns: Floats, labels: Ints, k: int) -> tuple[Floats, Floats]:
    """The clusters' means, and each row's squared distance from its own, or 0 if trimmed. None is empty."""
    p, n = columns.shape
    firsts, sizes = np.empty(k, np.int64), np.empty(k, np.int64)
    centers, shifts, costs = np.empty((k, p)), np.empty(k), np.empty(n)
    for j in range(k):
        sizes[j] = 0
    for i in range(n - 1, -1, -1):
        costs[i] = 0.0
        if labels[i] >= 0:
            firsts[labels[i]] = i
            sizes[labels[i]] += 1
    for d in range(p):  # offsets from a cluster's first row are exactly 0 for copies of an outlier
        for j in range(k):
            centers[j, d], shifts[j] = columns[d, firsts[j]], 0.0
        for i in range(n):
            if labels[i] >= 0:
                shifts[labels[i]] += columns[d, i] - centers[labels[i], d]
        for j in range(k):
            shifts[j] /= sizes[j]
        for i in range(n):
            if labels[i] >= 0:
                costs[i] += (columns[d, i] - centers[labels[i], d] - shifts[labels[i]]) ** 2
        for j in range(k):
            centers[j, d] += shifts[j]
    return centers, costs
