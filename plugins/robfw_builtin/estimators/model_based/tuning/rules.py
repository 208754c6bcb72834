"""Choosing a mixture's covariance, noise density, floor and ceiling from the data.

`effort` plays no part in it, so that more effort is spent on the same likelihood.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

import robfw
from robfw import Floats, Ints
from robfw_builtin.estimators.model_based.covariances import UNIT_FREE, Covariance, are_ample, trusted
from robfw_builtin.estimators.model_based.mixture.likelihood import Likelihood
from robfw_builtin.estimators.model_based.tuning.overlap import are_distinct
from robfw_builtin.estimators.model_based.tuning.pilot import Pilot, tuning_rng
from robfw_builtin.estimators.model_based.tuning.rounding import unround

_BREADTH = 0.5  # of the search for each covariance that is compared
_MOST_MISSED = 2.5  # of the BIC by a screening, for each parameter: what a spurious maximum can gain
_MOST_SCREENED = 2000  # rows: the search on more begins with a subsample, which is as quick
_ROUGH_ERROR = 2.0  # about what such a search misses of the BIC, for each component after the second
_EFFORT = 0.2  # of a second search, which then restarts only if its maximum seems spurious
_MANY = 10  # clusters: rows that are ample for so many are taken to be ample for a k that is yet to be chosen
_FALSE_ALARMS = 0.01  # the share of clean samples that have a noise row at the quiet density
_DESCENT = (0, 1, 2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64, 128, 256, 512)  # steps down in log density
_SLACK = 0.003  # of the rows: how much less like the pilot a fit may be for the sake of a higher density
_SLACK_IN_TAILS = 0.03  # up to the quiet density, where it flags far tails that would pull at the fit
_LEAST_SLACK = 4.5  # in rows, each of which counts twice: a small sample may still have two outliers
_LOOSE = 1.4  # the factor by which the floor and the ceiling clear the clusters' scales, so as not to bind
_TIGHT = 1.02  # in its place if outliers still draw the maximum away
_STEP_SHARES = (0.5, 0.7, 1.0)  # of a coarse column's step: the floors that are tried
_FLOOR_SLACK = 2.5  # rows: a higher floor overstates the spread, so it must put more than these right
_LIGHT_TAILS = 10  # degrees of freedom from which a Normal suits a cluster
_STRAYING = 0.04  # the share of rows by which a higher maximum may be less like the pilot


@dataclass(frozen=True)
class Tuned:
    likelihood: Likelihood
    start: robfw.Fit | None = None  # a maximum that the tuning met
    fit: robfw.Fit | None = None  # the result at an effort of 1, if the tuning had to search all rows for it
    is_global: bool = True  # False if a higher maximum than `fit` was passed over


def choose_covariance(x: Floats, likelihood: Likelihood, covariances: Sequence[Covariance]) -> Tuned:
    """The best by the criterion that chooses k, or else by the BIC.

    Where k is given, all are first screened, and only those that could win are searched. A close choice gets
    a second search.
    """
    criterion, rng = likelihood.k if isinstance(likelihood.k, str) else "bic", tuning_rng()
    rivals = {each: replace(likelihood, covariance=each) for each in covariances}
    fits: dict[Covariance, robfw.Fit] = {}
    if isinstance(likelihood.k, int) and likelihood.k > 1 and len(x) <= _MOST_SCREENED:
        fits = {each: rival.screen(x, _BREADTH, rng) for each, rival in rivals.items()}

    def score(fit: robfw.Fit) -> float:
        return fit.extras[criterion]

    def could_win(each: Covariance) -> bool:
        """Unless neither its screening nor the leader's clusters bring it near the leader."""
        if each not in fits:
            return True
        leader = max(fits.values(), key=score)
        needed = score(leader) - _MOST_MISSED * fits[each].extras["parameters"]
        if score(fits[each]) > needed:
            return True
        near = rivals[each].refit(x, leader, rough=True)
        return near is None or score(near) > needed

    contenders = list(filter(could_win, covariances))
    for each in contenders if len(contenders) > 1 or not fits else ():
        start = max((fit for other, fit in fits.items() if other != each), key=score, default=None)
        found = rivals[each].maximise_roughly(x, _BREADTH, rng, start)
        fits[each] = max(found, fits.get(each, found), key=score)
    best = max(map(score, fits.values()))
    close = [each for each, fit in fits.items() if best - score(fit) <= _ROUGH_ERROR * max(fit.k - 2, 0)]
    for each in close if len(close) > 1 else ():
        second, _ = replace(rivals[each], k=fits[each].k).maximise(x, _EFFORT, rng, fits[each])
        fits[each] = max(fits[each], second, key=score)
    chosen = max(fits, key=lambda each: score(fits[each]))
    return Tuned(rivals[chosen], fits[chosen])


