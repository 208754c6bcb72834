"""Starts made from groups of rows: tight neighbourhoods for a new component, and random partitions."""

import math

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.model_based.em.model import CENTER, SCATTER, WEIGHT
from robfw_builtin.estimators.model_based.limits import MAX_CONDITION
from robfw_builtin.numerics.compiled import helper, kernel, vectorised
from robfw_builtin.numerics.elementary import logarithm
from robfw_builtin.numerics.lanes import NARROW, WIDTH, Lanes, filled, get, greater, load, narrow, put, store

_MAX_NEIGHBOURS = 48  # larger groups are reached by splits
_SPIKE_ROWS = 4  # groups of so few get every other start, or they would take all of them or none
_SCORED_SIZES = 8  # of neighbourhoods; then every second up to twice this, and every fourth, to save time

# The kinds of random partition, which take turns from the first, so a call for two has only the first two.
_FAR_SEEDS, _NEAR_ROWS, _FAR_SEEDS_NEAR_ROWS, _RANDOM_ROWS = range(4)
_SPARE_ROWS = 3  # a component of the last kind has p + 1 rows, and fewer than this many more


@vectorised
def _measure_from(columns: Floats, seed: int, first: int, out: Floats) -> None:
    """Squared distances from one row to a lane's width of them."""
    (p, n), total = columns.shape, filled(0.0)
    for d in range(p):
        offset = load(columns, d * n + first, n - first) - columns[d, seed]
        total += offset * offset
    store(out, first, n - first, total)


@helper
def _include(block: Floats, columns: Floats, row: int, offset: Floats) -> None:
    """Add a row to a group's count, mean and covariance by Welford's updates."""
    before = block[WEIGHT, 0]
    size = block[WEIGHT, 0] = before + 1
    share = 1 / size
    for d in range(len(columns)):
        offset[d] = columns[d, row] - block[CENTER, d] if before else 0.0
        block[CENTER, d] = block[CENTER, d] + offset[d] * share if before else columns[d, row]
    for d in range(len(columns)):
        pull = offset[d] * share
        for e in range(len(columns)):
            block[SCATTER + d, e] = (block[SCATTER + d, e] + pull * offset[e]) * (1 - share)


@vectorised
def _log_volumes(scatters: Floats, floor: float, factors: Floats) -> Lanes:
    """log det(e S + floor I) / 2, for eight groups' covariances S, from its factors L D L'.

    It is about minus their mean log density, less the peak: exactly so far above the floor, and far below it.
    """
    p, total = len(scatters), narrow(0.0)
    for d in range(p):
        for e in range(d + 1):
            value = get(scatters, d * p + e) * math.e + (floor if d == e else 0.0)
            for a in range(e):
                value = value - get(factors, d * p + a) * get(factors, a * p + e)
            if e < d:
                put(factors, e * p + d, value)  # the upper triangle holds D L'
                put(factors, d * p + e, value * get(factors, e * p + e))
        pivot = greater(value, greater(get(scatters, d * p + d) * (1 / MAX_CONDITION), floor))
        put(factors, d * p + d, narrow(1.0) / pivot)
        total += logarithm(pivot)
    return total * 0.5


@kernel
def neighbours(columns: Floats, seeds: Ints) -> Ints:
    """Each seed's nearest rows, itself first."""
    n = columns.shape[1]
    length = min(_MAX_NEIGHBOURS, n)
    rows, distances, apart = np.empty((len(seeds), length), np.int64), np.empty(length), np.empty(n)
    for index, seed in enumerate(seeds):
        found, radius = 0, np.inf
        for step in range(n):  # outward from the seed, until the first column alone puts rows out of reach
            if step % WIDTH == 0:
                left, right = max(seed - step, 0), min(seed + step, n - 1)
                if not (
                    (seed >= step and (columns[0, left] - columns[0, seed]) ** 2 < radius)
                    or (seed + step < n and (columns[0, right] - columns[0, seed]) ** 2 < radius)
                ):
                    break
                _measure_from(columns, seed, right, apart)
                _measure_from(columns, seed, max(left - WIDTH + 1, 0), apart)
            for side in range(2 if step else 1):
                row = seed - step if side else seed + step
                if 0 <= row < n and apart[row] < radius:
                    found = min(found + 1, length)
                    place = found - 1
                    while place and distances[place - 1] > apart[row]:
                        distances[place], rows[index, place] = distances[place - 1], rows[index, place - 1]
                        place -= 1
                    distances[place], rows[index, place] = apart[row], row
                    radius = distances[-1] if found == length else np.inf
    return rows


@kernel
def log_volumes(columns: Floats, rows: Ints, floor: float) -> Floats:
    """Of the leading parts of each list of rows. Those not worth scoring are infinite."""
    p, length = len(columns), rows.shape[1]
    volumes, scatters, factors = np.empty(rows.shape), np.empty((p, p, NARROW)), np.empty((p, p, NARROW))
    centers, offsets = np.empty((p, NARROW)), np.empty((p, NARROW))
    for first in range(0, len(rows), NARROW):  # eight lists at a time, by Welford's updates
        scatters[:] = centers[:] = 0.0
        for place in range(length):
            size, share = place + 1, 1 / (place + 1)
            for lane in range(NARROW):
                row = rows[min(first + lane, len(rows) - 1), place]
                for d in range(p):
                    offsets[d, lane] = columns[d, row] - centers[d, lane]
            for d in range(p):
                pull = get(offsets, d) * share
                put(centers, d, get(centers, d) + pull)
                for e in range(d + 1):
                    put(
                        scatters, d * p + e, (get(scatters, d * p + e) + pull * get(offsets, e)) * (1 - share)
                    )
            stride = 1 if size <= _SCORED_SIZES else 2 if size <= 2 * _SCORED_SIZES else 4
            is_scored = size % stride == 0 or size == length
            put(offsets, 0, _log_volumes(scatters, floor, factors) if is_scored else narrow(np.inf))
            for lane in range(min(NARROW, len(rows) - first)):
                volumes[first + lane, place] = offsets[0, lane]
    return volumes


