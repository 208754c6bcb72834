"""A worker's end of probes: recording them from steps that trials take anyway, and taking a step again."""

import contextlib
import time
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from robfw.identity.environment import present_environment
from robfw.identity.probes import (
    LONGEST_SECONDS,
    WARM_UP_FACTOR,
    Probe,
    Step,
    context_of,
    output_hash,
)
from robfw.plugin.errors import NotApplicable, PluginError
from robfw.plugin.fit import Fit
from robfw.plugin.roles import Role
from robfw.plugin.trial import Trial, steps_taken
from robfw.registry.shortcuts import problem_of
from robfw.runner.task import ONCE, BareOutcome, Task

_FACTORS = 3
_STEPS: tuple[tuple[Step, ...], ...] = (("draw",), ("contamination",), ("fit", "clean fit"))  # by factor
_NEEDS: dict[Step, tuple[Step, ...]] = {
    "draw": (),
    "contamination": ("draw",),
    "fit": ("draw", "contamination"),
    "clean fit": ("draw",),
}
_FIRST_CONTEXTS = 4  # all have probes, and then only the 8th, 16th and so on, so that wide designs pay little
_MOST_TRIES = 3  # to find a trial that is quick and does no set-up
_STAND_IN_COUNT = 2  # where a search sets the count; a scheme that works in pairs may refuse 1
_MOVE = 0.25  # it shrinks, so that a bounded discrepancy, as of directions, is not at its bound


class Measured(NamedTuple):
    outcome: BareOutcome
    seconds: float
    is_search: bool


class _Subject(NamedTuple):
    """A level in one context."""

    stem: str
    variant: str
    earlier: tuple[str, ...]  # the identities of the earlier factors' levels
    is_once: bool


def step_hash(task: Task, trial: Trial, step: Step) -> str:
    """Take a factor's step. A fit's hash also covers what a problem that is not built in makes of it."""
    trial = _contaminated(trial)
    if step in ("draw", "contamination"):
        return output_hash(trial.clean if step == "draw" else trial.sample)
    fit = trial.fit if step == "fit" else trial.clean_fit
    return output_hash([fit, _judgements(trial, fit)] if task.factors[-1].has_own_problem else fit)


def outcome_hash(outcome: BareOutcome) -> str:
    _, values, details, _, _, contributions = outcome
    return output_hash([values, details, contributions])


