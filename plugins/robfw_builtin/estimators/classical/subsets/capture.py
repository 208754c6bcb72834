"""The search for a subset that a tight cluster has captured.

The cluster fills most of the subset at almost no cost. The fit can then turn about it, and the few other rows
that it needs can be chosen in very many ways, each a local optimum.
"""

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.classical.subsets.levels import SAME, Level, Pool
from robfw_builtin.estimators.classical.subsets.rows import blank_weights, whitening

_BUNCHED = 0.6  # the median leverage over the mean, as a share of what it is for Normal rows
_ROUNDS, _RECURRENCES = 20, 5
_LONGEST, _ENTRIES_PER_STEP = 40, 100  # steps of one annealing run; small tables need fewer
# A run first fits a number of rows for each column in this range, and at last this share of the subset.
_HOT_ROWS, _COLD_SHARE = (2, 6), 0.6


def is_captured(level: Level, weights: Floats) -> bool:
    """Whether most of the subset's rows are bunched together in the carriers."""
    table = level.table
    if (freedom := table.carriers - 1) < 1:
        return False
    matrix, columns = whitening(table, weights)
    whitened = matrix[: table.carriers] @ columns.take(np.flatnonzero(weights), axis=1)
    leverages = np.square(whitened - whitened.mean(axis=1, keepdims=True)).sum(axis=0)
    usual = (1 - 2 / (9 * freedom)) ** 3  # Wilson and Hilferty's median of chi-squared, over its mean
    return bool(np.median(leverages) < _BUNCHED * usual * leverages.mean())


def annealed(level: Level, pool: Pool, runs: int, rng: np.random.Generator) -> Pool:
    """Rounds of annealing runs from the best subset, until enough of them have come back to it.

    Each step fits a random part of the subset. The part grows, and so the noise in the fit dies down.
    """
    n, width, quota = level.table.rows, len(level.table.columns), level.goal.quota
    steps = min(_LONGEST, 1 + n * width // _ENTRIES_PER_STEP)
    hot = np.minimum(np.linspace(*_HOT_ROWS, runs) * width / quota, _COLD_SHARE)
    shares, reached = np.geomspace(hot[:, None], _COLD_SHARE, steps), 0
    for _ in range(_ROUNDS):
        ends = blank_weights(level.table, runs)
        ends[:] = pool.weights[0]
        for share in shares:
            ends *= rng.random(ends.shape, dtype=np.float32) < share
            level.improve(ends, steps=1)
        objectives = level.improve(ends, exchanging=True)
        if objectives.min() < pool.objectives[0] - SAME:
            first = int(np.argmax(objectives <= objectives.min() + SAME))
            pool, reached = Pool(ends[first : first + 1], objectives[first : first + 1]), 0
        reached += int(np.count_nonzero(objectives <= pool.objectives[0] + SAME))
        if reached >= _RECURRENCES or pool.objectives[0] == -np.inf:
            break
    return pool
