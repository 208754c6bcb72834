"""The density of the noise in the pilot fit. Unlike improper noise, it follows where the noise lies."""

import math
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.model_based.families import Family
from robfw_builtin.estimators.model_based.limits import LEAST_DF
from robfw_builtin.estimators.model_based.tuning.rounding import are_short_scales, pile_at_an_end
from robfw_builtin.estimators.model_based.tuning.spread import Spread

_GAP = 3.0  # rows are remote if they are this many times as far out as the next, or as nine rows in ten
_REMOTE_HANDICAP = 3.0  # in log density: what a compact remote group gains by each row if it is a cluster
_FIRST_NOISE = 0.1  # the outermost share of the rows, which is the first guess at the noise
_BULK = 0.9  # those nine rows in ten, for remote rows that trail off with no gap
_LOG_OF_NOTHING = -1e250  # for a density of 0, where -inf would give NaN
_LEAST_MOMENT = 1e-6  # of a membership or a mean square, so that noise with no rows still has a density
_LEAST_SHARE = 0.1  # of the noise that is remote, or inner, so that a search can still move rows there
_CHANCE = 2.0  # in log-likelihood: what a uniform gains from its two fitted ends
_PLAINLY = 2.0  # times log(n): the lead from which one column shows that noise is flat
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class Noise(NamedTuple):
    log_densities: Floats  # (n,)
    parameters: int
    uniform_columns: int
    is_flat: bool  # whether a uniform suits it better than a Normal: in the whole box, or plainly in a column
    has_flat_column: bool  # whether in some column it does, even against a Normal that is free


class Background:
    """A fitted density for the noise among the inner rows, and a fixed one for the remote rows.

    Remote rows would stretch the inner density to nothing. Each group of them gets nearly the density that a
    component would give it, so it takes a component only if the inner rows have little use for one.
    """

    def __init__(self, x: Floats, spread: Spread) -> None:
        offsets = x - np.median(x, axis=0)
        self.is_inner = _are_inner(np.abs(offsets / spread.typical).max(axis=1))
        self._remote = np.full(len(x), _LOG_OF_NOTHING)
        if (is_remote := ~self.is_inner).any():
            self._remote[is_remote] = _remote_densities(
                offsets[is_remote], spread.groups[is_remote], spread.floors
            )

        # In these units the inner rows' box is a unit cube, unless a column is all but constant.
        inner = offsets[self.is_inner]
        sides = np.maximum(np.ptp(inner, axis=0), math.exp(_LOG_ROOT_TWO_PI) * spread.floors)
        rows, self._log_volume = inner / sides, float(np.log(sides).sum())
        rows -= rows.mean(axis=0)
        self._floors = spread.floors / sides
        # Against the end of a scale, a wide cluster looks as flat as noise, which cannot surround it.
        self.shows_shape = ~(are_short_scales(inner, spread.steps) | pile_at_an_end(inner, spread.steps))
        self._scales = np.hypot(rows.std(axis=0), self._floors)
        self._standard = rows / self._scales

    def first_guess(self) -> Noise:
        """Fitted to the rows that lie furthest out in any column."""
        guess, distances = np.ones(len(self.is_inner)), np.abs(self._standard).max(axis=1)
        guess[self.is_inner] = distances >= np.quantile(distances, 1 - _FIRST_NOISE)
        return self.fitted_to(guess)

    def only_remote(self) -> Noise:
        return Noise(self._remote, 0, 0, is_flat=False, has_flat_column=False)

    def fitted_to(self, memberships: Floats) -> Noise:
        """For rows with these memberships, each column is uniform on its range, or Normal if the BIC says so.

        A Normal is that of all the inner rows, unless one of its own pays for two parameters. That may only
        be wider, or the noise could stand in for a cluster, unless some column shows it to be plainly flat.
        """
        weights = memberships[self.is_inner] + _LEAST_MOMENT
        size, price = weights.sum(), math.log(len(weights))
        means, squares = (
            weights @ self._standard / size,
            (weights @ self._standard**2 / size).clip(_LEAST_MOMENT),
        )
        variances = np.maximum(squares - means**2, np.square(self._floors / self._scales))
        # The uniform's log density is 0, so this is its lead over a free Normal in its best column.
        leads = size * (np.log(np.sqrt(variances) * self._scales) + _LOG_ROOT_TWO_PI + 0.5)
        flatness = leads.max(where=self.shows_shape, initial=-math.inf)
        if flatness < _PLAINLY * price:
            means, variances = np.zeros(len(means)), np.maximum(squares, 1)

        is_own = size / 2 * (squares - 1 - np.log(variances)) > price
        widths = np.sqrt(np.where(is_own, variances, 1))
        offsets = (self._standard - means * is_own) / widths
        normal = -np.log(widths * self._scales) - _LOG_ROOT_TWO_PI - offsets**2 / 2
        advantages = weights @ normal
        is_normal = advantages > price * is_own

        densities = self._remote.copy()
        densities[self.is_inner] = normal[:, is_normal].sum(axis=1) - self._log_volume
        if not self.is_inner.all():
            share = min(max(size / max(memberships.sum(), 1), _LEAST_SHARE), 1 - _LEAST_SHARE)
            densities += np.log(np.where(self.is_inner, share, 1 - share))
        return Noise(
            densities,
            parameters=1 + 2 * int(np.sum(is_normal & is_own)),
            uniform_columns=int(np.sum(~is_normal)),
            is_flat=bool((advantages * self.shows_shape).mean() < -_CHANCE or flatness > _PLAINLY * price),
            has_flat_column=bool(flatness > _CHANCE),
        )


def _are_inner(distances: Floats) -> np.ndarray:
    """From each row's distance from the median, in a cluster's spreads."""
    outer = np.sort(distances)[len(distances) // 2 :]
    gaps = np.flatnonzero(outer[1:] > _GAP * np.maximum(outer[:-1], _GAP))
    edge = _GAP * max(np.quantile(distances, _BULK), _GAP)
    return np.asarray(distances <= (min(edge, outer[gaps[0]]) if len(gaps) else edge))


def _remote_densities(offsets: Floats, groups: Ints, floors: Floats) -> Floats:
    """Each row has the better of two accounts: scattered about the other rows, or in a group of its own."""
    densities = _log_density(offsets, floors)
    for group in np.unique(groups):
        own = offsets[rows := groups == group]
        compact = _log_density(own - np.median(own, axis=0), floors) - _REMOTE_HANDICAP
        grouped = math.log(rows.mean()) + np.maximum(compact, _log_density(own, floors))
        densities[rows] = np.maximum(densities[rows], grouped)
    return densities


def _log_density(offsets: Floats, floors: Floats) -> Floats:
    """Of the rows, under a component at 0 with their spread: Normal, or the t that suits a point mass."""
    scales = np.maximum(np.hypot.reduce(offsets, axis=0, initial=0.0) / math.sqrt(len(offsets)), floors)
    distances, p = np.linalg.norm(offsets / scales, axis=1), offsets.shape[1]
    options = (
        each.log_peak - each.rho(distances) for each in (Family("normal", 0, p), Family("t", LEAST_DF, p))
    )
    return np.asarray(max(options, key=np.sum) - np.log(scales).sum())
