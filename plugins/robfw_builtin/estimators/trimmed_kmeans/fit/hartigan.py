"""Hartigan's method (Hartigan 1975) for the squared penalty: exchanges of single rows, by their exact effect.

A mean moves with its rows. So a row x that leaves a cluster of n_a rows saves n_a / (n_a - 1) |x - m_a|^2,
and one that joins a cluster of n_b pays the price n_b / (n_b + 1) |x - m_b|^2. A sweep transfers each row
whose least price is below its saving, and updates both means at once. Sweeps repeat until none gains.

We depart from that in four ways.
- A vector of rows is screened at once, and only those that pass are judged with the means as they then are.
- A run of w equal rows moves as one, with w in the place of 1. On rounded data none of them gains alone.
- After the transfers, trimmed rows are swapped with kept ones, which leaves h as it is.
- At a temperature T, an exchange may lose up to T times an exponential variate. That is Metropolis's rule.
"""

import math

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.trimmed_kmeans.fit import assignment
from robfw_builtin.estimators.trimmed_kmeans.fit.assignment import Workspace, squared_distance
from robfw_builtin.estimators.trimmed_kmeans.fit.lloyd import MAX_STEPS, PROGRESS, is_same
from robfw_builtin.estimators.trimmed_kmeans.fit.means import move_to_means, relabel, within_squares
from robfw_builtin.numerics.compiled import inlined, vectorised
from robfw_builtin.numerics.lanes import WIDTH, filled, first_lane, if_label, if_less, load, store, where_less
from robfw_builtin.numerics.selection import find_cutoff

_PERIOD = 1024  # of a table of variates, read from a random offset: drawing them would cost more than a sweep
_EXPONENTIALS = np.resize(-np.log1p(-(np.arange(_PERIOD) ** 2 * math.sqrt(2) % 1)), _PERIOD + WIDTH)
_COPY_MARGIN = 4  # over the mean cluster size: a generous screen for what each further copy adds to a saving
_PARTNERS = 4  # kept rows that a trimmed one tries to replace: one misses ties, and all would be quadratic
_MAX_REPAIRS = 30  # each wins back 15 digits of a mean, and distances span at most 450
_FIRST_TEMPERATURE = 0.5  # in mean costs over sqrt(p), which is the scale of the differences between prices
_ANNEALED_SWEEPS = 4  # enough to cross the lowest barriers, at about the cost of the descent itself
_COOLING = 0.63  # so that the last of them has a quarter of the first temperature


@inlined
def _joining(work: Workspace, j: int, copies: float) -> float:
    return float(work.sizes[j] / (work.sizes[j] + copies))


@inlined
def _leaving(work: Workspace, j: int, copies: float) -> float:
    return float(work.sizes[j] / (work.sizes[j] - copies)) if work.sizes[j] > copies else 0.0


@inlined
def _transfer(work: Workspace, centers: Floats, row: int, j: int, allowed_loss: float) -> None:
    """Move a row and the copies that follow it to cluster j, unless that loses too much."""
    own, end, copies = work.labels[row], row + 1 + int(work.repeats[row]), 1.0
    for i in range(row + 1, end):
        copies += work.labels[i] == own
    saving = squared_distance(work.columns, row, centers, own) * _leaving(work, own, copies)
    price = squared_distance(work.columns, row, centers, j) * _joining(work, j, copies)
    if price - saving * PROGRESS < allowed_loss and work.sizes[own] > copies and own != j:
        for i in range(row, end):
            if work.labels[i] == own:
                relabel(work, centers, i, j)


@inlined
def _transfer_rows(work: Workspace, centers: Floats, temperature: float, offset: int, bias: float) -> None:
    """Screen the kept rows for transfers. `costs` is left with each row's price, for the swaps."""
    n = len(work.labels)
    for first in range(0, n, WIDTH):
        assignment.take_rows(work, first)
        labels, place = load(work.labels, first, n - first), (offset + first) % _PERIOD
        savings, prices, cheapest = filled(0.0), filled(np.inf), filled(0)
        for j in range(len(centers)):
            cost = assignment.squared_distances(work, centers, j)
            savings += if_label(labels, j, cost * _leaving(work, j, 1.0))
            price = cost * _joining(work, j, 1.0) + if_label(labels, j, np.inf)
            prices, cheapest = if_less(price, prices, price, prices), if_less(price, prices, j, cheapest)
        allowed, trimmed = load(_EXPONENTIALS, place, WIDTH) * temperature, if_label(labels, -1, 1.0)
        half = allowed / 2.0  # the two rows of a swap share the allowed loss
        staying = if_less(prices, savings, prices, savings) * bias + half
        entering = if_less(half, prices, prices - half, 0.0)
        store(work.costs, first, n - first, if_less(0.0, trimmed, entering, staying))
        store(work.candidates, 0, WIDTH, cheapest)
        savings += savings * load(work.repeats, first, n - first) * (_COPY_MARGIN * len(centers) / work.kept)
        passed = where_less(prices, savings + allowed) & where_less(trimmed, 1.0)  # a bit for each row
        passed &= (1 << min(n - first, WIDTH)) - 1
        while passed:
            lane = first_lane(passed)
            passed &= passed - 1
            allowed_loss = temperature * _EXPONENTIALS[place + lane]
            _transfer(work, centers, first + lane, work.candidates[lane], allowed_loss)


