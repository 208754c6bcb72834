"""Exchanges of single rows, for trimmed k-means with the squared penalty.

A concentration step ignores that a mean moves with its rows. Counting that, as Hartigan does, a row that
leaves a cluster of m saves m/(m-1) times its cost, and one that joins pays m/(m+1) times. A sweep screens all
rows at once by those prices, and then makes the likely exchanges one by one, each judged afresh. A run of w
copies changes its cluster as one, with w in the place of 1, since on rounded data none could gain alone.

At a temperature above 0, an exchange may lose up to that temperature times an exponential variate, which is
Metropolis's rule.
"""

import math

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.trimmed_kmeans.assignment import (
    Workspace,
    assign,
    squared_distance,
    squared_distances,
    take_rows,
)
from robfw_builtin.estimators.trimmed_kmeans.concentration import GAIN, PROGRESS
from robfw_builtin.estimators.trimmed_kmeans.means import follow_rows, relabel, within_squares
from robfw_builtin.numerics.compiled import inlined, vectorised
from robfw_builtin.numerics.lanes import WIDTH, filled, first_lane, if_label, if_less, load, store, where_less
from robfw_builtin.numerics.selection import find_cutoff

_PERIOD = 1024
# Drawing a variate for each row would cost more than the sweep, so sweeps read these from a random place.
_EXPONENTIALS = np.resize(-np.log1p(-(np.arange(_PERIOD) ** 2 * math.sqrt(2) % 1)), _PERIOD + WIDTH)
_MAX_SWEEPS = 1000
_RUN_BIAS = 4  # over a cluster's mean size: a generous guess at what each further copy adds to the saving
_PARTNERS = 4  # kept rows with which a trimmed one tries to trade places
_REPAIRS = 30  # concentration steps; each wins back 15 digits of a mean
# The first temperature is in mean costs over the root of the columns, as are the differences between prices.
_HOT, _COOLING, _WARM_SWEEPS = 0.5, 0.63, 4


@inlined
def _joining(work: Workspace, j: int, copies: float) -> float:
    return float(work.sizes[j] / (work.sizes[j] + copies))


@inlined
def _leaving(work: Workspace, j: int, copies: float) -> float:
    return float(work.sizes[j] / (work.sizes[j] - copies)) if work.sizes[j] > copies else 0.0


@inlined
def _transfer(work: Workspace, centers: Floats, temperature: float, phase: int, bias: float) -> None:
    """Move rows between clusters.

    `costs` is left with the price of keeping each row, which for those now kept is multiplied by `bias`.
    """
    columns, offers, n = work.columns, work.nominees, len(work.labels)
    for first in range(0, n, WIDTH):
        take_rows(work, first)
        labels, place = load(work.labels, first, n - first), (phase + first) % _PERIOD
        savings, prices, cheapest = filled(0.0), filled(np.inf), filled(0)
        for j in range(len(centers)):
            cost = squared_distances(work, centers, j)
            savings += if_label(labels, j, cost * _leaving(work, j, 1.0))
            price = cost * _joining(work, j, 1.0) + if_label(labels, j, np.inf)
            prices, cheapest = if_less(price, prices, price, prices), if_less(price, prices, j, cheapest)
        allowed, trimmed = load(_EXPONENTIALS, place, WIDTH) * temperature, if_label(labels, -1, 1.0)
        staying = if_less(prices, savings, prices, savings) * bias + allowed * 0.5
        entering = if_less(allowed * 0.5, prices, prices - allowed * 0.5, 0.0)
        store(work.costs, first, n - first, if_less(0.0, trimmed, entering, staying))
        store(offers, 0, WIDTH, cheapest)
        savings += savings * load(work.repeats, first, n - first) * (_RUN_BIAS * len(centers) / work.kept)
        lanes = where_less(prices, savings + allowed) & where_less(trimmed, 1.0)
        lanes &= (1 << min(n - first, WIDTH)) - 1
        while lanes:
            lane = first_lane(lanes)
            lanes &= lanes - 1
            row, j = first + lane, offers[lane]
            own, end, copies = work.labels[row], row + 1 + int(work.repeats[row]), 1.0
            for i in range(row + 1, end):
                copies += work.labels[i] == own
            saving = squared_distance(columns, row, centers, own) * _leaving(work, own, copies)
            loss = squared_distance(columns, row, centers, j) * _joining(work, j, copies) - saving * PROGRESS
            if loss < temperature * _EXPONENTIALS[place + lane] and work.sizes[own] > copies and own != j:
                while row < end:
                    if work.labels[row] == own:
                        relabel(work, centers, row, j)
                    row += 1


