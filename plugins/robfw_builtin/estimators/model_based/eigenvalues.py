"""The eigenvalue-ratio restriction (Fritz, García-Escudero and Mayo-Iscar 2013).

Component j has the weight n_j, and its free scatter has the eigenvalues d_jl. The best scatters within the
ratio c keep their eigenvectors, and have the eigenvalues clipped to [m, c m], for the m that minimises

    sum over j and l of n_j (log λ_jl + d_jl / λ_jl),    with λ_jl = min(max(d_jl, m), c m).

That m is the weighted mean of the d_jl below m and of the d_jl / c above it. The paper tries all 2kp + 1
intervals in which those sets are fixed. We iterate the mean instead, within a bracket. It is Newton's method
on a piecewise linear function, so it ends exactly, and from a good guess in a step or two.
"""

import math

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.model_based.limits import HUGE, MAX_NEWTON_STEPS, TINY
from robfw_builtin.numerics.compiled import helper, kernel

_TOLERANCE = 1e-14  # relative: the rounding error of the mean


@helper
def best_threshold(
    d: Floats, weights: Floats, ratio: float, floor: float, guess: float, zeros: float
) -> float:
    """The best m that is at least `floor`. `d` is (k, p), and each component has `zeros` further d of 0."""
    m, below, above, inverse = guess, floor / 2, HUGE, 1 / ratio
    for _ in range(MAX_NEWTON_STEPS):
        weight = total = 0.0
        for j in range(len(d)):
            count, clipped = zeros, 0.0
            for a in range(d.shape[1]):
                value, shrunk = d[j, a], d[j, a] * inverse
                count += (value <= m) + (shrunk > m)
                clipped += (value if value <= m else 0.0) + (shrunk if shrunk > m else 0.0)
            weight += weights[j] * count
            total += weights[j] * clipped
        mean = max(total / weight, floor) if weight else m
        if abs(mean - m) <= _TOLERANCE * m:
            break
        below, above = (m, above) if mean > m else (below, m)
        m = mean if below < mean < above else math.sqrt(below) * math.sqrt(above)
    return m


@kernel
def best_thresholds(d: Floats, weights: Floats, ratio: float) -> Floats:
    """The same for each of a batch, with no floor."""
    thresholds = np.empty(len(d))
    for index in range(len(d)):
        guess = max(d[index].max() / ratio, TINY)
        thresholds[index] = best_threshold(d[index], weights[index], ratio, TINY, guess, 0.0)
    return thresholds
