"""Executing a task. Every trial of a run, wherever it runs, goes through `Executor.trials`."""

import contextlib
import json
import os
import pkgutil
import platform
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

from robfw.design.reference import PluginKey, PluginRef, combination_fields
from robfw.identity.classes import code_fingerprint
from robfw.identity.code import digest
from robfw.identity.environment import present_environment
from robfw.identity.modules import ignore_users_bytecode
from robfw.identity.numba_cache import guard_numba_cache
from robfw.identity.probes import Observation
from robfw.identity.usage import Usage
from robfw.identity.watching import watch
from robfw.isolation.forks import call_plugin
from robfw.isolation.setup_time import Stopwatch
from robfw.isolation.streams import Isolation, Stream
from robfw.machine.redaction import Redactor
from robfw.plugin.base import Plugin, identity_settings, stream_key
from robfw.plugin.errors import NO_ROOM, InputError, NotApplicable, PluginError, RunError, describe
from robfw.plugin.measures import require_applicable
from robfw.plugin.trial import Combination, Trial
from robfw.registry.registry import Origin, Registry
from robfw.runner.outcomes import TrialWarnings, cause_of, evaluator, failure, redacted
from robfw.runner.recording import Measured, Recorder, outcome_hash, step_hash
from robfw.runner.supervised import SupervisedCombination
from robfw.runner.task import (
    ONCE,
    Borrowing,
    Outcome,
    Preparing,
    Repeat,
    Setup,
    Task,
    TrialReport,
    library_versions,
    settled_report,
)


class _Step(NamedTuple):
    """A measure that is ready to be taken."""

    name: str
    stream_key: str
    evaluate: Callable[[Trial], Outcome]
    needs_mode: bool = False
    is_search: bool = False
    measure: Plugin | None = None


class _Hung(Exception):
    """A plugin's set-up has run out of time in another worker. The argument is the outcome of that."""