def default_covariance(x: Floats, likelihood: Likelihood) -> Tuned:
    """Full if the rows are ample, so that the limit law is that of free scatters. Otherwise a choice."""
    (n, p), k = x.shape, likelihood.k
    if are_ample(n, k if isinstance(k, int) else _MANY, p):
        return Tuned(likelihood)
    if isinstance(k, str) and are_ample(n, 2, p):
        start = likelihood.maximise_roughly(x, _BREADTH, tuning_rng())
        if are_ample(n, start.k + 1, p):
            return Tuned(likelihood, start)
    return choose_covariance(x, likelihood, trusted(UNIT_FREE, n, p))


def follow_pilot(x: Floats, likelihood: Likelihood, pilot: Pilot, *, bound: bool) -> Tuned:
    """The noise density, and if `bound` the floor and ceiling, whose maximum is most like the pilot.

    If outliers draw a higher maximum away from the pilot even within tight bounds, the one near it is kept.
    """
    if not bound:
        return Tuned(*_matching_density(x, likelihood, pilot))
    likelihood, start = _matching_floors(x, likelihood, pilot)
    tolerated = _disagreement(pilot.fit, start.labels) + _STRAYING
    for margin in _LOOSE, _TIGHT:
        bounded = _bounded(likelihood, start, margin)
        fit, _ = bounded.maximise(x, 1.0, tuning_rng(), start)
        if _disagreement(pilot.fit, fit.labels[pilot.rows]) <= tolerated:
            return Tuned(bounded, start, fit)
        # The pilot splits a cluster if another is too small for it to see.
        if not are_distinct(pilot.x, pilot.fit) and are_distinct(
            unround(x, pilot.spread, tuning_rng())[0], fit
        ):
            return Tuned(bounded, start, fit)
    tails = (pilot.fit.extras[f"df[{j}]"] for j in range(pilot.fit.k))
    has_outliers = pilot.fit.labels.min() < 0 or min(tails) < _LIGHT_TAILS
    near = bounded.refit(x, start) if has_outliers else None
    return Tuned(bounded, start, near or fit, is_global=near is None)


def quiet_density(likelihood: Likelihood, fit: robfw.Fit, n: int) -> float:
    """The log density at which clusters like these, if clean, would seldom lose any of n rows to the noise.

    A lone row is noise once its density is below the noise's over n.
    """
    assert fit.scatters is not None and fit.weights is not None
    family, used = likelihood.family, fit.weights > 0
    tops = np.log(fit.weights[used]) + family.log_peak - np.linalg.slogdet(fit.scatters[used])[1] / 2
    edge = family.rho(np.array(family.radius_holding(1 - _FALSE_ALARMS / n)))
    return float(math.log(n) + tops.min() - edge)


def density_step(p: int) -> float:
    """Half the standard deviation of a Normal cluster's log densities."""
    return math.sqrt(p / 8)