class Recorder:
    """Sends probes of each level in several contexts, since a later design may keep only some of them."""

    def __init__(self, send: Callable[[Probe], None]) -> None:
        self._send = send
        self._tries: dict[_Subject, int] = {}
        self._contexts: Counter[tuple[str, bool]] = Counter()  # that a level has been in
        self._probed: Counter[tuple[str, bool]] = Counter()  # those with a probe
        self.wanted: dict[int, _Subject] = {}  # by place among the task's factors and then its measures

    def begin(self, task: Task) -> None:
        """A built-in measure may stand in for a factor whose own step is not taken, as in theory."""
        self._task = task
        identities = tuple(ref.identity for ref in task.factors)
        is_once, may_stand_in = task.replicates[0] == ONCE, any(ref.is_probed for ref in task.factors)
        self.wanted = {}
        for place, ref in enumerate(task.plugins):
            if (ref.is_probed and not is_once) if place < _FACTORS else (ref.is_probed or may_stand_in):
                subject = _Subject(ref.stem, ref.variant, identities[:place], is_once)
                if subject not in self._tries:
                    self._tries[subject] = 0 if not ref.is_probed or self._is_due(subject) else _MOST_TRIES
                if self._tries[subject] < _MOST_TRIES:
                    self.wanted[place] = subject

    def observe(self, trial: Trial, measured: Sequence[Measured], *, warmed_up: bool) -> None:
        spoilt = _contaminated(trial)
        if trial.replicate != ONCE and any(each.is_search and each.outcome[0] == "ok" for each in measured):
            self._take_steps_beside_search(spoilt)
        taken = steps_taken(spoilt)
        own = [next((step for step in steps if step in taken), None) for steps in _STEPS]
        lacking = [ref.is_probed and not step for ref, step in zip(self._task.factors, own, strict=True)]
        if trial.contamination.is_idle():
            lacking[1] = False
            self._settle(1)
        for place in list(self.wanted):
            if place < _FACTORS:
                if step := own[place]:
                    seconds = sum(taken[each][1] for each in (step, *_NEEDS[step]) if each in taken)
                    started, made = time.perf_counter(), step_hash(self._task, spoilt, step)
                    seconds += time.perf_counter() - started
                    self._record(place, step, trial.replicate, seconds, warmed_up, made)
                continue
            outcome, seconds, _ = measured[place - _FACTORS]
            if outcome[0] != "ok":
                continue
            rows, ref = self._task.collected, self._task.plugins[place]
            if rows and ref.is_probed:
                self._record(place, "combination", len(rows), seconds, warmed_up, outcome_hash(outcome))
            elif not rows and (ref.is_probed or any(lacking)):
                # Another measure may have made the fit, which a repeat must make for itself.
                seconds = max(seconds, sum(each for _, each in taken.values()))
                self._record(place, "evaluation", trial.replicate, seconds, warmed_up, outcome_hash(outcome))
            else:
                self._settle(place)

    def _is_due(self, subject: _Subject) -> bool:
        self._contexts[level := (subject.stem, subject.is_once)] += 1
        return self._probed[level] < _FIRST_CONTEXTS or self._contexts[level].bit_count() == 1

    def _take_steps_beside_search(self, spoilt: Trial) -> None:
        """A search is too long to repeat. It makes many samples and fits, so one more is safe and cheap."""
        with warnings.catch_warnings(action="ignore"):  # no result rests on these steps
            for place in self.wanted.keys() & {1, 2}:
                for step in _STEPS[place]:  # a clean fit misses what acts only on outliers, so it comes last
                    with contextlib.suppress(PluginError, NotApplicable):
                        step_hash(self._task, spoilt, step)
                        break

    def _record(
        self, place: int, step: Step, replicate: int, seconds: float, warmed_up: bool, made: str
    ) -> None:
        subject = self.wanted[place]
        seconds /= WARM_UP_FACTOR if warmed_up else 1
        made = made if seconds <= LONGEST_SECONDS else ""
        context, given = context_of(self._task.seed, subject.earlier), output_hash(self._task.collected)
        described = context, step, replicate, given, made, seconds, present_environment(), warmed_up
        self._send(Probe(subject.stem, subject.variant, *described))
        self._probed[subject.stem, subject.is_once] += bool(made and not self._tries[subject])
        self._tries[subject] += 1
        if (made and not warmed_up) or self._tries[subject] == _MOST_TRIES:
            self._settle(place)

    def _settle(self, place: int) -> None:
        if subject := self.wanted.pop(place, None):
            self._tries[subject] = _MOST_TRIES


def _contaminated(trial: Trial) -> Trial:
    with contextlib.suppress(Exception):  # the scheme may refuse the stand-in in any way
        is_searched = Role("count").name_in(trial.contamination) in trial.combination.unset
        if is_searched and (scheme := trial.contamination.with_count(_STAND_IN_COUNT)):
            return trial.with_contamination(scheme)
    return trial


def _judgements(trial: Trial, fit: Fit) -> list[object]:
    """What the problem says of the fit, against the truth and, in case there is none, a moved fit."""
    problem, own = problem_of(trial.estimator), fit.parameters
    moved = {name: _MOVE * (value + 1) for name, value in own.items()}
    questions: list[Callable[[], object]] = [
        lambda: problem.discrepancy(problem.align(own, trial.clean.parameters), trial.clean.parameters),
        lambda: problem.discrepancy(problem.align(own, moved), moved),
        lambda: list(problem.of_interest(own)),
        lambda: problem.unit(trial.clean.x, own),
        lambda: problem.greatest_discrepancy(own),
    ]
    answers = []
    for question in questions:
        with contextlib.suppress(Exception, SystemExit), warnings.catch_warnings(action="ignore"):
            answers.append(question())
    return answers
