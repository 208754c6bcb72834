"""The search for few rows whose deletion breaks a clustering.

A partition changes all at once, so there is no slope to follow. The search tries orders of deletion that
shrink a cluster, draw two together or hollow one out, and then shortens the best set.
"""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

import robfw
from robfw import Floats, Ints
from robfw_builtin.deletion.question import failures_ignored
from robfw_builtin.deletion.search import affordable_fits, smallest_by_trial
from robfw_builtin.problems.partitions import clusters_in

_EXCHANGE_SHARE = 1 / 3  # of the fits, for trading two rows of the set for one other
_NEXT_IN_LINE = 3  # rows of an order, from which that one is drawn


def breaking_rows(
    estimator: robfw.Estimator, criterion: robfw.Criterion, rng: np.random.Generator
) -> tuple[list[int], str] | None:
    """The smallest set found whose refit the criterion calls broken, and the cause that it gives."""
    sample, fits = criterion.clean, affordable_fits(criterion.clean)

    @functools.cache
    def cause(rows: frozenset[int]) -> str | None:
        with failures_ignored():
            return criterion.cause(left := sample.delete(sorted(rows)), estimator.fit(left))
        return None

    def breaks(rows: list[int]) -> bool:
        return bool(rows and cause(frozenset(rows)))

    best: list[int] | None = None
    orders = [order.tolist() for order in _orders(np.nan_to_num(sample.x), criterion.clean_fit.labels)]
    for order in orders:
        longest = len(order) if best is None else min(len(order), len(best) - 1)
        # A long prefix may break nothing where a shorter one does, as when a cluster must survive to merge.
        sizes = (longest + 1 - 2**j for j in range(longest.bit_length()))
        if high := next((size for size in sizes if breaks(order[:size])), 0):
            low = 0
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (low, middle) if breaks(order[:middle]) else (middle, high)
            best = order[:high]
    for row in (best or [])[: int(fits / 2)]:
        best = fewer if best and breaks(fewer := [each for each in best if each != row]) else best
    for _ in range(int(_EXCHANGE_SHARE * fits) if best else 0):
        assert best
        taken, order = set(best), orders[rng.integers(len(orders))]
        if len(best) > 1 and (offers := [row for row in order if row not in taken][:_NEXT_IN_LINE]):
            traded = [*rng.permutation(best)[2:].tolist(), int(rng.choice(offers))]
            best = traded if breaks(traded) else best
    best = smallest_by_trial(len(sample.x), len(best or sample.x), fits, breaks) or best
    return (best, str(cause(frozenset(best)))) if best else None


def _orders(x: Floats, labels: Ints) -> Iterator[Ints]:
    clusters = sorted((np.flatnonzero(labels == each) for each in clusters_in(labels)), key=len)
    centers = np.array([x[rows].mean(axis=0) for rows in clusters])

    def descending(rows: Ints, scores: Floats) -> Ints:
        return rows[np.argsort(-scores, kind="stable")]

    for rows, center in zip(clusters, centers, strict=True):
        offsets = x[rows] - center
        distances, along = np.linalg.norm(offsets, axis=1), offsets @ np.linalg.svd(offsets, False)[2][0]
        yield from (descending(rows, each) for each in (distances, -distances, along, -along, -np.abs(along)))
        for nearest in np.argsort(np.linalg.norm(centers - center, axis=1))[1:2]:
            other, away = clusters[nearest], center - centers[nearest]
            yield descending(rows, offsets @ away)
            both = np.concatenate([offsets @ away, (centers[nearest] - x[other]) @ away])
            yield descending(np.concatenate([rows, other]), both)
    yield np.array(list(itertools.chain(*clusters)), dtype=np.int64)  # for when several must break
