"""Trying a set of points, and making sure that it breaks the estimator and not just its optimiser."""

from dataclasses import dataclass

import numpy as np

import robfw
from robfw_builtin.measures.breakdown.detector import Detector
from robfw_builtin.measures.breakdown.edits import Edit

_FURTHER_SEEDS = 5
_TIE = 1e-9


@dataclass(frozen=True)
class Attack:
    """What a set of points did. `fit` is None if the estimator raised, and `cause` None if it held."""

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
    """Fits a trial with bad points, and confirms the sets that break it."""

    def __init__(self, trial: robfw.Trial, detector: Detector) -> None:
        self.trial = trial
        self.detector = detector
        self.rejected = 0
        self._thorough = trial.estimator.more_thorough()
        self._held = trial.clean_fit  # the latest fit that did not break

    @property
    def method(self) -> str:
        return "a more thorough fit" if self._thorough else f"{_FURTHER_SEEDS} fits with other seeds"

    def attack(self, edit: Edit) -> Attack:
        """Fit with these points exactly as a run with the `points` contamination would."""
        spoilt = self.trial.with_contamination(edit.scheme())
        cause = self.detector.cause_in(spoilt)
        try:
            fit = spoilt.fit
        except robfw.PluginError:
            return Attack(edit, spoilt.sample, None, cause)
        if cause is None:
            self._held = fit
        return Attack(edit, spoilt.sample, fit, cause)

    def confirm(self, attack: Attack) -> Witness | None:
        if attack.cause is None:
            return None
        if self._stands(attack):
            return Witness(attack.edit, attack.sample, attack.fit, attack.cause)
        self.rejected += 1
        return None

    def descend(self, sample: robfw.Sample, start: robfw.Fit, *, broken: bool) -> LocalOptimum | None:
        """The optimum that a start leads to, if the estimator can tell and it is broken as asked."""
        estimator = self.trial.estimator
        try:
            fit = estimator.refit(sample.x.copy(), start)
        except robfw.InputError:  # rows that the estimator refuses have no local optimum either
            return None
        if fit is None or (merit := estimator.merit(fit)) is None:
            return None
        return (
            LocalOptimum(fit, merit) if bool(self.detector.criterion.cause(sample, fit)) == broken else None
        )

    def _stands(self, attack: Attack) -> bool:
        """Further fits break too, and no sound solution within reach is better than theirs."""
        sample, estimator = attack.sample, self._thorough or self.trial.estimator
        broken = [] if attack.fit is None else [attack.fit]
        for _ in range(1 if self._thorough else _FURTHER_SEEDS):
            try:
                fit = estimator.fit(sample.x, np.random.default_rng(self.trial.rng.integers(2**63)))
            except MemoryError:
                raise
            except Exception:  # as for any contaminated fit, that is a breakdown
                continue
            if not self.detector.criterion.cause(sample, fit):
                return False
            broken.append(fit)
        merits = [merit for fit in broken if (merit := estimator.merit(fit)) is not None]
        for start in (self.trial.clean_fit, self._held) if merits else ():
            sound = self.descend(sample, start, broken=False)
            if sound and sound.merit > max(merits) + _TIE:
                return False
        return True
