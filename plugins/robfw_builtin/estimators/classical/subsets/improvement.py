"""Iterated local search: restarts near the best candidate, for as long as they gain.

They begin at random neighbours of it, or come from stochastic annealing, which is our own addition for an LTS
subset that a tight cluster has captured. The cluster fills most of the subset at almost no cost. The fit can
then turn about it, and the few other rows that it needs can be chosen in very many ways, each a local
optimum. Rows of heavy-tailed carriers do much the same.
"""

import math

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.classical.subsets.candidates import (
    FINAL_TOLERANCE,
    SAME,
    Candidates,
    SearchSample,
)
from robfw_builtin.estimators.classical.subsets.lockstep import Plan, in_lockstep
from robfw_builtin.estimators.classical.subsets.many_rows import band_for_swaps
from robfw_builtin.estimators.classical.subsets.multistart import plan_for
from robfw_builtin.numerics.lanes import NARROW

_BAND_ROWS = 1000  # neighbouring optima differ in about as many rows, whatever n is
_TENURE = 12  # the longest that a new search has, since these swaps must get further

_LEAST_PART = 1.3  # rows for each column
_GREATEST_PART = 0.6  # of a candidate's rows. With more, a step seldom leaves its optimum,
_MOST = 0.8  # unless other rows are added
_ADDED = 1.5  # rejected rows on average, since several seldom suit one fit

# These were set by trial on samples with 35% of their rows in a cluster, or with heavy tails.
_MIN_ANNEALED_ROWS = 300  # among fewer, swaps alone do as well. For the MCD they do so among any number.
_UNEVEN = 0.6  # the evenness of the leverages below which a subset is annealed
_CAPTURED = 0.22  # and that below which the fit can turn so far that no band holds the rows that move
_FIRST_ROWS = (2, 6)  # for each column, in a run's first step: the least and most among the lanes
_ANNEALING_STEPS = 40  # so that the part grows by about a tenth in each
_ANNEALING_FAILURES = 2  # batches of runs in a row that gain nothing


def improved(
    sample: SearchSample, best: Candidates, rng: np.random.Generator, *, in_band: bool, may_anneal: bool
) -> Candidates:
    """`in_band`, only rows near the cutoff move, which is quick among many rows and safe beside far ones."""
    if best.objective == -math.inf or (in_band and sample.coverage.biweight):
        return best
    is_lts = sample.work.carriers < sample.width and not sample.coverage.biweight
    may_anneal &= is_lts and sample.n >= _MIN_ANNEALED_ROWS
    evenness = _evenness(sample, best.weights[0]) if may_anneal else 1.0
    restarts, tries = (_annealed, _ANNEALING_FAILURES) if evenness < _UNEVEN else (_neighbours, 1)
    failures, count = 0, _BAND_ROWS
    if evenness < _CAPTURED and sample.n > count:
        tries, count = 2 * tries, sample.n
    while failures < tries and best.objective > -math.inf:
        weights = best.weights[:1].copy()
        if not in_band:
            rows, near, start = np.arange(sample.n), sample, weights[0]
        elif band := band_for_swaps(sample, weights[0], count):
            rows, near, start = band
        else:
            break
        ends = in_lockstep(near, restarts(near, start, rng), plan_for(near, 0, _TENURE), rng)
        weights[:, rows] = ends.best()[:, : near.n]
        found = sample.best([weights], 1, tolerance=FINAL_TOLERANCE)
        best, failures = (found, 0) if found.objective < best.objective - SAME else (best, failures + 1)
    return best


def _neighbours(sample: SearchSample, weights: Floats, rng: np.random.Generator) -> Floats:
    """Every other start is a part of the candidate's rows, from over half of them to an elemental set.

    The rest have most of its rows and a few that it rejects, to which the fit jumps if they have leverage.
    """
    least = min(_LEAST_PART * sample.width / sample.coverage.h / _GREATEST_PART, 1.0)
    shares, is_kept = _GREATEST_PART * least ** rng.random((NARROW, 1)), weights[: sample.n] > 0
    chances = shares * is_kept
    chances[1::2] = np.where(is_kept, _MOST, _ADDED / max(sample.n - int(is_kept.sum()), 1))
    starts = weights[None].repeat(NARROW, axis=0)
    starts[:, : sample.n] = rng.random(chances.shape) < chances
    return starts


def _annealed(sample: SearchSample, weights: Floats, rng: np.random.Generator) -> Floats:
    """C-steps that each fit only a random part of the subset. It grows, and so the noise dies down."""
    first = np.linspace(*_FIRST_ROWS, NARROW) * sample.width / sample.coverage.h
    for shares in np.geomspace(first.clip(max=_GREATEST_PART)[:, None], _GREATEST_PART, _ANNEALING_STEPS):
        is_fitted = rng.random((NARROW, weights.shape[-1]), dtype=np.float32) < shares
        is_fitted[:, sample.n :] = True
        weights = in_lockstep(sample, weights * is_fitted, Plan(0, False, 1), rng).weights
    return weights


def _evenness(sample: SearchSample, weights: Floats) -> float:
    """The subset's median leverage over its mean one, as a share of that ratio for Normal carriers."""
    matrix, columns = sample.whitening(weights)
    whitened = matrix[: sample.work.carriers] @ columns.take(np.flatnonzero(weights), axis=1)
    if not (freedom := np.count_nonzero(np.ptp(whitened, axis=1))):  # the column of ones does not vary
        return 1.0
    leverages = np.square(whitened - whitened.mean(axis=1, keepdims=True)).sum(axis=0)
    usual = (1 - 2 / (9 * freedom)) ** 3  # Wilson and Hilferty's median of chi-squared, over its mean
    return float(np.median(leverages) / (usual * leverages.mean()))