class Executor:
    """Holds what a worker can reuse from task to task: the registry, the files and the plugins."""

    def __init__(self, setup: Setup, send: Callable[[object], None]) -> None:
        for name, version in library_versions().items():
            if version != setup.versions[name]:
                raise InputError(
                    f"a worker on {platform.node()} has {name} {version}, and this run began with "
                    f"{setup.versions[name]}. Give all machines the same environment."
                )
        self._send, self._versions = send, dict(setup.versions)
        self._recorder = Recorder(send)
        self._usage = Usage(setup.local.sources, setup.values.fingerprints, send)
        ignore_users_bytecode()
        guard_numba_cache()
        watch(self._usage)
        call_plugin(setup.values.apply)
        self._local = Registry(setup.local, installed=False)
        self._installed: Registry | None = None
        self._files = setup.files
        self._redactor = Redactor(setup.files.folder)
        self._isolation = Isolation()  # never left, since the worker has no random numbers of its own
        self._plugins: dict[PluginKey, Any] = {}
        self._verified: set[type] = set()
        self._combination: tuple[object, Combination] | None = None

    def discover(self) -> Registry:
        """Load all installed plugins, which no trial should be timed for. A probe needs only its own."""
        self._installed = self._installed or Registry()
        return self._installed

    def trials(self, task: Task) -> Iterator[TrialReport]:
        """Set the task's plugins up now, and return an iterator that runs one trial at each step."""
        self._usage.settings_files = task.files
        try:
            if self._combination is None or self._combination[0] != (task.key, task.lethal):
                self._combination = ((task.key, task.lethal), self._combine(task))
        except (PluginError, _Hung) as error:
            report = settled_report(redacted(_failure(error, ""), self._redactor), len(task.measures))
            return (report for _ in task.replicates)
        combination = self._combination[1]
        steps = [self._step(ref, combination, task) for ref in task.measures.values()]
        observes = any(step.needs_mode for step in steps) and not combination.contamination.declared_mode()
        self._recorder.begin(task)
        return (self._run(combination.trial(each), steps, observes) for each in task.replicates)

    def repeat(self, request: Repeat) -> Callable[[], Observation]:
        """Set the plugins up now, and return the function that takes the step."""
        task, step = request
        self._usage.settings_files = task.files
        try:
            trial = self._combine(task).trial(task.replicates[0])
        except PluginError as error:
            unready = Observation(failure=str(error))
            return lambda: unready
        measures = [self._step(ref, trial.combination, task) for ref in task.measures.values()]

        def observe() -> Observation:
            self._usage.begin_trial()
            try:
                with warnings.catch_warnings(action="ignore"):
                    if measures:
                        outcome = self._measure(trial, measures[0])
                        if outcome.status != "ok":
                            return Observation(failure=outcome.message or outcome.status)
                    made = outcome_hash(outcome) if measures else step_hash(task, trial, step)
            except (PluginError, NotApplicable) as error:
                return Observation(failure=str(error))
            return Observation(made, json.loads(present_environment()) | self._versions)

        return observe

    def _step(self, ref: PluginRef, combination: Combination, task: Task) -> _Step:
        try:
            measure = self._plugin(ref, task)
            require_applicable(measure, combination)
        except (PluginError, NotApplicable, _Hung) as error:
            settled = _failure(error, ref.plugin_name)
            return _Step(ref.plugin_name, "", lambda _: settled)
        evaluate = evaluator(measure, task.collected, self._redactor.json)
        needs_mode = measure.declaration().criterion is not None
        is_search = needs_mode or bool(measure.searches())
        key = stream_key(measure, common=ref.shares_stream)
        return _Step(ref.plugin_name, key, evaluate, needs_mode, is_search, measure)

    def _run(self, trial: Trial, steps: list[_Step], observes_mode: bool) -> TrialReport:
        started = time.perf_counter()
        self._usage.begin_trial()
        stopwatch = Stopwatch() if self._recorder.wanted else None
        outcomes: list[Any] = []
        ends = [started]
        with TrialWarnings(len(steps)) as warned:
            for step in steps:
                warned.measure = len(outcomes)
                if (outcome := self._measure(trial, step)).status != "ok":
                    outcome = redacted(outcome, self._redactor)
                outcomes.append(tuple(outcome))
                ends.append(time.perf_counter())
            n, mode = _clean_rows(trial), _mode(trial) if observes_mode else None
        heard = sorted((measure, self._redactor.text(message)) for measure, message in warned.heard)
        report = n, time.perf_counter() - started, outcomes, heard, trial.fit_seconds, mode
        if stopwatch:
            measured = [
                Measured(outcome, end - start, step.is_search)
                for outcome, step, start, end in zip(outcomes, steps, ends, ends[1:], strict=False)
            ]
            self._recorder.observe(trial, measured, warmed_up=stopwatch.seconds() is None)
        return report

    def _measure(self, trial: Trial, step: _Step) -> Outcome:
        stream = Stream(trial.combination.seed, trial.replicate, key := step.stream_key)
        try:
            return self._isolation.call(stream, step.evaluate, trial.for_measure(key, step.measure))
        except (Exception, SystemExit) as error:
            return _failure(error, step.name)

    def _combine(self, task: Task) -> Combination:
        return SupervisedCombination(
            **combination_fields(task.factors, [self._plugin(ref, task) for ref in task.factors]),
            seed=task.seed,
            lethal=task.lethal,
            on_borrow=lambda replicate: self._send(Borrowing(replicate)),
        )

    def _plugin(self, ref: PluginRef, task: Task) -> Any:
        if ref.key not in self._plugins:
            cls = self._class(ref)
            if ref.key in task.hung:
                raise _Hung(task.hung[ref.key])
            self._send(Preparing(ref.key))
            plugin = self._rebuild(cls, ref)
            try:
                call_plugin(plugin.prepare)
            except (Exception, SystemExit) as error:
                raise PluginError(f"{ref.kind} {ref.plugin_name}: {describe(error)}") from error
            self._plugins[ref.key] = plugin
            self._usage.level(plugin, ref.token)
        return self._plugins[ref.key]

    def _class(self, ref: PluginRef) -> type[Plugin]:
        cls = self._find(ref)
        if cls not in self._verified:
            if code_fingerprint(cls) != ref.code:
                raise InputError(
                    f"the code {_differs(ref)}. It was edited meanwhile, or the machines differ."
                )
            self._verified.add(cls)
            self._usage.plugin(cls)
        return cls

    def _find(self, ref: PluginRef) -> type[Plugin]:
        if self._local.stands_for(ref.kind, ref.plugin_name, Origin.LOCAL):
            return self._local.plugin(ref.kind, ref.plugin_name)
        if not self._installed:
            with contextlib.suppress(ImportError, AttributeError, ValueError):  # a hook may make its classes
                return cast("type[Plugin]", pkgutil.resolve_name(ref.location))
        return self.discover().plugin(ref.kind, ref.plugin_name)

    def _rebuild(self, cls: type[Plugin], ref: PluginRef) -> Plugin:
        plugin, _ = self._files.configure(cls, ref.given)
        if digest(identity_settings(plugin, self._files.folder)) != ref.settings_hash:
            raise InputError(
                f"a setting or file {_differs(ref)}. A setting of type robfw.File would be sent along."
            )
        return plugin


def _differs(ref: PluginRef) -> str:
    return f"of {ref.kind} {ref.plugin_name} on {platform.node()} is not what this run began with"


def _failure(error: BaseException, measure: str) -> Outcome:
    if isinstance(error, _Hung):
        return Outcome(*error.args[0])
    cause = cause_of(error)
    if isinstance(cause, RunError):
        raise cause
    if isinstance(cause, OSError) and cause.errno in NO_ROOM:
        raise RunError(f"a plugin on {platform.node()} cannot write a file: {os.strerror(cause.errno)}.")
    return failure(error, measure)


def _mode(trial: Trial) -> str | None:
    try:
        return (trial.combination.trial() if trial.replicate == ONCE else trial).mode
    except (Exception, SystemExit):  # the measures have met the same fault, and recorded it
        return None


def _clean_rows(trial: Trial) -> int | None:
    may_lose_rows = trial.combination.drops_incomplete and trial.replicate != ONCE
    if not may_lose_rows and (shape := trial.data.sample_shape()):
        return int(shape[0])
    try:
        return None if trial.replicate == ONCE else len(trial.clean.x)
    except (PluginError, NotApplicable):
        return None
