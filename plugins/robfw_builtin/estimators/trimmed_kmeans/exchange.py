"""Exchanges of single rows, for trimmed k-means with the squared penalty.

A concentration step ignores that a mean moves with its rows. Counting that, as Hartigan does, a row that
leaves a cluster of m saves m/(m-1) times its cost, and one that joins pays m/(m+1) times.
"""

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.trimmed_kmeans.assignment import (
    Workspace,
    squared_distance,
    squared_distances,
    take_rows,
)
from robfw_builtin.estimators.trimmed_kmeans.concentration import PROGRESS, concentrate, copy_centers
from robfw_builtin.estimators.trimmed_kmeans.means import follow_rows
from robfw_builtin.numerics.compiled import allocating, vectorised
from robfw_builtin.numerics.lanes import WIDTH, filled, if_label, if_less, load, store


@vectorised
def _offers(work: Workspace, centers: Floats, first: int, prices: Floats, clusters: Ints) -> None:
    """For a lane's width of rows: the least price of joining another cluster, and which that is."""
    take_rows(work, first)
    labels = load(work.labels, first, len(work.labels) - first)
    least, cheapest = filled(np.inf), filled(0)
    for j in range(len(centers)):
        price = squared_distances(work, centers, j) * (work.sizes[j] / (work.sizes[j] + 1))
        price += if_label(labels, j, np.inf)
        least, cheapest = if_less(price, least, price, least), if_less(price, least, j, cheapest)
    store(prices, 0, WIDTH, least)
    store(clusters, 0, WIDTH, cheapest)


@allocating
def _best_exchange(work: Workspace, centers: Floats) -> tuple[int, int, int]:
    """The row to leave its cluster, the row to join one, and which. The first is -1 if nothing gains."""
    columns, costs, labels, sizes = work.columns, work.costs, work.labels, work.sizes
    k, n = len(centers), len(costs)
    best, gain = (-1, -1, -1), 0.0

    # Only rows near the trimming radius can gain by trading places.
    leavers, joiners, offered = np.empty(k, np.int64), np.empty(k, np.int64), np.empty(WIDTH, np.int64)
    savings, prices, factors, offers = np.empty(k), np.empty(k), np.empty(k), np.empty(WIDTH)
    for j in range(k):
        leavers[j], joiners[j], savings[j], prices[j] = -1, -1, -1.0, np.inf
        factors[j] = sizes[j] / (sizes[j] - 1) if sizes[j] > 1 else np.nan
    for i in range(n):
        if i % WIDTH == 0:
            _offers(work, centers, i, offers, offered)
        own, price, j = labels[i], offers[i % WIDTH], offered[i % WIDTH]
        if own < 0:
            if price < prices[j]:
                joiners[j], prices[j] = i, price
            continue
        saving = costs[i] * factors[own]
        if saving > savings[own]:
            leavers[own], savings[own] = i, saving
        if saving * PROGRESS - price > gain:
            best, gain = (i, i, j), saving - price

    bar = np.inf  # a row that costs less cannot gain from a trade within its cluster
    for j in range(k):
        if joiners[j] >= 0:
            for own in range(k):
                if own != j and savings[own] * PROGRESS - prices[j] > gain:
                    best, gain = (leavers[own], joiners[j], j), savings[own] - prices[j]
            bar = min(bar, prices[j] * ((sizes[j] - 1) / (sizes[j] + 1)) ** 2)
    for i in range(n if bar < np.inf else 0):
        j = labels[i]
        if costs[i] >= bar and j >= 0 and joiners[j] >= 0:
            joiner = joiners[j]
            apart, cost = 0.0, squared_distance(columns, joiner, centers, j)
            for d in range(len(columns)):
                apart += (columns[d, i] - columns[d, joiner]) ** 2
            if (costs[i] + apart / sizes[j]) * PROGRESS - cost > gain:
                best, gain = (i, joiner, j), costs[i] + apart / sizes[j] - cost
    return best


@allocating
def descend(work: Workspace, centers: Floats, steps: np.int64) -> float:
    """Concentrate, and exchange single rows, until neither gains. Returns the centres' total cost."""
    total = concentrate(work, centers, steps)
    trial = np.empty(centers.shape)
    for _ in range(steps):
        copy_centers(trial, centers)
        follow_rows(work, trial)
        leaver, joiner, cluster = _best_exchange(work, trial)
        if leaver < 0:
            break
        work.labels[leaver] = -1
        work.labels[joiner] = cluster
        follow_rows(work, trial)
        after = concentrate(work, trial, steps)
        if not after < total * PROGRESS:
            break
        total = after
        copy_centers(centers, trial)
    return total