@kernel
def promising_groups(rows: Ints, volumes: Floats, densities: Floats, wanted: int) -> Ints:
    """The neighbourhoods that a new component would gain most from, as (seed's index, size).

    `densities` is each row's log density less the standard peak. The gain is that of a component with its
    best weight, if the group's rows all had their mean advantage and nothing else were refitted.
    """
    n, seeds = len(densities), len(rows)
    gains, sizes = np.empty((2, seeds)), np.empty((2, seeds), np.int64)
    log_shares = np.empty(rows.shape[1])
    for place in range(rows.shape[1]):
        log_shares[place] = math.log((place + 1) / n)
    for index in range(seeds):
        gains[0, index] = gains[1, index] = -np.inf
        total = 0.0
        for place in range(rows.shape[1]):
            total += densities[rows[index, place]]
            size = place + 1
            if volumes[index, place] == np.inf:
                continue
            advantage = -volumes[index, place] - total / size
            gain = surplus = advantage + log_shares[place]
            kind = int(size > _SPIKE_ROWS)
            if surplus > 0 and size * surplus > gains[kind, index]:  # the other rows can only lose
                rest = (n - size) * math.log((1 - size / n) / -math.expm1(-advantage)) if size < n else 0.0
                gain = size * surplus + rest
            if gain > gains[kind, index]:
                gains[kind, index], sizes[kind, index] = gain, size

    chosen, taken, count = np.empty((wanted, 2), np.int64), np.zeros((2, n), np.bool_), 0
    for turn in range(wanted):
        kind, best = turn % 2, -1
        for index in range(seeds):
            is_free = gains[kind, index] > -np.inf and not taken[kind, rows[index, 0]]
            if is_free and (best < 0 or gains[kind, index] > gains[kind, best]):
                best = index
        if best >= 0:
            chosen[count, 0], chosen[count, 1] = best, sizes[kind, best]
            count += 1
            # A large group's outer rows stay free as seeds, since they may lie in the next cluster.
            for place in range((sizes[kind, best] + 1) // 2 if kind else sizes[kind, best]):
                taken[kind, rows[best, place]] = True
    return chosen[:count]


@kernel
def group_moments(columns: Floats, rows: Ints, groups: Ints, count: int) -> Floats:
    """A block for each group, with its share of all rows as weight. `groups` labels `rows`."""
    p, n = columns.shape
    blocks, offset = np.zeros((count, SCATTER + 2 * p, p)), np.empty(p)
    for index in range(len(rows)):
        _include(blocks[groups[index]], columns, rows[index], offset)
    for j in range(count):
        blocks[j, WEIGHT, 0] /= n
    return blocks


@kernel
def random_partitions(columns: Floats, k: int, count: int, rng: np.random.Generator) -> Floats:
    """Starts that give each row to the nearest of k random seeds.

    Far seeds are drawn by squared distance, as in k-means++, which finds outliers and gaps. Near rows are
    within a random distance of a seed, which leaves outliers out. A few random rows are FAST-MCD's start.
    """
    p, n = columns.shape
    models, offset = np.zeros((count, k + 1, SCATTER + 2 * p, p)), np.empty(p)
    costs, apart, nearest = np.empty(n), np.empty(n), np.empty(n, np.int64)
    for index in range(count):
        kind = index % (_RANDOM_ROWS + 1)
        for j in range(k):
            seed = int(rng.random() * n)
            if j and kind in (_FAR_SEEDS, _FAR_SEEDS_NEAR_ROWS):
                total = 0.0
                for i in range(n):
                    total += costs[i]
                total *= rng.random()
                for i in range(n):
                    total -= costs[i]
                    if total < 0:
                        seed = i
                        break
            _include(models[index, j], columns, seed, offset)
            for first in range(0, n, WIDTH):
                _measure_from(columns, seed, first, apart)
            for i in range(n):
                is_nearer = j == 0 or apart[i] < costs[i]
                costs[i], nearest[i] = apart[i] if is_nearer else costs[i], j if is_nearer else nearest[i]
        radius = max(costs[int(rng.random() * n)], costs[int(rng.random() * n)])
        if kind == _RANDOM_ROWS:
            for j in range(k):
                for _ in range(p + int(_SPARE_ROWS * rng.random())):
                    _include(models[index, j], columns, int(rng.random() * n), offset)
        else:
            for i in range(n):
                if kind == _FAR_SEEDS or costs[i] <= radius:
                    _include(models[index, nearest[i]], columns, i, offset)
        total = 0.0
        for j in range(k):
            total += models[index, j, WEIGHT, 0]
        for j in range(k):
            models[index, j, WEIGHT, 0] /= total
    return models
