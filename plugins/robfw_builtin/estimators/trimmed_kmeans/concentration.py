"""Concentration steps for trimmed k-means with the squared penalty."""

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.trimmed_kmeans.assignment import Workspace, assign
from robfw_builtin.estimators.trimmed_kmeans.means import follow_rows
from robfw_builtin.numerics.compiled import helper

PROGRESS = 1 - 1e-13  # a smaller gain is rounding
GAIN = 1 - 1e-12  # a total must fall below this share of another to beat it


@helper
def place(centers: Floats, j: int, columns: Floats, row: int) -> None:
    for d in range(len(columns)):
        centers[j, d] = columns[d, row]


@helper
def copy_centers(target: Floats, source: Floats) -> None:
    for j in range(source.shape[0]):
        for d in range(source.shape[1]):
            target[j, d] = source[j, d]


@helper
def fill_empty(work: Workspace, centers: Floats) -> None:
    """Move a centre that has no rows to the costliest kept row."""
    costs, labels = work.costs, work.labels
    for j in range(len(centers)):
        if work.sizes[j] == 0:
            worst, most = 0, -1.0
            for i in range(len(costs)):
                if labels[i] >= 0 and costs[i] > most:
                    worst, most = i, costs[i]
            place(centers, j, work.columns, worst)
            costs[worst] = 0.0


@helper
def concentrate(work: Workspace, centers: Floats, steps: np.int64) -> float:
    """Up to `steps` concentration steps, in place. Returns the centres' total cost."""
    total = np.inf
    for step in range(steps + 1):
        before, total = total, assign(work, centers)
        if step == steps or not total < before * PROGRESS:
            break
        follow_rows(work, centers)
        fill_empty(work, centers)
    return total
