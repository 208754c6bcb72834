"""Executing a task. Every trial, wherever it runs, goes through `Executor.trials`."""

import json
import time
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from robfw.plugin.arrays import as_number
from robfw.plugin.base import code_fingerprint, stream_key
from robfw.plugin.errors import InputError, NotApplicable, PluginError, describe
from robfw.plugin.file import File
from robfw.plugin.measures import AggregateMeasure, PopulationMeasure, Result, require_applicable
from robfw.plugin.streams import Stream
from robfw.plugin.trial import Combination, Trial
from robfw.registry.configure import configure
from robfw.registry.local import LocalCode
from robfw.registry.registry import Registry
from robfw.runner.task import ONCE, Outcome, PluginRef, Task, TrialReport


class Executor:
    """Holds what one process can reuse from task to task: the registry, the files and the plugins."""

    def __init__(
        self, local: LocalCode, contents: Mapping[str, bytes], on_reference: Callable[[int | None], None]
    ) -> None:
        self._on_reference = on_reference
        self._registry = Registry(local)
        self._contents = contents
        self._plugins: dict[str, Any] = {}
        self._verified: set[type] = set()
        self._combination: tuple[str, Combination] | None = None

    def trials(self, task: Task) -> Iterator[TrialReport]:
        """Set the task's plugins up now, and return an iterator that runs one trial at each step."""
        try:
            if self._combination is None or self._combination[0] != task.key:
                self._combination = (task.key, self._combine(task))
        except PluginError as error:
            failures = [_failure(cell, error, "") for cell in task.measures]
            return (TrialReport(task.key, each, None, 0.0, failures, []) for each in task.replicates)
        combination = self._combination[1]

        measures: dict[str, tuple[Any, str]] = {}
        settled: list[Outcome] = []
        for cell, ref in task.measures.items():
            try:
                measure = self._plugin(ref, task)
                require_applicable(measure, combination)
                measures[cell] = (measure, stream_key(measure))
            except (PluginError, NotApplicable) as error:
                settled.append(_failure(cell, error, ref.name))
        return (_run(task, combination.trial(each), measures, settled) for each in task.replicates)

    def _combine(self, task: Task) -> Combination:
        data, contamination, estimator = (self._plugin(ref, task) for ref in task.factors)
        return Combination(
            data=data,
            contamination=contamination,
            estimator=estimator,
            seed=task.seed,
            left_out=task.factors[1].left_out,
            lethal=task.lethal,
            on_reference=self._on_reference,
        )

    def _plugin(self, ref: PluginRef, task: Task) -> Any:
        key = repr(ref)
        if key not in self._plugins:
            cls = self._registry.plugin(ref.kind, ref.name)
            if cls not in self._verified and code_fingerprint(cls) != ref.code:
                raise InputError(f"the code of {ref.kind} {ref.name} changed during the run. Run it again.")
            self._verified.add(cls)
            plugin = configure(cls, ref.settings, lambda path: File(path, self._contents[task.files[path]]))
            try:
                plugin.prepare()
            except (Exception, SystemExit) as error:
                raise PluginError(f"{ref.kind} {ref.name}: {describe(error)}") from error
            self._plugins[key] = plugin
        return self._plugins[key]


def _run(
    task: Task, trial: Trial, measures: dict[str, tuple[Any, str]], settled: list[Outcome]
) -> TrialReport:
    started = time.perf_counter()
    outcomes = list(settled)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for cell, (measure, key) in measures.items():
            try:
                with Stream(task.seed, trial.replicate, key).isolating():
                    outcomes.append(_evaluate(cell, measure, trial.for_measure(key), task))
            except (Exception, SystemExit) as error:
                outcomes.append(_failure(cell, error, measure.name))
        n = _clean_rows(trial)
    messages = sorted(
        {_storable(describe(each.message)) for each in caught if isinstance(each.message, Warning)}
    )
    return TrialReport(task.key, trial.replicate, n, time.perf_counter() - started, outcomes, messages)


def _evaluate(cell: str, measure: Any, trial: Trial, task: Task) -> Outcome:
    if isinstance(measure, PopulationMeasure):
        returned = measure.evaluate(trial.combination)
    elif not isinstance(measure, AggregateMeasure):
        returned = measure.evaluate(trial)
    elif trial.replicate != ONCE:
        return Outcome(cell, "ok", details=json.dumps(measure.collect(trial), default=_from_numpy))
    elif task.collected:
        returned = measure.combine([json.loads(row) for row in task.collected])
    else:
        raise NotApplicable("no trial succeeded, so there is nothing to combine")

    result = returned if isinstance(returned, Result) else Result(returned)
    if not isinstance(result.values, Mapping) or not all(isinstance(name, str) for name in result.values):
        raise TypeError(f"a measure must return a dict from names to numbers, not {result.values!r:.80}")
    values = {
        _storable(name): as_number(value, f"quantity {name!r}") for name, value in result.values.items()
    }
    return Outcome(cell, "ok", values, None if result.details is None else _strict_json(result.details))


def _failure(cell: str, error: BaseException, measure: str) -> Outcome:
    if isinstance(error, NotApplicable):
        return Outcome(cell, "skipped", message=_storable(str(error)))
    if isinstance(error, PluginError):
        message, cause = str(error), error.__cause__ or error
    else:
        message, cause = f"measure {measure}: {describe(error)}", error
    text = "".join(traceback.format_exception(cause))
    return Outcome(cell, "error", message=_storable(message), traceback=_storable(text))


def _clean_rows(trial: Trial) -> int | None:
    if shape := trial.data.sample_shape():
        return int(shape[0])
    try:
        return None if trial.replicate == ONCE else len(trial.clean.x)
    except (PluginError, NotApplicable):
        return None


def _strict_json(details: Any) -> str:
    """JSON that SQL can parse, so with NaN and the infinities as strings."""
    return json.dumps(json.loads(json.dumps(details, default=_from_numpy), parse_constant=str))


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} cannot be stored as JSON")


def _storable(text: str) -> str:
    """Text that SQLite accepts, which lone surrogates are not."""
    return text.encode(errors="backslashreplace").decode()
