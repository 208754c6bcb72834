"""An estimator's functional, on rows that stand in for a contaminated population."""

import contextlib
import math
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import robfw
from robfw_builtin.measures.bias.masses import GROSS, Masses
from robfw_builtin.measures.breakdown.detector import criterion_named
from robfw_builtin.measures.breakdown.directions import likely_directions, worst_direction
from robfw_builtin.measures.breakdown.rounding import NEAR, Distances, RoundingCheck, cause_of
from robfw_builtin.problems.alignment import discrepancy
from robfw_builtin.problems.divergence import narrowed
from robfw_builtin.problems.parameters import entries, require_of_interest
from robfw_builtin.settings import as_fraction
from robfw_builtin.theory.rows import EvenRows

Depth: TypeAlias = Literal["local", "usual", "thorough"]

_SLIGHT = 1e-3  # of a bias: what far masses may add to that of nearer ones, without suspicion
_SMALL = 1e-3  # of a bias: the discrepancy is linear over it, and rounding is still slight


class Question(NamedTuple):
    """The bias of what, and under how much. `selected` cuts a fit down to what is measured."""

    estimator: robfw.Estimator
    rows: EvenRows
    share: float
    selected: Callable[[robfw.Fit], robfw.Fit]
    columns: robfw.Columns


class Outcome(NamedTuple):
    """What masses did. If they broke the fit, the bias is infinite and `cause` says how."""

    masses: Masses
    bias: float
    fit: robfw.Fit | None
    cause: str | None = None
    searched: bool = True  # False if the fit is only the best of some local optima


class StandIn:
    """About `size` rows, of which a share is left for the contamination.

    Bias is measured from the fit of the same clean rows, so that most of their error cancels. Every fit has
    the same random numbers, or a search would climb on the estimator's luck.
    """

    def __init__(self, question: Question, size: int, seed: int) -> None:
        self.estimator, self.problem = question.estimator, robfw.problem_of(question.estimator)
        self.size, self._bad = _row_counts(question.share, size)
        self._seed, self._selected = seed, question.selected
        self.clean = robfw.Sample(x=question.rows.draw(self.size - self._bad, seed), columns=question.columns)
        self.clean_fit = self.estimator.fit(self.clean, seed)
        watched = self._selected(self.clean_fit)
        require_of_interest(self.problem, watched)
        self._reference = watched.parameters
        of_interest = self.problem.of_interest(self._reference)
        if auxiliary := set(self.estimator.auxiliary_parameters()).difference(of_interest):
            watched = narrowed(watched, self._reference.keys() - auxiliary)
        self._criterion = criterion_named("parameter", self.problem)(
            self.clean, watched, floored=self.estimator.has_scale_floor()
        )
        self._distances = Distances(self.clean.x)
        self._check = RoundingCheck(self.problem, self._criterion, self._distances, self._fit)
        self.rounding: str | None = None  # the cause of the first break that was only rounding's

    @cached_property
    def can_refit(self) -> bool:
        return bool(self._local_optima(self.clean.x, [self.clean_fit]))

    def outcome(self, masses: Masses, start: robfw.Fit | None, depth: Depth = "usual") -> Outcome:
        """At the best of the estimator's fit and the local optima from the clean fit and from `start`.

        The worst masses leave two optima almost tied, where the estimator's own search may miss either.
        At the depth "local" that search is spared, if the estimator can refit from those starts.
        Far masses are moved nearer if what they do may be the work of rounding.
        """
        found = self._outcome(masses, start, depth)
        masses = found.masses
        if not self._distances.exceed(masses.points):
            return found
        if found.cause:
            if cause := self._check.confirmed(self.clean.add(masses.rows(self._bad)), found.cause):
                return found._replace(cause=cause)
        elif self.problem.has_clusters:  # with heavy tails or noise, the bias goes on changing far out
            return found
        nearer = masses._replace(points=self._distances.moved_nearer(masses.points, NEAR, by_cell=True))
        sound = self._outcome(nearer, start, depth)
        if found.cause:
            self.rounding = self.rounding or found.cause
        elif found.bias <= sound.bias * (1 + _SLIGHT):
            return found
        return sound

    def _outcome(self, masses: Masses, start: robfw.Fit | None, depth: Depth) -> Outcome:
        masses = masses._replace(points=self.clean.columns.nearest(masses.points))
        sample = self.clean.add(masses.rows(self._bad))
        fits = self._local_optima(sample.x, [self.clean_fit] if start is None else [self.clean_fit, start])
        if searched := depth != "local" or not fits:
            estimator = (self.estimator.more_thorough() if depth == "thorough" else None) or self.estimator
            try:
                fits.insert(0, self._fit(sample, estimator))
            except robfw.PluginError as error:
                return Outcome(masses, math.inf, None, cause_of(error))
        fit = max(fits, key=lambda fit: self.estimator.merit(fit) or 0.0)
        cause = self._criterion.cause(sample, fit)
        bias = math.inf if cause else discrepancy(self.problem, self._selected(fit), self._reference)
        if not bias < math.inf:
            return Outcome(masses, math.inf, fit, cause or "the discrepancy is infinite", searched)
        return Outcome(masses, bias, fit, None, searched)

    def _fit(self, sample: robfw.Sample, estimator: robfw.Estimator | None = None) -> robfw.Fit:
        try:
            with warnings.catch_warnings(action="ignore"):  # of rows that the user never sees
                return (estimator or self.estimator).fit(sample, self._seed)
        except (MemoryError, robfw.NotApplicable):  # neither is a failure of the method
            raise
        except Exception as error:
            raise robfw.PluginError(f"{type(error).__name__}: {error}") from error

    def in_worst_direction(self) -> Masses:
        """A gross mass in the direction that is found to do most harm."""

        def at(direction: robfw.Floats) -> Masses:
            return Masses.of(self._distances.middle + GROSS * direction)

        def damage(direction: robfw.Floats) -> float:
            found = self.outcome(at(direction), None)
            return 0.0 if found.fit is None else found.bias

        x = self.clean.x
        return at(worst_direction(damage, likely_directions(x, self.clean_fit), x)[0])

    def discrepancy_per_length(self, fit: robfw.Fit) -> float | None:
        """Of a small step from the clean fit towards this one, in the parameters of interest.

        An influence is a length, and this turns it into the problem's discrepancy.
        """
        reference = self._reference
        aligned = self.problem.align(self._selected(fit).parameters, reference)
        steps = {
            name: _SMALL * (aligned[name] - reference[name]) for name in self.problem.of_interest(reference)
        }
        if not (length := math.hypot(*entries(steps).values())):
            return None
        near = reference | {name: reference[name] + step for name, step in steps.items()}
        return float(self.problem.discrepancy(near, reference)) / length

    def _local_optima(self, x: robfw.Floats, starts: Sequence[robfw.Fit]) -> list[robfw.Fit]:
        if self.estimator.merit(self.clean_fit) is None:  # there is no way to rank them
            return []
        fits = []
        for start in starts:
            with contextlib.suppress(robfw.InputError):  # that start leads to no optimum
                fits.append(self.estimator.refit(x.copy(), start))
        return [fit for fit in fits if fit is not None and self.estimator.merit(fit) is not None]


def _row_counts(share: float, size: int) -> tuple[int, int]:
    """All rows and bad rows, up to a fifth fewer than `size`, whose ratio is nearest the share from below."""
    exact = as_fraction(share)
    counts = ((rows, rows * exact.numerator // exact.denominator) for rows in range(size, size * 4 // 5, -1))
    return max(counts, key=lambda pair: pair[1] / pair[0])
