"""The overlap of skewed or heavy-tailed clusters, by quasi-Monte Carlo with importance sampling.

Rows of a pair are misclassified where neither density is much the greater. So points are drawn from a
bridge, which is about f**t * g**(1 - t), and a small overlap takes no more of them than a large one.
"""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.distributions.skewed import Skewed
from robfw_builtin.numerics.quadrature import in_cube

SCRAMBLES = 16  # independent estimates, from which a standard error follows
LEAST_SIZE = 128  # points for a pair in each of them
_POWERS = np.linspace(0.02, 0.98, 49)[:, None]  # the values of t that are tried
_LEAST_CHI_SQUARE = 1e-100  # keeps a point's squared distance finite


def sampled_chances(clusters: Sequence[Skewed], weights: Floats, sizes: Ints, scrambles: int) -> Floats:
    """Independent estimates of the misclassification matrix, as (scrambles, k, k).

    The clusters have the same skew and `df`. `sizes` has each pair's number of points, a power of 2, in the
    order of `itertools.combinations`.
    """
    k, pairs = len(clusters), list(itertools.combinations(range(len(clusters)), 2))
    bridges = [_bridges(clusters[i], clusters[j], np.log(weights[i] / weights[j])) for i, j in pairs]
    points = _few_points if sizes.max() == LEAST_SIZE else _spherical_points
    chances = np.zeros((scrambles, k, k))
    for seed in range(scrambles):
        standard = points(len(clusters[0].center), clusters[0].df, int(sizes.max()), seed)
        for (i, j), proposals, size in zip(pairs, bridges, sizes, strict=True):
            shares = zip(proposals, np.split(standard[:size], len(proposals)), strict=True)
            x = np.concatenate([each.center + z @ each.axes.T for each, z in shares])
            proposed = functools.reduce(np.logaddexp, [each.log_density(x) for each in proposals])
            one, other = clusters[i].log_density(x), clusters[j].log_density(x)
            to_other = other - one > np.log(weights[i] / weights[j])
            ratios = np.exp(np.where(to_other, one, other) - proposed) * len(proposals) / size
            chances[seed, i, j], chances[seed, j, i] = ratios @ to_other, ratios @ ~to_other
    return chances


def _spherical_points(columns: int, df: float | None, size: int, seed: int) -> Floats:
    from scipy import special

    uniform = in_cube(size, columns + 1, seed)
    if df is None:
        return np.asarray(special.ndtri(uniform[:, :-1]))
    # Sobol points are most even in their first coordinates, which go to the radius and the first axis.
    chi_square = np.maximum(special.chdtri(df, uniform[:, :1]), _LEAST_CHI_SQUARE)
    return np.asarray(special.ndtri(uniform[:, 1:]) * np.sqrt(df / chi_square))


_few_points = functools.lru_cache(SCRAMBLES)(_spherical_points)  # a solver asks for them again and again


def _bridges(one: Skewed, other: Skewed, log_odds: float) -> list[Skewed]:
    """That of the long halves, which bounds the weights, and that of the halves that face each other."""
    if not one.skew:
        return [_bridge(one, other, 1.0, 1.0, log_odds)]
    halves = itertools.product((one.long, one.short), (other.long, other.short))
    bridges = [_bridge(one, other, *stretches, log_odds) for stretches in halves]
    centers = np.array([bridge.center for bridge in bridges])
    heights = np.minimum(one.log_density(centers) + log_odds, other.log_density(centers))
    return [bridges[0], bridges[heights.argmax()]]


def _bridge(one: Skewed, other: Skewed, own_stretch: float, other_stretch: float, log_odds: float) -> Skewed:
    """Between two elliptical halves, at the power t that gives Chernoff's bound for Normal ones."""
    own_axes, other_axes = one.axes.copy(), other.axes.copy()
    own_axes[:, 0] *= own_stretch
    other_axes[:, 0] *= other_stretch
    # In this frame the first half is standard, and the second is at `apart` with diagonal `precisions`.
    _, ratios, turn = np.linalg.svd(np.linalg.solve(other_axes, own_axes))
    frame, precisions = own_axes @ turn.T, ratios**2
    apart = np.linalg.solve(frame, other.mode - one.mode)
    blended = 1 - _POWERS + _POWERS * precisions
    squares = (_POWERS * (1 - _POWERS) * precisions * apart**2 / blended).sum(axis=1)
    heights = np.linalg.slogdet(one.axes)[1] - np.linalg.slogdet(other.axes)[1] - log_odds
    best = (_POWERS[:, 0] * heights - (squares + np.log(blended).sum(axis=1)) / 2).argmin()
    center, spreads = _POWERS[best] * precisions * apart / blended[best], blended[best] ** -0.5
    if one.df is not None:  # the rows that get this far are those with a small chi-square
        spreads *= np.sqrt(1 + squares[best] / one.df)
    # The first axis goes across the boundary, along which the integrand then changes slowly.
    across = spreads * (center - precisions * (center - apart))
    rotation, _ = np.linalg.qr(np.column_stack([across, np.eye(len(across))]))
    return Skewed(one.mode + frame @ center, frame * spreads @ rotation, 0.0, one.df)
