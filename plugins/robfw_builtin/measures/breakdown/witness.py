"""Trying a set of points, and making sure that it breaks the estimator and not just its optimiser."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

import robfw
from robfw_builtin.measures.breakdown.detector import Detector, key_of
from robfw_builtin.measures.breakdown.edits import Edit

_FURTHER_SEEDS = 5
_TIE = 1e-9


@dataclass(frozen=True)
class Attack:
    """What a set of points did. `cause` is None if it held, and `fit` after an error or rounding."""

    edit: Edit
    sample: robfw.Sample
    fit: robfw.Fit | None
    cause: str | None


@dataclass(frozen=True)
class Witness(Attack):
    """An attack whose breakdown has been confirmed."""


@dataclass(frozen=True)
class LocalOptimum:
    fit: robfw.Fit
    merit: float


class Verifier:
    """Fits a trial with bad points, and confirms the sets that break it.

    Each point is first moved to the nearest possible row, and with `within_range` into the clean rows' range.
    """

    def __init__(self, trial: robfw.Trial, detector: Detector, *, within_range: bool = False) -> None:
        self.trial = trial
        self.detector = detector
        self.rejected = 0
        self._thorough = trial.estimator.more_thorough()
        self._held = trial.clean_fit  # the latest fit that did not break
        self._box = (trial.clean.x.min(axis=0), trial.clean.x.max(axis=0)) if within_range else None
        self._columns = trial.clean.columns
        self._siblings = [self]
        self._unconfirmed: list[Attack] = []  # ever smaller sets that broke this cluster, in any search
        self._further: dict[bytes, list[robfw.Fit | None]] = {}

    @classmethod
    def for_clusters(cls, trial: robfw.Trial, detectors: list[Detector], *, within_range: bool) -> list[Self]:
        """One for each cluster. Every set that one of them tries is held against all the clusters."""
        siblings = [cls(trial, each, within_range=within_range) for each in detectors]
        for each in siblings:
            each._siblings, each._further = list(siblings), siblings[0]._further
        return siblings

    @property
    def method(self) -> str:
        return "a more thorough fit" if self._thorough else f"{_FURTHER_SEEDS} fits with other seeds"

    def attack(self, edit: Edit) -> Attack:
        """Fit with these points exactly as a run with the `points` contamination would."""
        spoilt = self.trial.with_contamination((edit := self.allowed(edit)).scheme())
        apparent = self.detector.apparent_cause_in(spoilt)
        cause = apparent and self.detector.cause_in(spoilt)
        try:
            fit = spoilt.fit
        except robfw.PluginError:
            return Attack(edit, spoilt.sample, None, cause)
        if cause is None and apparent:
            return Attack(edit, spoilt.sample, None, None)
        if cause is None:
            self._held = fit
        for other in self._siblings:
            is_smaller = not other._unconfirmed or len(edit) < len(other._unconfirmed[-1].edit)
            if other is not self and is_smaller and (its := other.detector.cause_in(spoilt)):
                other._unconfirmed.append(Attack(edit, spoilt.sample, fit, its))
        return Attack(edit, spoilt.sample, fit, cause)

    def allowed(self, edit: Edit) -> Edit:
        points = edit.points if self._box is None else edit.points.clip(*self._box)
        return Edit(self._columns.nearest(points), edit.rows)

    def candidates(self, witness: Witness | None) -> list[Attack]:
        """The witness, and then the ever smaller sets that siblings have met and that await confirmation."""
        met, self._unconfirmed = self._unconfirmed, []
        return [witness, *(each for each in met if len(each.edit) < len(witness.edit))] if witness else met

    def confirm(self, attack: Attack) -> Witness | None:
        if attack.cause is None:
            return None
        if self._stands(attack):
            return Witness(attack.edit, attack.sample, attack.fit, attack.cause)
        self.rejected += 1
        return None

    def last_standing(self, attacks: list[Attack]) -> Witness | None:
        """The last of these that is a witness, or that can be confirmed as one."""
        confirmed = (each if isinstance(each, Witness) else self.confirm(each) for each in reversed(attacks))
        return next(filter(None, confirmed), None)

    def descend(self, sample: robfw.Sample, start: robfw.Fit, *, broken: bool) -> LocalOptimum | None:
        """The optimum that a start leads to, if the estimator can tell and it is broken as asked."""
        estimator = self.trial.estimator
        try:
            fit = estimator.refit(sample.x.copy(), start)
        except robfw.InputError:  # rows that the estimator refuses have no local optimum either
            return None
        if fit is None or (merit := estimator.merit(fit)) is None:
            return None
        is_broken = bool(self.detector.criterion.cause(sample, fit))
        return LocalOptimum(fit, merit) if is_broken == broken else None

    def _stands(self, attack: Attack) -> bool:
        """Further fits break too, and no sound solution within reach is better than theirs."""
        sample, estimator = attack.sample, self._thorough or self.trial.estimator
        broken = [] if attack.fit is None else [attack.fit]
        for fit in self._further_fits(sample):
            if not self.detector.criterion.cause(sample, fit):
                return False
            broken.append(fit)
        merits = [merit for fit in broken if (merit := estimator.merit(fit)) is not None]
        for start in (self.trial.clean_fit, self._held) if merits else ():
            sound = self.descend(sample, start, broken=False)
            if sound and sound.merit > max(merits) + _TIE:
                return False
        return True

    def _further_fits(self, sample: robfw.Sample) -> Iterator[robfw.Fit]:
        """Those that do not raise, since that is a breakdown. Siblings make each of them once."""
        estimator = self._thorough or self.trial.estimator
        made = self._further.setdefault(key_of(sample), []) if len(self._siblings) > 1 else []
        for number in range(1 if self._thorough else _FURTHER_SEEDS):
            if number == len(made):
                try:
                    made.append(estimator.fit(sample, np.random.default_rng(self.trial.rng.integers(2**63))))
                except MemoryError:
                    raise
                except Exception:
                    made.append(None)
            if (fit := made[number]) is not None:
                yield fit