@inlined
def _nominate(work: Workspace) -> tuple[int, int]:
    """Trimming by price would drop the nominees up to the first index, and take in those from the second."""
    labels, n = work.labels, len(work.labels)
    bits, surplus = find_cutoff(work.costs.view(np.int64), work.kept, work.cutoff[1])
    work.cutoff[1] = bits
    # If rows tie at the cutoff, any of those that are kept may leave.
    cutoff, leavers, joiners = np.int64(bits - (surplus > 0 and bits > 0)).view(np.float64), 0, n
    for first in range(0, n, WIDTH):
        dear = where_less(cutoff, load(work.costs, first, n - first))
        lanes = dear ^ where_less(0.0, if_label(load(labels, first, n - first), -1, 1.0))
        while lanes:
            row = first + first_lane(lanes)
            lanes &= lanes - 1
            if labels[row] >= 0:
                work.nominees[leavers] = row
                leavers += 1
            else:
                joiners -= 1
                work.nominees[joiners] = row
    return leavers, joiners


@inlined
def _trade(work: Workspace, centers: Floats, temperature: float, phase: int) -> None:
    """Let trimmed rows trade places with kept ones, by the prices in `costs`."""
    columns, nominees = work.columns, work.nominees
    leavers, joiners = _nominate(work)
    for index in range(joiners, len(work.labels) if leavers else 0):
        joiner, cluster, price = nominees[index], 0, np.inf
        for j in range(len(centers)):
            offer = squared_distance(columns, joiner, centers, j) * _joining(work, j, 1.0)
            if offer < price:
                cluster, price = j, offer
        for place in range(leavers - 1, max(leavers - _PARTNERS, 0) - 1, -1):
            leaver = nominees[place]
            own = work.labels[leaver]
            saving, paid = squared_distance(columns, leaver, centers, own), price
            if own == cluster:
                paid /= _joining(work, own, 1.0)
                for d in range(len(columns)):
                    saving += (columns[d, leaver] - columns[d, joiner]) ** 2 / work.sizes[own]
            else:
                saving *= _leaving(work, own, 1.0)
            allowed = _EXPONENTIALS[(phase + leaver) % _PERIOD] + _EXPONENTIALS[(phase + joiner) % _PERIOD]
            if paid - saving * PROGRESS < temperature * allowed / 2:
                for turn in range(2):
                    relabel(work, centers, leaver if turn else joiner, -1 if turn else cluster)
                leavers -= 1
                nominees[place] = nominees[leavers]
                break


@inlined
def _sweep(work: Workspace, centers: Floats, temperature: float, phase: int, bias: float) -> float:
    """Offer every row an exchange. Returns the new total cost."""
    _transfer(work, centers, temperature, phase, bias)
    if work.kept < len(work.labels):
        _trade(work, centers, temperature, phase)
    for _ in range(_REPAIRS):  # the sums lose their digits when an outlier leaves a cluster
        total = within_squares(work)
        if total < np.inf:
            return total
        assign(work, centers)
        follow_rows(work, centers)
    return np.inf


@vectorised
def exchange_rows(
    work: Workspace,
    centers: Floats,
    least: float,
    margin: float,
    warming: bool,
    bias: float,
    rng: np.random.Generator,
) -> float:
    """Sweep until nothing gains, and return the total cost. The centres must be the clusters' means.

    One function holds every kind of sweep, since passing the workspace costs a tenth of a small one.

    Parameters
    ----------
    least, margin
        Give up on coming back to that total, or if the first sweep ends more than this share above it.
    warming
        Whether the next few sweeps are warm, which carries the clusters over the lowest barriers.
    bias
        Above 1, trades are tried that the prices alone would not suggest.
    """
    total = lowest = np.inf
    heat = _HOT / (work.kept * math.sqrt(len(work.columns)))
    for step in range(_MAX_SWEEPS):
        before, temperature, phase = total, 0.0, 0
        is_warm = warming and 0 < step <= _WARM_SWEEPS
        if is_warm:
            lowest = min(lowest, total)
            temperature, phase, heat = heat * lowest, int(rng.random() * _PERIOD), heat * _COOLING
        total = _sweep(work, centers, temperature, phase, bias)
        is_back, is_behind = least * GAIN <= total <= least / GAIN, step == 0 and total > least * (1 + margin)
        if not is_warm and (is_back or is_behind or not total < before * PROGRESS):
            break
    return total
