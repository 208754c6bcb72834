"""Random starts for trimmed k-means, and random moves away from a solution."""

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.trimmed_kmeans.assignment import Workspace, assign
from robfw_builtin.estimators.trimmed_kmeans.concentration import copy_centers, place
from robfw_builtin.estimators.trimmed_kmeans.means import move_to_means
from robfw_builtin.numerics.compiled import helper, inlined
from robfw_builtin.numerics.lanes import WIDTH, Lanes, filled, if_label, load, store, summed

RULES = 4  # by which a row is drawn to become a centre
_ANY, _BY_COST, _BY_KEPT_COST, _TRIMMED = range(RULES)
_RIVALS = 8  # the most centres among which a swap chooses, since each takes a pass over the rows


@inlined
def _chances(work: Workspace, rule: int, first: int) -> Lanes:
    count = len(work.costs) - first
    costs, labels = load(work.costs, first, count), load(work.labels, first, count)
    if rule == _TRIMMED:
        return if_label(labels, -1, 1.0)
    return costs if rule == _BY_COST else costs - if_label(labels, -1, costs)


@helper
def _draw_row(work: Workspace, rule: int, rng: np.random.Generator) -> int:
    """By cost finds outliers, by kept cost finds missed clusters, and among the trimmed, tight groups."""
    n = len(work.costs)
    if rule != _ANY:
        total = filled(0.0)
        for first in range(0, n, WIDTH):
            total += _chances(work, rule, first)
        target = summed(total) * rng.random()
        for first in range(0, n, WIDTH):
            chances = _chances(work, rule, first)
            if target < summed(chances):
                store(work.block, 0, WIDTH, chances)
                for lane in range(WIDTH):
                    target -= work.block[lane]
                    if target < 0:
                        return first + lane
                break
            target -= summed(chances)
    return int(rng.random() * n)


@helper
def seed(work: Workspace, centers: Floats, style: int, rng: np.random.Generator) -> None:
    """Put every centre on a row, drawn by the rule `style`; for the last rule, by a mix of all four."""
    for j in range(len(centers)):
        rule = _ANY if j == 0 else style if style < _TRIMMED else int(rng.random() * RULES)
        if rule != _ANY:
            assign(work, centers[:j])
        place(centers, j, work.columns, _draw_row(work, rule, rng))


@helper
def _shake(work: Workspace, centers: Floats, rng: np.random.Generator) -> None:
    """Move each centre to the mean of a random part of its rows, which reaches the optima next door."""
    assign(work, centers)
    labels = work.labels
    share = 0.5 * rng.random() ** 2
    stride = np.uint64(rng.random() * 2.0**63) * np.uint64(2) + np.uint64(1)
    limit = np.uint64(share * 2.0**64)
    for i in range(len(labels)):
        mixed = np.uint64(i + 1) * stride
        mixed = (mixed ^ (mixed >> np.uint64(32))) * stride
        labels[i] = labels[i] if mixed < limit else -1
    move_to_means(work, centers)


@helper
def _relocate(work: Workspace, centers: Floats, j: int, rule: int, rng: np.random.Generator) -> None:
    """Take centre j away, and put it on a row that the others serve badly."""
    last = len(centers) - 1
    for d in range(centers.shape[1]):
        centers[j, d] = centers[last, d]
    if last and rule != _ANY:
        assign(work, centers[:last])
    place(centers, last, work.columns, _draw_row(work, rule if last else _ANY, rng))


@helper
def _swap(
    work: Workspace, origin: Floats, centers: Floats, first: int, rule: int, rng: np.random.Generator
) -> None:
    """Draw a row, and give it the centre that is least missed, so that one tight group can oust another."""
    k, columns = len(centers), work.columns
    assign(work, centers)
    row = _draw_row(work, rule, rng)
    own, chosen, least = work.labels[row], first, np.inf
    for index in range(first, first + min(k, _RIVALS)):
        j = index % k
        if j != own:
            place(centers, j, columns, row)
            total = assign(work, centers)
            copy_centers(centers, origin)
            if total < least:
                chosen, least = j, total
    place(centers, chosen, columns, row)


@helper
def perturb(
    work: Workspace, origin: Floats, centers: Floats, move: int, phase: int, rng: np.random.Generator
) -> bool:
    """Set `centers` one move away from `origin`, and say whether that was a relocation.

    The moves cycle: swap, relocate, shake, relocate. From any `phase`, successive relocations pair every
    centre with every rule.
    """
    k, turn = len(centers), phase + move // 2
    copy_centers(centers, origin)
    if move % 4 == 0:
        _swap(work, origin, centers, turn % k, _TRIMMED if turn // 2 % 2 else _BY_COST, rng)
    elif move % 4 == 2 or (k == 1 and move % 4 == 3):
        _shake(work, centers, rng)
    else:
        _relocate(work, centers, turn % k, (turn // k + turn % k) % RULES, rng)
        return True
    return False
