"""Stochastic annealing of a subset that a tight cluster has captured. It is our own addition.

The cluster fills most of the subset at almost no cost. The fit can then turn about it, and the few other rows
that it needs can be chosen in very many ways, each a local optimum. A run makes C-steps that each fit only a
random part of the subset. The part grows, and so the noise in the fit dies down, as a temperature would.
"""

from collections.abc import Iterator

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.classical.subsets.candidates import TOLERANCE, Candidates, SearchSample
from robfw_builtin.estimators.classical.subsets.workspace import zero_weights
from robfw_builtin.search import Best, restart

# These were set by trial on samples with 35% of their rows in a cluster (benchmarks/classical.py captured).
_CAPTURED_RATIO = 0.6  # of the median leverage to the mean, over that ratio for Normal rows
_FIRST_ROWS = (2, 6)  # for each column, in a run's first step: the least and most among a batch of runs
_LAST_SHARE = 0.6  # of the subset, in its last step. With more, a step seldom leaves a local optimum.
_MAX_STEPS = 40  # of one run, so that its part grows by about a tenth in each
_ENTRIES_PER_STEP = 100  # a small sample has few local optima, and needs fewer steps
_MAX_BATCHES = 20  # bounds the time at about 30 plain searches


def is_captured(sample: SearchSample, weights: Floats) -> bool:
    """Whether most of the subset's rows are bunched together in the carriers."""
    carriers = sample.work.carriers
    matrix, columns = sample.whitening(weights)
    whitened = matrix[:carriers] @ columns.take(np.flatnonzero(weights), axis=1)
    if not (freedom := np.count_nonzero(np.ptp(whitened, axis=1))):  # the column of ones does not vary
        return False
    leverages = np.square(whitened - whitened.mean(axis=1, keepdims=True)).sum(axis=0)
    usual = (1 - 2 / (9 * freedom)) ** 3  # Wilson and Hilferty's median of chi-squared, over its mean
    return bool(np.median(leverages) < _CAPTURED_RATIO * usual * leverages.mean())


def annealed(sample: SearchSample, start: Candidates, batch: int, rng: np.random.Generator) -> Candidates:
    """Batches of runs, each from the best subset so far, until that has recurred."""
    steps = min(_MAX_STEPS, 1 + sample.n * sample.width // _ENTRIES_PER_STEP)
    first = np.minimum(np.linspace(*_FIRST_ROWS, batch) * sample.width / sample.coverage.h, _LAST_SHARE)
    schedule = np.geomspace(first[:, None], _LAST_SHARE, steps)

    def runs(best: Candidates) -> Iterator[Candidates]:
        while best.objective > -np.inf:
            weights = zero_weights(sample.work, batch)
            weights[:] = best.weights[0]
            for shares in schedule:
                weights *= rng.random(weights.shape, dtype=np.float32) < shares
                sample.improve(weights, steps=1)
            objectives = sample.improve(weights, swaps=True)
            for run in np.argsort(np.round(objectives / TOLERANCE), kind="stable"):
                found = Candidates(weights[[run]], objectives[[run]])
                best = found if found.objective < best.objective - TOLERANCE else best
                yield found

    before = Best(start, start.objective, times_reached=0)
    most = batch * _MAX_BATCHES
    return restart(
        runs(start), lambda each: each.objective, max_searches=most, tolerance=TOLERANCE, first=before
    ).solution