@inlined
def _list_candidates(work: Workspace) -> tuple[int, int]:
    """Trimming by `costs` would drop candidates[:leavers], and take in candidates[joiners:]."""
    labels, n = work.labels, len(work.labels)
    bits, surplus = find_cutoff(work.costs.view(np.int64), work.kept, work.cutoff[1])
    work.cutoff[1] = bits
    # If rows tie at the cutoff, any of those that are kept may leave.
    cutoff, leavers, joiners = np.int64(bits - (surplus > 0 and bits > 0)).view(np.float64), 0, n
    for first in range(0, n, WIDTH):
        beyond = where_less(cutoff, load(work.costs, first, n - first))
        misplaced = beyond ^ where_less(0.0, if_label(load(labels, first, n - first), -1, 1.0))
        while misplaced:
            row = first + first_lane(misplaced)
            misplaced &= misplaced - 1
            if labels[row] >= 0:
                work.candidates[leavers] = row
                leavers += 1
            else:
                joiners -= 1
                work.candidates[joiners] = row
    return leavers, joiners


@inlined
def _swap_rows(work: Workspace, centers: Floats, temperature: float, offset: int) -> None:
    """Offer each trimmed candidate y the place of a kept candidate x.

    Within one cluster of n_a rows, that changes the total by |y - m|^2 - |x - m|^2 - |x - y|^2 / n_a.
    """
    columns, (leavers, joiners) = work.columns, _list_candidates(work)
    for index in range(joiners, len(work.labels) if leavers else 0):
        joiner, cluster, price = work.candidates[index], 0, np.inf
        for j in range(len(centers)):
            offer = squared_distance(columns, joiner, centers, j) * _joining(work, j, 1.0)
            if offer < price:
                cluster, price = j, offer
        for place in range(leavers - 1, max(leavers - _PARTNERS, 0) - 1, -1):
            leaver = work.candidates[place]
            own = work.labels[leaver]
            saving, paid = squared_distance(columns, leaver, centers, own), price
            if own == cluster:
                paid /= _joining(work, own, 1.0)
                for d in range(len(columns)):
                    saving += (columns[d, leaver] - columns[d, joiner]) ** 2 / work.sizes[own]
            else:
                saving *= _leaving(work, own, 1.0)
            variates = _EXPONENTIALS[(offset + leaver) % _PERIOD] + _EXPONENTIALS[(offset + joiner) % _PERIOD]
            if paid - saving * PROGRESS < temperature * variates / 2:
                for turn in range(2):  # one call, since each is compiled in place
                    relabel(work, centers, leaver if turn else joiner, -1 if turn else cluster)
                leavers -= 1
                work.candidates[place] = work.candidates[leavers]
                break


@inlined
def _sweep(work: Workspace, centers: Floats, temperature: float, offset: int, bias: float) -> float:
    """Offer every row an exchange. Returns the new total cost."""
    _transfer_rows(work, centers, temperature, offset, bias)
    if work.kept < len(work.labels):
        _swap_rows(work, centers, temperature, offset)
    for _ in range(_MAX_REPAIRS):  # the sums lose their digits when an outlier leaves a cluster
        total = within_squares(work)
        if total < np.inf:
            return total
        assignment.assign(work, centers)
        move_to_means(work, centers)
    return np.inf


@vectorised
def hartigan(
    work: Workspace,
    centers: Floats,
    least: float,
    margin: float,
    anneals: bool,
    bias: float,
    rng: np.random.Generator,
) -> float:
    """From the centres' nearest rows, sweep until nothing gains. Returns the total cost.

    It gives up on coming back to the total `least`, or if the first sweep ends more than the share `margin`
    above it. With `anneals`, the next few have a temperature. A `bias` above 1 makes more kept rows
    candidates for a swap.
    """
    assignment.assign(work, centers)
    move_to_means(work, centers)
    total = lowest = np.inf
    temperature_share = _FIRST_TEMPERATURE / (work.kept * math.sqrt(len(work.columns)))
    for step in range(MAX_STEPS):
        before, temperature, offset = total, 0.0, 0
        is_annealed = anneals and 0 < step <= _ANNEALED_SWEEPS
        if is_annealed:
            lowest = min(lowest, total)
            temperature, offset = temperature_share * lowest, int(rng.random() * _PERIOD)
            temperature_share *= _COOLING
        total = _sweep(work, centers, temperature, offset, bias)
        is_behind = step == 0 and total > least * (1 + margin)
        if not is_annealed and (is_behind or is_same(total, least) or not total < before * PROGRESS):
            break
    return total
