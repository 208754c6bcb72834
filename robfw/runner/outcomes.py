"""Taking one measure of one trial, and turning what it returns, raises or warns of into plain data."""

import inspect
import itertools
import json
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from robfw.machine.redaction import Redactor
from robfw.plugin.arrays import as_number, as_numbers
from robfw.plugin.errors import NotApplicable, PluginError, describe
from robfw.plugin.measures import AggregateMeasure, PopulationMeasure, Result
from robfw.plugin.trial import Trial
from robfw.runner.task import ONCE, Outcome


def evaluator(
    measure: Any, collected: Sequence[str], redact: Callable[[str], str] = str
) -> Callable[[Trial], Outcome]:
    """The function that takes this measure. `collected` are the rows for an aggregate one to combine.

    `redact` is applied to a result's details, as JSON.
    """

    def aggregate(trial: Trial) -> Outcome:
        if trial.replicate != ONCE:
            return Outcome("ok", details=json.dumps(measure.collect(trial), default=_from_numpy))
        return combined(measure, collected, redact)

    if isinstance(measure, AggregateMeasure):
        return aggregate
    if isinstance(measure, PopulationMeasure):
        return lambda trial: _success(measure.evaluate(trial.combination), redact)
    return lambda trial: _success(measure.evaluate(trial), redact)


def combined(measure: Any, collected: Sequence[str], redact: Callable[[str], str]) -> Outcome:
    if not collected:
        raise NotApplicable("no trial succeeded, so there is nothing to combine")
    outcome = _success(measure.combine(list(map(json.loads, collected))), redact)
    contributed = measure.contributions(list(map(json.loads, collected)))  # combine may alter its rows
    if not hasattr(contributed, "items"):  # a place in a list is no replicate once a trial has failed
        raise TypeError(
            f"contributions must return a dict from replicates to numbers, not {contributed!r:.60}. "
            "Have collect put trial.replicate in its row."
        )
    return outcome._replace(
        contributions={
            _replicate(key): as_number(each, "a contribution") for key, each in contributed.items()
        }
    )


def failure(error: BaseException, measure: str) -> Outcome:
    if isinstance(error, NotApplicable):
        return Outcome("skipped", message=storable(str(error)))
    message = str(error) if isinstance(error, PluginError) else f"measure {measure}: {describe(error)}"
    text = "".join(traceback.format_exception(cause_of(error)))
    return Outcome("error", message=storable(message), traceback=storable(text))


def redacted(outcome: Outcome, redactor: Redactor) -> Outcome:
    message, text = (each and redactor.text(each) for each in (outcome.message, outcome.traceback))
    return outcome._replace(message=message, traceback=text)


def cause_of(error: BaseException) -> BaseException:
    """What the plugin itself raised."""
    return error.__cause__ or error if isinstance(error, PluginError) else error


def storable(text: str) -> str:
    """Text that SQLite accepts, which lone surrogates are not."""
    return str.encode(text, errors="backslashreplace").decode()


def _success(returned: Any, redact: Callable[[str], str]) -> Outcome:
    named, details = (returned.values, returned.details) if isinstance(returned, Result) else (returned, None)
    if not isinstance(named, dict | Mapping) or not all(map(isinstance, named, itertools.repeat(str))):
        raise TypeError(f"a measure must return a dict from names to numbers, not {named!r:.80}")
    values = as_numbers(named, "quantity {!r}")
    if not "".join(values).isascii():
        values = {storable(name): value for name, value in values.items()}
    return Outcome("ok", values, None if details is None else redact(_strict_json(details)))


def _replicate(key: Any) -> int:
    if not isinstance(key, int | np.integer) or not 0 <= key < 2**63:
        raise TypeError(f"contributions must be given by replicate, not by {key!r:.80}")
    return int(key)


def _strict_json(details: Any) -> str:
    """JSON that SQL can parse, so with NaN and the infinities as strings."""
    return json.dumps(json.loads(json.dumps(details, default=_from_numpy), parse_constant=str))


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} cannot be stored as JSON")


class TrialWarnings:
    """Set `measure` to the position of the one being taken. `heard` has pairs of position and message.

    A warning from a sample or a fit goes to all measures, since they share it. Any other goes to its own, and
    so leaves the views when that measure is edited.
    """

    def __init__(self, measures: int) -> None:
        self.measure = 0
        self.heard: set[tuple[int, str]] = set()
        self._measures = measures
        self._filters = warnings.catch_warnings(action="always")

    def __enter__(self) -> Self:
        self._filters.__enter__()
        warnings.showwarning = self._hear  # type: ignore[assignment]
        return self

    def __exit__(self, *_: object) -> None:
        self._filters.__exit__(None, None, None)  # which restores `showwarning` too

    def _hear(self, warning: Warning | str, *_: object, **__: object) -> None:
        message = storable(describe(warning) if isinstance(warning, Warning) else str(warning))
        frames = traceback.walk_stack(inspect.currentframe())
        callers = (frame.f_globals.get("__name__") for frame, _ in frames)
        concerned = range(self._measures) if Trial.__module__ in callers else [self.measure]
        self.heard.update((measure, message) for measure in concerned)