def _matching_floors(x: Floats, likelihood: Likelihood, pilot: Pilot) -> tuple[Likelihood, robfw.Fit]:
    """`_matching_density`, with the lowest floors on coarse columns that bring it near the pilot.

    Rounding hides the shape of a cluster that is narrower than a step. A Normal that narrow has too short a
    tail for the rows a few steps away, and gives them to a wider cluster or to the noise.
    """
    steps, tried = pilot.spread.steps, []
    for share in _STEP_SHARES if steps.any() else _STEP_SHARES[:1]:
        spread = replace(likelihood.spread, floors=np.maximum(pilot.spread.floors, share * steps))
        tried.append(_matching_density(x, replace(likelihood, spread=spread), pilot))
    costs = np.array([_disagreement(pilot.fit, fit.labels) for _, fit in tried])
    return tried[int(np.argmax(costs <= costs.min() + max(_SLACK, _FLOOR_SLACK / len(pilot.x))))]


def _matching_density(x: Floats, likelihood: Likelihood, pilot: Pilot) -> tuple[Likelihood, robfw.Fit]:
    """The noise density at which the maximum near the pilot is most like it, and that maximum.

    It is the density of the pilot's noise, or else the quiet one. It goes lower if that loses too many of the
    clusters' own rows, as it does in many columns and under heavy tails.
    """
    quiet = quiet_density(likelihood, pilot.fit, len(x))
    highest, step = max(quiet, pilot.log_noise), density_step(pilot.x.shape[1])
    tried = []
    for steps in _DESCENT:
        lowered = replace(likelihood, log_noise=highest - steps * step)
        if (fit := lowered.refit(x[pilot.rows], pilot.fit, rough=True)) is None:
            continue
        slack = _SLACK if lowered.log_noise > quiet else max(_SLACK_IN_TAILS, _LEAST_SLACK / len(pilot.x))
        # A row that the pilot has in another cluster may be right, but extra noise is surely wrong.
        excess = max(0.0, float(np.mean(fit.labels < 0) - np.mean(pilot.fit.labels < 0)))
        tried.append((_disagreement(pilot.fit, fit.labels) + excess, slack, (lowered, fit)))
        if np.mean((fit.labels < 0) & (pilot.fit.labels >= 0)) <= slack / 2:
            break
    least = min((cost for cost, _, _ in tried), default=0.0)
    chosen = (result for cost, slack, result in tried if cost <= least + slack)
    return next(chosen, (replace(likelihood, log_noise=highest), pilot.fit))


def _bounded(likelihood: Likelihood, start: robfw.Fit, margin: float) -> Likelihood:
    """With the floor closed in on the start's scales, and the ceiling too if it has noise or must be tight.

    Neither binds at the start. They rule out higher maxima that are wrong: with a narrow component on a
    few close rows, or with a wide one that takes the noise or merges two clusters to free a component.
    """
    assert start.scatters is not None
    units = np.exp(np.log(np.diagonal(start.scatters, axis1=1, axis2=2)).mean(axis=0) / 2)
    floors = np.maximum(likelihood.spread.floors, _scales(start.scatters, units).min() / margin * units)
    bounded = replace(likelihood, spread=replace(likelihood.spread, floors=floors))
    if start.labels.min() >= 0 and margin == _LOOSE:
        return bounded
    return replace(bounded, ceiling=margin * max(1.0, float(_scales(start.scatters, floors).max())))


def _scales(scatters: Floats, units: Floats) -> Floats:
    return np.asarray(np.sqrt(np.linalg.eigvalsh(scatters / units / units[:, None]).clip(0)))


def _disagreement(pilot: robfw.Fit, labels: Ints) -> float:
    """The share of rows that these labels get wrong, on average, if the pilot's memberships are right."""
    from scipy.optimize import linear_sum_assignment

    assert pilot.memberships is not None
    shared = (labels == np.arange(pilot.k)[:, None]) @ pilot.memberships
    noise = (1 - pilot.memberships[labels < 0].sum(axis=1)).sum()
    return float(1 - (shared[linear_sum_assignment(shared, maximize=True)].sum() + noise) / len(labels))
