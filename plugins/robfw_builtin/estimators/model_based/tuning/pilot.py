"""The pilot fit, from which a mixture with improper noise tunes itself.

Likelihoods with different improper densities cannot be compared, so they cannot choose one. The
pilot's can: it is a t mixture with free degrees of freedom and a fitted density for the noise. Heavy or
skewed tails go to the t, so only rows that are spread apart from the clusters count as noise.

Each covariance, and each change of the noise, gets a search from scratch. In a costly sample it first gets a
few steps from the fit at hand, and the search is spared if those show that it would change nothing.
"""

import contextlib
import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

import robfw
from robfw import Floats, Ints
from robfw_builtin.estimators.model_based.components import mahalanobis, widest_component
from robfw_builtin.estimators.model_based.covariances import (
    Covariance,
    are_ample,
    is_tied,
    rows_to_trust,
    scatter_parameters,
)
from robfw_builtin.estimators.model_based.criteria import Count, penalty_per_parameter
from robfw_builtin.estimators.model_based.em.model import WEIGHT
from robfw_builtin.estimators.model_based.em.squarem import Maximum, evaluate, local_maximum
from robfw_builtin.estimators.model_based.families import Family
from robfw_builtin.estimators.model_based.frame import Frame
from robfw_builtin.estimators.model_based.search.choice import Criterion, classification_cost
from robfw_builtin.estimators.model_based.search.maxima import ROUGH_RUN, NoMaximum
from robfw_builtin.estimators.model_based.search.optimum import Task
from robfw_builtin.estimators.model_based.search.split_merge import GROWN, SplitMerge
from robfw_builtin.estimators.model_based.tuning.background import Background, Noise
from robfw_builtin.estimators.model_based.tuning.overlap import are_distinct, envelops
from robfw_builtin.estimators.model_based.tuning.rounding import unround
from robfw_builtin.estimators.model_based.tuning.spread import (
    Spread,
    evenly_spread,
    groups_among,
    largest_groups,
    measure_rows,
)

_MOST_ROWS = 2000  # so that tuning takes no longer for more
_BREADTH = 0.4  # of each search, since there are many and none needs the very best maximum
_COSTLY = 1e6  # rows times (columns times clusters)²: from here, each search takes about half a second
_HOPELESS = 0.5  # in merit for each row: no other maximum makes up so much
_STEPS = 2  # components more and fewer that are tried near a fit, since one alone may gain nothing
_CORRELATED = "tied", "full"
_MAX_NOISE = 0.6  # a sample with 40% noise must not meet it
_LEAST_ROWS = 4  # in a component, beside the p that a free scatter uses up
_REFITS = 3  # of the noise's density, at most
_WORTH_REFITTING = 1.0  # in log-likelihood
_WORTH_SEARCHING = 10.0  # a change of the noise that is worth this much may favour other maxima
_CLOSE = 60.0  # a search without the noise could make up a lead of this much
_FAR = 30.0  # in log density, below the least that a Normal cluster's own rows would have
# What true noise gains over heavier tails, in log-likelihood for each of its rows.
_PLAIN_GAIN = 3.0  # with no other sign, since a real cluster's fringe gains up to about this
_FAR_GAIN = 0.5  # if it lies far out
_FLAT_GAIN = 0.25  # if it is flat: in each of the first few columns
_FLAT_COLUMNS = 4  # those few, for a small share of noise
_FLAT_COLUMNS_IF_PLENTIFUL = 2.5  # plentiful noise gains less by each row, since a component would take it
_STRAY_ROWS = 10  # added to the count for a plain gain, since a few stray rows can gain much each
_FRINGE = 0.15  # the greatest share of the rows that can be the clusters' fringe


class Pilot(NamedTuple):
    rows: Ints  # those that it saw
    x: Floats  # their values, with ties spread over their cells
    spread: Spread  # with floors that allow for those cells
    fit: robfw.Fit
    covariance: Covariance
    log_noise: float  # the mean over the inner noise rows; -inf if there are none
    cut_short: bool  # whether more components than were allowed would do better
    merit: float  # its log-likelihood less the criterion's penalty
    background: Background
    noise: Noise


