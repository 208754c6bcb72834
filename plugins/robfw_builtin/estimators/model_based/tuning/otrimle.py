"""The noise density of OTRIMLE (Coretto and Hennig 2016): the one whose clusters look most Normal.

The paper makes a golden-section search. The criterion has several minima, so we search a grid.
"""

import contextlib
import functools
from dataclasses import replace

import numpy as np
from scipy import special

import robfw
from robfw import Floats
from robfw_builtin.estimators.model_based.components import mahalanobis
from robfw_builtin.estimators.model_based.limits import FAR
from robfw_builtin.estimators.model_based.mixture.likelihood import Likelihood
from robfw_builtin.estimators.model_based.search.maxima import NoMaximum
from robfw_builtin.estimators.model_based.tuning.pilot import tuning_rng
from robfw_builtin.estimators.model_based.tuning.rules import Tuned, density_step, quiet_density

_BREADTH = 0.3  # of each search on the way
_POINTS_BELOW = 3  # of the grid, under the density at which clean clusters have no noise
_MOST_POINTS = 80  # in case the noise never reaches its cap
_SEARCH_EVERY = 10  # points, since a search costs many refits
_NEAR_CAP = 0.01  # of the rows: higher densities would all give the fit on the cap
_MOST_CHECKS = 3  # searches at the best point, which seldom changes twice
_REFINEMENTS = (2, 4, 8)  # parts of a step, for the bisection around it


def otrimle_criterion(x: Floats, fit: robfw.Fit) -> float:
    """The weighted mean over clusters of the Kolmogorov distance of squared distances from chi-squared."""
    assert fit.memberships is not None and fit.weights is not None
    gaps = np.zeros(fit.k)
    for j, distances in enumerate(mahalanobis(x, fit)):
        order = np.argsort(distances)
        ordered, shares = distances[order].clip(max=FAR) ** 2, fit.memberships[order, j]
        if shares.any():
            observed = np.cumsum(shares)[np.searchsorted(ordered, ordered, side="right") - 1] / shares.sum()
            gaps[j] = np.abs(observed - special.chdtr(x.shape[1], ordered)).max()
    return float(fit.weights @ gaps / fit.weights.sum())


def choose_otrimle_density(x: Floats, likelihood: Likelihood) -> Tuned:
    """The criterion's least over a grid of densities, from one that leaves no noise up to the cap.

    `likelihood` has a density to begin with. Each point's fit is the best of those that its neighbours lead
    to, and of a search at every few points.
    """
    rng, step = tuning_rng(), density_step(x.shape[1])
    fits: dict[float, robfw.Fit] = {}

    def visit(level: float, start: robfw.Fit, *, search: bool = False) -> robfw.Fit:
        point = replace(likelihood, log_noise=level)
        found = [fits.get(level), point.refit(x, start, rough=True)]
        if search:
            with contextlib.suppress(NoMaximum):
                found.append(point.maximise_roughly(x, _BREADTH, rng, start))
        if not (valid := [fit for fit in found if fit is not None]):
            return start
        fits[level] = max(valid, key=lambda fit: fit.objective or 0.0)
        return fits[level]

    fit = likelihood.maximise_roughly(x, _BREADTH, rng)
    lowest = quiet_density(likelihood, fit, len(x)) - _POINTS_BELOW * step
    for point in range(_MOST_POINTS):
        fit = visit(lowest + point * step, fit, search=point % _SEARCH_EVERY == _SEARCH_EVERY - 1)
        assert fit.memberships is not None
        if 1 - fit.memberships.sum() / len(x) > likelihood.max_noise - _NEAR_CAP:
            break
    for level in sorted(fits, reverse=True):
        fit = visit(level, fit)

    criterion = functools.cache(lambda fit: otrimle_criterion(x, fit))

    def best() -> float:
        return min(fits, key=lambda level: criterion(fits[level]))

    # A search can only raise a point's likelihood, which may change its criterion and so the best point.
    searched = set[float]()
    while (level := best()) not in searched and len(searched) < _MOST_CHECKS:
        searched.add(level)
        visit(level, fits[level], search=True)
    for part in _REFINEMENTS:
        level = best()
        for side in -1, 1:
            visit(level + side * step / part, fits[level])
    return Tuned(replace(likelihood, log_noise=best()), fits[best()])
