"""The noise density of OTRIMLE (Coretto and Hennig 2016): the one whose clusters look most Normal."""

import contextlib
import functools
from dataclasses import replace

import numpy as np
from scipy import special

import robfw
from robfw import Floats
from robfw_builtin.estimators.components import mahalanobis
from robfw_builtin.estimators.likelihood.maxima import NoMaximum
from robfw_builtin.estimators.mixture.likelihood import Likelihood
from robfw_builtin.estimators.mixture.pilot import tuning_rng
from robfw_builtin.estimators.mixture.tuning import Tuned, density_step, quiet_density

_BREADTH = 0.3  # of each search on the way
_RUNGS_BELOW, _MOST_RUNGS, _SEARCH_EVERY = 3, 80, 10
_MOST_CHECKS = 3


def otrimle_criterion(x: Floats, fit: robfw.Fit) -> float:
    """The weighted mean over clusters of the Kolmogorov distance of squared distances from chi-squared."""
    assert fit.memberships is not None and fit.weights is not None
    gaps = np.zeros(fit.k)
    for j, distances in enumerate(mahalanobis(x, fit)):
        order = np.argsort(distances)
        ordered, shares = distances[order].clip(max=1e100) ** 2, fit.memberships[order, j]
        if shares.any():
            observed = np.cumsum(shares)[np.searchsorted(ordered, ordered, side="right") - 1] / shares.sum()
            gaps[j] = np.abs(observed - special.chdtr(x.shape[1], ordered)).max()
    return float(fit.weights @ gaps / fit.weights.sum())


def choose_otrimle_density(x: Floats, likelihood: Likelihood) -> Tuned:
    """The criterion's least over a ladder of densities, from one that leaves no noise up to the cap.

    `likelihood` has a density to begin with. Each rung's fit is the best of those that its neighbours lead
    to, and of a search at every few rungs.
    """
    rng, step = tuning_rng(), density_step(x.shape[1])
    fits: dict[float, robfw.Fit] = {}

    def visit(level: float, start: robfw.Fit, *, search: bool = False) -> robfw.Fit:
        rung = replace(likelihood, log_noise=level)
        found = [fits.get(level), rung.climb(x, start, rough=True)]
        if search:
            with contextlib.suppress(NoMaximum):
                found.append(rung.maximise_roughly(x, _BREADTH, rng, start))
        if not (valid := [fit for fit in found if fit is not None]):
            return start
        fits[level] = max(valid, key=lambda fit: fit.objective or 0.0)
        return fits[level]

    fit = likelihood.maximise_roughly(x, _BREADTH, rng)
    lowest = quiet_density(likelihood, fit, len(x)) - _RUNGS_BELOW * step
    for rung in range(_MOST_RUNGS):
        fit = visit(lowest + rung * step, fit, search=rung % _SEARCH_EVERY == _SEARCH_EVERY - 1)
        assert fit.memberships is not None
        if 1 - fit.memberships.sum() / len(x) > likelihood.max_noise - 0.01:
            break
    for level in sorted(fits, reverse=True):
        fit = visit(level, fit)

    criterion = functools.cache(lambda fit: otrimle_criterion(x, fit))

    def best() -> float:
        return min(fits, key=lambda level: criterion(fits[level]))

    # A search can only raise a rung's likelihood, which may change its criterion and so the best rung.
    searched = set[float]()
    while (level := best()) not in searched and len(searched) < _MOST_CHECKS:
        searched.add(level)
        visit(level, fits[level], search=True)
    for part in 2, 4, 8:
        level = best()
        for side in -1, 1:
            visit(level + side * step / part, fits[level])
    return Tuned(replace(likelihood, log_noise=best()), fits[best()])
