"""Applying a problem's breakdown criterion to the trials of a search."""

import copy
import difflib
import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import PrivateAttr

import robfw
from robfw_builtin.measures.breakdown.rounding import (
    MODERATE,
    NEAR,
    Distances,
    RoundingCheck,
    cause_of,
    with_rows,
)
from robfw_builtin.problems.divergence import Divergence, narrowed
from robfw_builtin.problems.partitions import clusters_in

_keys: WeakKeyDictionary[robfw.Sample, bytes] = WeakKeyDictionary()


def criterion_named(name: str, problem: robfw.Problem) -> Callable[..., robfw.Criterion]:
    """A slip of the pen is refused. Any other unknown name may be another problem's, and is skipped."""
    criteria: dict[str, Callable[..., robfw.Criterion]] = {
        "parameter": functools.partial(Divergence, problem)
    }
    criteria.update(problem.criteria())
    if name in criteria:
        return criteria[name]
    lack = f"the problem {problem.name} has no criterion {name!r}"
    if near := difflib.get_close_matches(name.lower(), criteria, 1, cutoff=0.8):
        raise ValueError(f"{lack}. Did you mean {near[0]!r}?")
    raise robfw.NotApplicable(f"{lack}, only {', '.join(criteria)}")


def _require_known(problem: robfw.Problem, fit: robfw.Fit) -> None:
    known = problem.known_parameters
    if known is not None and (unknown := [name for name in fit.parameters if name not in known]):
        raise robfw.NotApplicable(
            f"the problem {problem.name} cannot tell when {unknown[0]} has broken down; it knows "
            f"{', '.join(known)}. Declare another problem, or put it in extras if it does not matter."
        )


class RoundingBreak(NamedTuple):
    """A sample that broke a fit only through rounding."""

    bad_rows: int
    cause: str


class Detector:
    """Tells whether fits have broken down, against a trial's clean fit.

    Parameters
    ----------
    trial
        It has the estimator, whose problem gives the rule, and the clean fit.
    criterion
        The rule's name.
    components
        How many of the parts at stake must break.
    """

    def __init__(self, trial: robfw.Trial, criterion: str, components: int = 1) -> None:
        self.problem = robfw.problem_of(trial.estimator)
        watched = trial.clean_fit
        if criterion == "parameter":
            if auxiliary := trial.estimator.auxiliary_parameters():
                watched = narrowed(watched, [name for name in watched.parameters if name not in auxiliary])
            _require_known(self.problem, watched)
        self.criterion = criterion_named(criterion, self.problem)(
            trial.clean, watched, components=components, floored=trial.estimator.has_scale_floor()
        )
        if (at_stake := self.criterion.at_stake) < components:
            parts = f"{at_stake} clusters" if self.problem.has_clusters else f"{at_stake} component"
            raise robfw.NotApplicable(f"the clean fit has {parts}, so {components} cannot break")
        self.aims = clusters_in(trial.clean_fit.labels)  # the clusters that count
        self.rounding: list[RoundingBreak] = []  # never changed in place, since copies share it
        self._trial, self._distances = trial, Distances(trial.clean.x)
        self._judged: tuple[bytes, str | None] = b"", None
        self._any_divergence_breaks = components == 1 and (
            criterion == "parameter" or not self.problem.has_clusters
        )
        self._siblings: list[robfw.Criterion] = []
        self._seen: dict[bytes, list[str | None]] = {}

    def of_clusters(self, labels: list[int]) -> list[Self]:
        """One for each of these clusters alone. Their searches share the fits of equal samples."""
        detectors, siblings = [copy.copy(self) for _ in labels], list[robfw.Criterion]()
        seen: dict[bytes, list[str | None]] = {}
        for detector, label in zip(detectors, labels, strict=True):
            if (criterion := self.criterion.of_cluster(label)) is None:
                raise robfw.NotApplicable("this criterion cannot single out a cluster")
            siblings.append(criterion)
            detector.criterion, detector.aims = criterion, np.array([label])
            detector._siblings, detector._seen = siblings, seen
        return detectors

    def cause_in(self, trial: robfw.Trial) -> str | None:
        """Why the trial's fit has broken down, or None if it has not.

        A fit that raises has broken down; a scheme that raises is an error. A break that appears only
        through rounding is no breakdown, and is noted in `rounding`.
        """
        if (apparent := self.apparent_cause_in(trial)) is None:
            return None
        sample = trial.sample
        if self._judged[0] != (key := key_of(sample)):  # the adversary asks twice running
            check = RoundingCheck(
                self.problem,
                self.criterion,
                self._distances,
                self._fit_of,
                any_divergence_breaks=self._any_divergence_breaks,
            )
            self._judged = key, check.confirmed(sample, apparent)
        if (cause := self._judged[1]) is None:
            self.rounding = [*self.rounding, RoundingBreak(int(np.sum(sample.origin < 0)), apparent)]
        return cause

    def apparent_cause_in(self, trial: robfw.Trial) -> str | None:
        """The same, whether or not rounding is behind it."""
        sample = trial.sample
        try:
            if len(self._siblings) < 2:
                return self.criterion.cause(sample, trial.fit)
            key = key_of(sample)
            if key not in self._seen:
                self._seen[key] = [each.cause(sample, trial.fit) for each in self._siblings]
            return self._seen[key][self._siblings.index(self.criterion)]
        except robfw.PluginError as error:
            return cause_of(error)

    def at_moderate_distance(self, trials: Iterable[robfw.Trial]) -> Iterator[robfw.Trial]:
        """Those whose rows are so far out that rounding could hide a break, with the rows moved nearer."""
        for sample in (each.sample for each in trials):
            if self._distances.exceed(sample.x, MODERATE * NEAR):
                rows = self._distances.moved_nearer(sample.x, MODERATE, by_cell=False)
                yield trial_of(self._trial, with_rows(sample, rows))

    def _fit_of(self, sample: robfw.Sample) -> robfw.Fit:
        return trial_of(self._trial, sample).fit


def trial_of(like: robfw.Trial, sample: robfw.Sample) -> robfw.Trial:
    """A trial with this contaminated sample. Every generator that the estimator may use starts as before."""
    given = Given()
    given._sample = sample
    return like.with_contamination(given, draws_like=like.contamination)


def with_possible_rows(spoilt: robfw.Trial) -> robfw.Trial:
    """The trial with each row of its sample moved to the nearest possible one. It is itself if all are."""
    sample = spoilt.sample
    if sample.columns.all_real or not sample.columns.impossible(sample.x).any():
        return spoilt
    return trial_of(spoilt, sample.with_cells(sample.columns.nearest(sample.x)))


class Given(robfw.Contamination):
    name = "given"
    _sample: robfw.Sample = PrivateAttr(init=False)

    def apply(self, sample: robfw.Sample, rng: np.random.Generator) -> robfw.Sample:
        return self._sample


def key_of(sample: robfw.Sample) -> bytes:
    """The same for equal samples. A sample is read-only, so it is hashed once for all who ask."""
    if sample not in _keys:
        _keys[sample] = hashlib.sha256(sample.x.tobytes() + sample.origin.tobytes()).digest()
    return _keys[sample]