@dataclass(frozen=True)
class _Candidate:
    merit: float
    covariance: Covariance
    noise: Noise
    frame: Frame
    maximum: Maximum
    cut_short: bool
    noise_gain: float = 0.0  # from refitting the noise after the search

    @functools.cached_property
    def fit(self) -> robfw.Fit:
        return self.frame.fit(self.maximum, {})

    @property
    def noise_memberships(self) -> Floats:
        return np.asarray(self.maximum.memberships[-1])


def tuning_rng() -> np.random.Generator:
    """Tuning depends on the rows alone, so that a frozen estimator has the tuning that its fit had."""
    return np.random.default_rng(0)


def fit_pilot(
    x: Floats, spread: Spread, k: Count, most: int, covariances: Sequence[Covariance], prefers_full: bool
) -> Pilot | None:
    """The best by the criterion, or the BIC, over these covariances. None if the rows are too few for any.

    With `prefers_full`, no other is tried where the rows are ample for free scatters.
    """
    rows = evenly_spread(len(x), min(len(x), _MOST_ROWS))
    x = x[rows]
    if len(x) != len(spread.groups) or spread.groups.min() < 0:
        spread = replace(spread, groups=measure_rows(x, rough=True).groups)
    x, spread = unround(x, spread, tuning_rng())
    search = _PilotSearch(x, spread, Background(x, spread), k, most, tuning_rng())
    best = search.best_of(covariances, prefers_full)
    return search.as_pilot(rows, best) if best else None


def is_costly(x: Floats, k: int) -> bool:
    """By a rule and not by the clock, so that a fit is the same on any machine."""
    return bool(len(x) * (x.shape[1] * k) ** 2 > _COSTLY)


def pilots_near(own: Pilot, counts: Sequence[int], covariances: Sequence[Covariance]) -> list[Pilot]:
    """For these numbers of components, by adding to those of `own` or taking from them, one at a time."""
    search = _PilotSearch(own.x, own.spread, own.background, own.fit.k, max(counts), tuning_rng(), False)
    found = search.for_counts(own, counts, covariances)
    return [search.as_pilot(own.rows, each) for each in found]


def _best(*candidates: _Candidate | None) -> _Candidate:
    return max(filter(None, candidates), key=lambda each: each.merit)


