"""Executing a task. Every trial of a run, wherever it runs, goes through `Executor.trials`."""

import errno
import os
import platform
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from robfw.definition.files import is_path, on_disk
from robfw.plugin.base import code_fingerprint, identity_settings, stream_key
from robfw.plugin.code import digest
from robfw.plugin.errors import InputError, NotApplicable, PluginError, describe
from robfw.plugin.measures import require_applicable
from robfw.plugin.streams import Isolation, Stream
from robfw.plugin.trial import Combination, Trial
from robfw.registry.configure import configure
from robfw.registry.registry import Registry
from robfw.runner.errors import RunError
from robfw.runner.outcomes import cause_of, evaluator, failure
from robfw.runner.task import ONCE, Outcome, PluginRef, Setup, Task, TrialReport, library_versions
from robfw.runner.trial_warnings import TrialWarnings

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _Step(NamedTuple):
    """A measure that is ready to be taken."""

    name: str
    stream_key: str
    evaluate: Callable[[Trial], Outcome]


class Executor:
    """Holds what one process can reuse from task to task: the registry, the files and the plugins."""

    def __init__(self, setup: Setup, on_reference: Callable[[int | None], None]) -> None:
        for name, version in library_versions().items():
            if version != setup.versions[name]:
                raise InputError(
                    f"a worker on {platform.node()} has {name} {version}, and this run began with "
                    f"{setup.versions[name]}. Give all machines the same environment."
                )
        self._on_reference = on_reference
        self._registry = Registry(setup.local)
        self._files = setup.files
        self._isolation = Isolation()  # never left, since the worker has no random numbers of its own
        self._plugins: dict[tuple[str, ...], Any] = {}
        self._verified: set[type] = set()
        self._combination: tuple[object, Combination] | None = None

    def trials(self, task: Task) -> Iterator[TrialReport]:
        """Set the task's plugins up now, and return an iterator that runs one trial at each step."""
        try:
            if self._combination is None or self._combination[0] != (task.key, task.lethal):
                self._combination = ((task.key, task.lethal), self._combine(task))
        except PluginError as error:
            failures: list[Any] = [tuple(_failure(error, ""))] * len(task.measures)
            return ((None, 0.0, failures, []) for _ in task.replicates)
        combination = self._combination[1]
        steps = [self._step(ref, combination, task) for ref in task.measures.values()]
        return (self._run(combination.trial(each), steps) for each in task.replicates)

    def _step(self, ref: PluginRef, combination: Combination, task: Task) -> _Step:
        try:
            measure = self._plugin(ref)
            require_applicable(measure, combination)
        except (PluginError, NotApplicable) as error:
            settled = _failure(error, ref.name)
            return _Step(ref.name, "", lambda _: settled)
        return _Step(ref.name, stream_key(measure), evaluator(measure, task.collected))

    def _run(self, trial: Trial, steps: list[_Step]) -> TrialReport:
        started = time.perf_counter()
        outcomes: list[Any] = []
        with TrialWarnings(len(steps)) as warned:
            for name, key, evaluate in steps:
                warned.measure = len(outcomes)
                stream = Stream(trial.combination.seed, trial.replicate, key)
                try:
                    outcome = self._isolation.call(stream, evaluate, trial.for_measure(key))
                except (Exception, SystemExit) as error:
                    outcome = _failure(error, name)
                outcomes.append(tuple(outcome))
            n = _clean_rows(trial)
        return n, time.perf_counter() - started, outcomes, sorted(warned.heard)

    def _combine(self, task: Task) -> Combination:
        data, contamination, estimator = map(self._plugin, task.factors)
        return Combination(
            data=data,
            contamination=contamination,
            estimator=estimator,
            seed=task.seed,
            left_out=task.factors[1].left_out,
            lethal=task.lethal,
            on_reference=self._on_reference,
        )

    def _plugin(self, ref: PluginRef) -> Any:
        key = (ref.kind, ref.name, ref.settings_hash, *ref.settings)
        if key not in self._plugins:
            plugin = self._rebuild(ref)
            try:
                plugin.prepare()
            except (Exception, SystemExit) as error:
                raise PluginError(f"{ref.kind} {ref.name}: {describe(error)}") from error
            self._plugins[key] = plugin
        return self._plugins[key]

    def _rebuild(self, ref: PluginRef) -> Any:
        cls = self._registry.plugin(ref.kind, ref.name)
        differs = f"of {ref.kind} {ref.name} on {platform.node()} is not what this run began with"
        if cls not in self._verified and code_fingerprint(cls) != ref.code:
            raise InputError(f"the code {differs}. It was edited meanwhile, or the machines differ.")
        self._verified.add(cls)
        paths = {
            key: on_disk(self._files[str(value)])
            for key, value in ref.settings.items()
            if is_path(cls.model_fields[key]) and str(value) in self._files
        }
        plugin = configure(cls, {**ref.settings, **paths}, self._files.__getitem__)
        if digest(identity_settings(plugin)) != ref.settings_hash:
            raise InputError(
                f"a setting or file {differs}. A setting of type robfw.File would be sent along."
            )
        return plugin


def _failure(error: BaseException, measure: str) -> Outcome:
    cause = cause_of(error)
    if isinstance(cause, OSError) and cause.errno in _NO_ROOM:  # no finding about the method
        raise RunError(f"a plugin on {platform.node()} cannot write a file: {os.strerror(cause.errno)}.")
    return failure(error, measure)


def _clean_rows(trial: Trial) -> int | None:
    if shape := trial.data.sample_shape():
        return int(shape[0])
    try:
        return None if trial.replicate == ONCE else len(trial.clean.x)
    except (PluginError, NotApplicable):
        return None
