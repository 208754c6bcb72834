"""The influence function from refits: how copies of one row move the fit of even rows, over their share.

That share is four times as great among a quarter as many rows, which shows what its not being 0 does.
"""

import math
from typing import NamedTuple

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.theory.refits.variance import SMALLER, RefittedLaw
from robfw_builtin.theory.rows import EvenRows

_SHARE = 1 / 256  # of the larger samples: fewer copies would drown in a rough estimator's jitter
_SAMPLES = 2  # of each size, at effort 1. Their spread is the jitter.
_CHECKS = 16  # further samples for the greatest influence, since the search has favoured lucky jitter
_STANDARD_ERRORS = 3
_SMOOTH = 0.2  # a greater relative change with the share means a jump nearby, and is not extrapolated
_STARTS, _STRETCHES = 12, (1, 2, 5, 16)  # rows of the population, and how far out each is also tried
_ROUNDS, _TRIES = 8, 5
_LEADERS = 4  # starts that are checked beside the climb's end, which jitter may have led astray
_FAR = 1e4, 1e8  # stretches between which only an unbounded influence still grows
_GROWING = 1.5  # a ratio that shows it. Along a ridge, a quarter of the share doubles the greatest influence.


class Influence(NamedTuple):
    curves: Floats  # (rows, names)
    curve_errors: Floats
    greatest: float
    greatest_error: float


class _Samples:
    """Even samples of one size, with their fits."""

    def __init__(self, law: RefittedLaw, rows: EvenRows, size: int, seeds: range) -> None:
        self._refit, self._copies = law.refit, round(_SHARE * law.rows)
        self._kept = np.isin(law.refit.names, law.names)
        self._fitted = [(x := rows.draw(size, seed), seed, law.refit(x, seed)) for seed in seeds]

    def influence(self, points: Floats) -> Floats:
        """(samples, points, names)"""
        points = self._refit.columns.nearest(points)
        found = [
            [
                (self._refit(np.vstack([x, np.tile(point, (self._copies, 1))]), seed) - before)
                * (len(x) / self._copies + 1)
                for point in points
            ]
            for x, seed, before in self._fitted
        ]
        return np.array(found)[:, :, self._kept]


def influence_by_refits(
    law: RefittedLaw, chosen: list[int], grid: Floats, effort: float, seed: int
) -> Influence:
    """On the grid, and the greatest length anywhere of the influence on the parameters at these indices."""
    rows, count = EvenRows(law.population), max(_SAMPLES, round(_SAMPLES * effort))
    first = np.random.default_rng(seed).integers(2**31)
    seeds, sizes = range(first, first + count + _CHECKS), (law.rows // SMALLER, law.rows)
    samples = [_Samples(law, rows, size, seeds[:count]) for size in sizes]
    small, large = (each.influence(grid) for each in samples)
    change = large.mean(axis=0) - small.mean(axis=0)
    curves = large.mean(axis=0) + np.where(
        np.abs(change) < _SMOOTH * np.abs(large.mean(axis=0)), change, 0
    ) / (SMALLER - 1)
    jitter = np.sqrt(large.var(axis=0, ddof=1).mean(axis=0) / count)  # pooled, since there are few samples
    errors = np.abs(change) + _STANDARD_ERRORS * np.maximum(
        jitter, large.std(axis=0, ddof=1) / math.sqrt(count)
    )

    def lengths(found: Floats) -> Floats:
        sizes: Floats = np.hypot.reduce(found.mean(axis=0)[:, chosen], axis=1, initial=0.0)
        return np.where(np.isnan(sizes), np.inf, sizes)

    starts, part = rows.draw(_STARTS, seeds[0]), law.population.parts[law.population.weights.argmax()]
    standard = np.linalg.solve(part.root, (starts - part.center).T).T
    # A regression's influence is greatest on a ridge, where the carriers are far out and the residual is not.
    ways = np.ones((1 + law.refit.problem.has_response, len(part.center)))
    ways[1:, -1] = 0
    points = np.vstack(
        [part.center + standard * np.power(by, way) @ part.root.T for by in _STRETCHES for way in ways]
    )
    far, farthest = (
        lengths(samples[1].influence(part.center + by * (starts[:3] - part.center))).max() for by in _FAR
    )
    if farthest > _GROWING * max(far, lengths(large).max(), math.sqrt(np.diag(law.covariance)[chosen].sum())):
        return Influence(curves, errors, math.inf, math.nan)

    peaks, rng = [], np.random.default_rng(seed)
    for size, each, on_grid in zip(sizes, samples, (small, large), strict=True):
        tried, found = np.vstack([grid, points]), np.append(lengths(on_grid), lengths(each.influence(points)))
        leaders = np.argsort(found)[-_LEADERS:]
        for step in 0.7 ** np.arange(_ROUNDS):
            moves = tried[found.argmax()] + step * rng.normal(size=(_TRIES, len(part.center))) @ part.root.T
            tried, found = np.vstack([tried, moves]), np.append(found, lengths(each.influence(moves)))
        checked = _Samples(law, rows, size, seeds[count:]).influence(tried[[*leaders, found.argmax()]])
        best = lengths(checked).argmax()
        peaks.append(float(lengths(checked)[best]))
        spread = np.std([lengths(one[None])[best] for one in checked], ddof=1)
    coarse, fine = peaks
    if fine > _GROWING * coarse:
        return Influence(curves, errors, math.inf, math.nan)
    noise, change_in_peak = float(spread) / math.sqrt(_CHECKS), fine - coarse
    # The search may also have been misled, by the jitter of its own few samples.
    error = abs(change_in_peak) + _STANDARD_ERRORS * noise + float(spread) / math.sqrt(count)
    if error > fine and coarse > _GROWING * fine:
        raise robfw.NotApplicable(
            f"refits give no influence: its greatest is {fine:.3g} for a share of {_SHARE:.1%} at one point, "
            f"and {coarse:.3g} for {SMALLER * _SHARE:.1%}, as if so little breaks the estimator"
        )
    is_trend = _STANDARD_ERRORS * noise < abs(change_in_peak) < _SMOOTH * fine
    return Influence(curves, errors, fine + is_trend * change_in_peak / (SMALLER - 1), error)