@dataclass(frozen=True)
class _PilotSearch:
    x: Floats
    spread: Spread
    background: Background
    k: Count
    most: int
    rng: np.random.Generator
    searches_again: bool = True  # after a change of the noise. If not, EM only goes on from the fit at hand

    def as_pilot(self, rows: Ints, best: _Candidate) -> Pilot:
        noise = best.noise_memberships * self.background.is_inner
        level = float(noise @ best.noise.log_densities / noise.sum()) if noise.sum() >= 1 else -math.inf
        fitted = best.fit, best.covariance, level, best.cut_short, best.merit
        return Pilot(rows, self.x, self.spread, *fitted, self.background, best.noise)

    def for_counts(
        self, own: Pilot, counts: Sequence[int], covariances: Sequence[Covariance]
    ) -> list[_Candidate]:
        found = list[_Candidate]()
        noise = own.noise if own.noise.parameters else self.background.first_guess()
        for covariance in covariances:
            fewer = self._steps_from(own.fit, covariance, noise, min(counts), own.fit.k)
            found += fewer
            if covariance == own.covariance or not self._are_hopeless(fewer, own.merit):
                found += self._steps_from(own.fit, covariance, noise, own.fit.k, max(counts))
        by_count = {k: [each for each in found if each.maximum.k == k] for k in counts}
        return [
            replace(self, k=k)._settle_noise(self._refit_noise(_best(*candidates)))
            for k, candidates in by_count.items()
            if candidates
        ]

    def best_of(self, covariances: Sequence[Covariance], prefers_full: bool) -> _Candidate | None:
        """Each covariance is searched once, and the noise is settled for those that could then win."""
        best = None
        for candidate in sorted(self._survey(covariances, prefers_full), key=lambda each: -each.merit):
            if best is None or candidate.merit > best.merit:
                with contextlib.suppress(NoMaximum):
                    best = _best(best, self._settle_noise(candidate))
        return best

    def _survey(self, covariances: Sequence[Covariance], prefers_full: bool) -> list[_Candidate]:
        """A covariance is passed over where the rows are ample for a freer one."""
        (n, p), found, noise = self.x.shape, list[_Candidate](), self.background.first_guess()
        if prefers_full and are_ample(n, self.k if isinstance(self.k, int) else 2, p):
            covariances = sorted(covariances, key=lambda each: each != "full")
        if isinstance(self.k, int) and "diagonal" in covariances and are_ample(n, self.k, p, "diagonal"):
            covariances = [each for each in covariances if each != "tied_diagonal"]
        for covariance in covariances:
            leader = _best(*found) if found else None
            if leader and self._cannot_lead(covariance, leader):
                continue
            with contextlib.suppress(NoMaximum):
                # Clusters that only correlations show may lie far from any that diagonal scatters find.
                sees_more = covariance in _CORRELATED and not any(c.covariance in _CORRELATED for c in found)
                if leader and not sees_more:
                    found.append(self._search_again(leader, covariance))
                else:
                    found.append(self._search(covariance, leader.noise if leader else noise, leader))
                # The price of a free scatter can hide a cluster, so a choice of k needs rows to spare.
                largest = self.k if isinstance(self.k, int) else 2 * (found[-1].fit.k + 1)
                if prefers_full and covariance == "full" and are_ample(n, largest, p):
                    return found[-1:]
        return found

    def _cannot_lead(self, covariance: Covariance, leader: _Candidate) -> bool:
        """Whether it is far behind with the leader's clusters, and with any fewer that it might prefer."""
        k = leader.maximum.k
        if not is_costly(self.x, k):
            return False
        for least in [k] if isinstance(self.k, int) else [k, 1]:
            near = self._steps_from(leader.fit, covariance, leader.noise, least, k)
            if not self._are_hopeless(near, leader.merit):
                return False
        return bool(near)

    def _are_hopeless(self, candidates: Iterable[_Candidate], merit: float) -> bool:
        return all(each.merit < merit - _HOPELESS * len(self.x) for each in candidates)

    def _settle_noise(self, noisy: _Candidate) -> _Candidate:
        """Search again with the noise as it was fitted, and then decide if the inner rows have any."""
        covariance = noisy.covariance
        if noisy.noise_gain > _WORTH_SEARCHING:
            noisy = _best(noisy, self._search_again(noisy))
        if noisy.fit.k > 1 and not is_tied(covariance):
            fewer = self._widest_as_noise(noisy)
            if fewer.merit > noisy.merit:
                noisy = _best(noisy, self._search_again(fewer))
        bare = self._with_noise(noisy, self.background.only_remote())
        return bare if bare.merit >= noisy.merit else self._judge_noise(noisy, bare)

    def _judge_noise(self, noisy: _Candidate, bare: _Candidate) -> _Candidate:
        """The BIC also calls it noise where clusters have a fringe, or where one is wide."""
        is_small = bool(np.mean(noisy.noise_memberships * self.background.is_inner) < _FRINGE)
        # If it is a cluster and k is given, that cluster's component has gone to split another.
        is_fringe = is_small and self.background.shows_shape.any()
        may_be_cluster = not (are_distinct(self.x, noisy.fit) if isinstance(self.k, int) else is_fringe)
        without = functools.cache(functools.partial(self._search_again, bare))
        if may_be_cluster and not noisy.noise.has_flat_column:
            return without()
        if not is_small and noisy.merit < bare.merit + _CLOSE:
            bare = without()
        if not self._is_true_noise(noisy, noisy.merit - bare.merit, is_small):
            return self._without_fringe(noisy) if is_small else without()
        is_in_doubt = may_be_cluster and not is_small and isinstance(self.k, int)
        if is_in_doubt and are_distinct(self.x, without().fit) and not envelops(without().fit):
            return without()
        return noisy

    def _is_true_noise(self, noisy: _Candidate, gain: float, is_small: bool) -> bool:
        """Whether it is more than the fringe of stray rows that real clusters have.

        `gain` is its lead over heavier tails alone. Less is asked of noise that is flat or far out.
        """
        (n, p), fit = self.x.shape, noisy.fit
        if not len(rows := self.x[(fit.labels < 0) & self.background.is_inner]):
            return False
        flat_gain = _FLAT_GAIN * (
            min(p, _FLAT_COLUMNS) if is_small else min(p - 1, _FLAT_COLUMNS_IF_PLENTIFUL)
        )
        if not is_small:  # a few rows can be fitted too well once many are left out, so the box must pay too
            gain -= max(noisy.noise.uniform_columns, 1) * math.log(n)
        if gain > _PLAIN_GAIN * (len(rows) + _STRAY_ROWS) or (
            noisy.noise.is_flat and gain > flat_gain * len(rows)
        ):
            return True
        edge = Family("normal", 0.0, p).radius_holding(1 - 1 / n)
        is_far = np.median(mahalanobis(rows, fit).min(axis=0)) > math.sqrt(edge**2 + 2 * _FAR)
        return bool(is_far and gain > _FAR_GAIN * len(rows))

    def _without_fringe(self, noisy: _Candidate) -> _Candidate:
        """The same clusters, with their fringe given back to them but still kept from pulling at them."""
        noise = self.background.only_remote()
        frame = self._frame(noisy.covariance, noise)
        return replace(noisy, noise=noise, frame=frame, maximum=evaluate(frame.problem, noisy.maximum.model))

    def _search_again(self, start: _Candidate, covariance: Covariance | None = None) -> _Candidate:
        """With its noise. In a costly sample, distinct clusters stand if no near number beats them."""
        covariance, noise, k = covariance or start.covariance, start.noise, start.maximum.k
        if not self.searches_again:
            return self._refit_noise(start)
        if is_costly(self.x, k):
            near = self._steps_from(start.fit, covariance, noise, k - _STEPS, k + _STEPS)
            allowed = (each for each in near if each.maximum.k == k or not isinstance(self.k, int))
            ranked = sorted(allowed, key=lambda each: -each.merit)
            best = next((each for each in ranked if are_distinct(self.x, each.fit)), None)
            if best and best.maximum.k == k:
                return self._refit_noise(replace(best, cut_short=start.cut_short))
        return self._search(covariance, noise, start)

    def _steps_from(
        self, fit: robfw.Fit, covariance: Covariance, noise: Noise, least: int, most: int
    ) -> list[_Candidate]:
        """The maxima that are met by adding components up to `most`, and merging them down to `least`."""
        frame = self._frame(covariance, noise)
        search = SplitMerge(frame.problem, _BREADTH, self.rng, rough=True)
        maxima, starts, model = search.maxima, search.starts, frame.start_from(fit)
        search.try_starts(model[None].copy())
        for k in range(fit.k, most):
            if maxima[k]:
                search.try_starts(starts.grow(maxima[k][0].model, GROWN))
        for k in range(most, max(least, 1), -1):
            if k <= fit.k or maxima[k]:
                # A component that is too small for this covariance leaves no maximum, until it is merged.
                merged = starts.shrink(maxima[k][0].model if maxima[k] else model, GROWN)
                search.try_starts(merged)
                model = merged[0] if k <= fit.k else model
        best = (evaluate(frame.problem, maxima[k][0].model) for k in maxima.counts())
        return [self._judged(covariance, noise, frame, each, False) for each in best]

    def _search(self, covariance: Covariance, noise: Noise, start: _Candidate | None) -> _Candidate:
        frame = self._frame(covariance, noise)
        task = Task(
            frame, self._criterion(covariance, frame), self.spread.groups, start.fit if start else None
        )
        search = task.first_search(_BREADTH, self.rng, rough=True)
        first = self._refit_noise(self._judged(covariance, noise, frame, *task.complete(search)))

        # With the noise set aside, clusters can often be told by their gaps alone.
        groups = groups_among(self.x, self.spread.floors, first.fit.labels >= 0)
        search.try_groups(largest_groups(groups, self.most), self.most)
        second = self._judged(covariance, noise, frame, *task.complete(search))
        is_new = second.merit > first.merit - first.noise_gain + _WORTH_REFITTING
        return _best(first, self._refit_noise(second)) if is_new else first

    def _criterion(self, covariance: Covariance, frame: Frame) -> int | Criterion:
        if isinstance(self.k, int):
            return self.k
        return Criterion(
            self._penalty(covariance, 2) - self._penalty(covariance, 1),
            self.most,
            classifying=self.k == "icl",
            admits=lambda maximum: are_distinct(self.x, frame.fit(maximum, {})),
        )

    def _widest_as_noise(self, start: _Candidate) -> _Candidate:
        """With its widest component given to the noise. A poor first guess at the noise leaves it to one."""
        fit = start.fit
        assert fit.memberships is not None
        widest = widest_component(fit)
        noise = self.background.fitted_to(start.noise_memberships + fit.memberships[:, widest])
        frame = self._frame(start.covariance, noise)
        model = frame.start_from(fit)
        model[-1, WEIGHT] += model[widest, WEIGHT]
        maximum = local_maximum(frame.problem, np.delete(model, widest, axis=0), ROUGH_RUN)
        return self._judged(start.covariance, noise, frame, maximum, False)

    def _refit_noise(self, found: _Candidate) -> _Candidate:
        best = found
        for _ in range(_REFITS if found.noise.parameters else 0):
            before = best
            best = _best(best, self._with_noise(best, self.background.fitted_to(best.noise_memberships)))
            if not best.merit > before.merit + _WORTH_REFITTING:
                break
        return replace(best, noise_gain=best.merit - found.merit)

    def _with_noise(self, start: _Candidate, noise: Noise) -> _Candidate:
        frame = self._frame(start.covariance, noise)
        maximum = local_maximum(frame.problem, start.maximum.model, ROUGH_RUN)
        return self._judged(start.covariance, noise, frame, maximum, start.cut_short)

    def _judged(
        self, covariance: Covariance, noise: Noise, frame: Frame, maximum: Maximum, cut_short: bool
    ) -> _Candidate:
        merit = frame.log_likelihood(maximum) - self._penalty(covariance, maximum.k, noise.parameters)
        if self.k == "icl":
            merit -= classification_cost(maximum)
        return _Candidate(merit, covariance, noise, frame, maximum, cut_short)

    def _penalty(self, covariance: Covariance, k: int, further: int = 0) -> float:
        """Beside its scatter, a component has a centre, a weight and its degrees of freedom."""
        n, p = self.x.shape
        parameters = k * (p + 2) + scatter_parameters(covariance, k, p) + further
        return float(parameters * penalty_per_parameter(self.k, n))

    def _frame(self, covariance: Covariance, noise: Noise) -> Frame:
        (n, p), floors = self.x.shape, self.spread.floors
        spare = 1 - rows_to_trust(covariance, p) / n  # the noise must leave the clusters enough rows
        return Frame(
            self.x,
            Family("t", 0.0, p),
            floors,
            covariance=covariance,
            log_noise=noise.log_densities,
            max_noise=min(spare, _MAX_NOISE) if spare > 0 else _MAX_NOISE,
            condition=self.spread.condition_limit(),
            least_rows=_LEAST_ROWS + p * (covariance == "full") - 0.5,  # so that rounding does not decide
        )
