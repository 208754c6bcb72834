"""Rebuilding a trial from the store, and taking its measures again."""

import bdb
import contextlib
import faulthandler
import math
import os
import pdb
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, cast

from threadpoolctl import threadpool_limits

from robfw.definition.load import load_experiment, parse_experiment
from robfw.definition.portable import with_portable_paths
from robfw.design.design import build_design
from robfw.design.levels import Level
from robfw.design.reference import combination_fields
from robfw.identity.history import History
from robfw.identity.inputs import Present
from robfw.isolation.forks import call_plugin
from robfw.isolation.streams import Isolation, Stream
from robfw.plugin.base import stream_key
from robfw.plugin.errors import InputError, suggest
from robfw.plugin.measures import require_applicable
from robfw.registry.session import Session
from robfw.replay.debugger import stopping_in_fit
from robfw.replay.sample import save_sample
from robfw.replay.trust import require_no_code
from robfw.report.formats import printable
from robfw.runner.outcomes import cause_of, evaluator, failure
from robfw.runner.supervised import SupervisedCombination
from robfw.runner.task import ONCE, Outcome, library_versions
from robfw.store.connect import reading
from robfw.store.inventory import level_changes
from robfw.store.query import Rows
from robfw.store.recall import recall_trial
from robfw.store.revisions import read_history


class Replayed(NamedTuple):
    """One measure of a replayed trial. `error` is what a plugin raised, with its traceback."""

    outcome: Outcome
    stored: Outcome | None
    error: BaseException | None

    @property
    def as_stored(self) -> bool:
        def compared(outcome: Outcome) -> object:
            values = {name: None if math.isnan(value) else value for name, value in outcome.values.items()}
            return outcome.status, values

        return self.stored is not None and compared(self.stored) == compared(self.outcome)


class Replay:
    """A trial rebuilt from the file, local plugins and data that the store keeps. Making one fits nothing.

    `trial` is the `robfw.Trial`. After `run`, `measures` has what each gave. Nothing is written to the store.
    """

    def __init__(
        self,
        store: Path,
        trial: str,
        *,
        measure: str | None = None,
        experiment: str | None = None,
        edited: bool = False,
        trust: bool = False,
    ) -> None:
        session = Session()
        with reading(store) as connection:
            self._stored = stored = recall_trial(connection, store, trial, experiment)
            run = stored.run
            present, is_trusted = Present(run.path.parent.resolve(), session), trust or run.is_own
            self._history = History(present)
            if is_trusted:  # a history names modules, which are imported to see whether they have changed
                self._history = read_history(connection, stored.experiment, present)
        if not is_trusted:
            require_no_code(run, edited=edited)
        if edited:
            definition = with_portable_paths(load_experiment(run.path))
        else:
            definition = parse_experiment(run.path, run.text, run.local)
            definition.files.contents.update(run.files)
        self._definition, self._edited = definition, edited
        (point,) = build_design(definition, self._history, stored.names).points
        self._levels = point.levels
        is_once = stored.replicate == ONCE
        taken = (m for m in point.measurements if (m.once if is_once else m.each))
        self._measures = _chosen([m.measure for m in taken if stored.replicate < m.allowed[-1]], measure)
        self._timed = False
        self.trial = SupervisedCombination(
            **combination_fields(point.levels, [level.plugin for level in point.levels]),
            seed=definition.seed,
            lethal=stored.lethal,
            on_borrow=lambda _: self._start_clock(),
        ).trial(stored.replicate)
        self._unready = {level: _attempt(level.plugin.prepare) for level in (*self._levels, *self._measures)}
        self.measures: dict[str, Replayed] = {}

    def run(
        self, *, sample: str | os.PathLike[str] | None = None, debug: bool = False, timed: bool = False
    ) -> None:
        """Take the measures, and print any traceback. With `timed`, the file's timeout ends this process."""
        for line in self._introduction():
            _say(line)
        self._timed = timed and not debug
        with threadpool_limits(1), warnings.catch_warnings(action="default"), Isolation() as isolation:
            try:
                self._start_clock()
                if sample is not None:  # first, since the fit may be what crashes
                    _say(save_sample(self.trial, Path(sample)))
                raised = any(each.status == "error" for each in self._stored.outcomes.values())
                stepping = debug and not raised
                with stopping_in_fit(self.trial.estimator) if stepping else contextlib.nullcontext():
                    self._take_measures(isolation)
            finally:
                if self._timed:
                    faulthandler.cancel_dump_traceback_later()
        errors = {id(each.error): each for each in self.measures.values() if each.error}
        for each in errors.values():
            print(each.outcome.traceback, end="", file=sys.stderr)
        for name, each in self.measures.items():
            verdict = "as stored" if each.as_stored else "NOT as stored" if each.stored else "not stored yet"
            _say(f"{name}: {_in_words(each.outcome)}, {verdict}")
        if debug and (first := next(iter(errors.values()), None)) and first.error:
            pdb.post_mortem(first.error.__traceback__)

    def rows(self) -> Rows:
        """Each value, beside the stored one."""
        return Rows(
            ["measure", "quantity", "value", "stored"],
            [
                (name, quantity, *map(_defined, (value, stored and stored.values.get(quantity))))
                for name, (outcome, stored, _) in self.measures.items()
                for quantity, value in outcome.values.items()
            ],
        )

    def _introduction(self) -> list[str]:
        stored = self._stored
        replicate = "the whole combination" if stored.replicate == ONCE else f"replicate {stored.replicate}"
        lines = [", ".join([*(f"{factor} {name}" for factor, name in stored.names.items()), replicate])]
        lines += [
            f"Stored for {name}: {_in_words(each)}" for name, each in stored.outcomes.items() if each.message
        ]
        changes = [
            f"{name} went from {stored.versions[name]} to {version}"
            for name, version in library_versions().items()
            if stored.versions[name] != version
        ]
        for level in (*self._levels, *self._measures):
            if row := stored.levels.get((level.kind, level.name)):
                if not self._edited:  # the store may have only the part of a file that is used
                    row = row | {"settings": "{}"}
                changes += level_changes(row, level, self._definition, self._history)
        return lines + [f"Since it was stored, {change}." for change in changes]

    def _take_measures(self, isolation: Isolation) -> None:
        for level in self._measures:
            measure, key = cast(Any, level.plugin), stream_key(level.plugin, common=level.shares_stream)
            error = None
            try:
                for each in *self._levels, level:
                    if fault := self._unready[each]:
                        raise fault
                require_applicable(measure, self.trial.combination)
                outcome = isolation.call(
                    Stream(self.trial.combination.seed, self.trial.replicate, key),
                    evaluator(measure, self._stored.collected.get(level.name, ())),
                    self.trial.for_measure(key, measure),
                )
            except (Exception, SystemExit) as raised:
                if isinstance(cause_of(raised), bdb.BdbQuit):
                    raise KeyboardInterrupt from None
                outcome = failure(raised, measure.name)
                error = cause_of(raised) if outcome.status == "error" else None
            self.measures[level.name] = Replayed(outcome, self._stored.outcomes.get(level.name), error)

    def _start_clock(self) -> None:
        """A C thread keeps the time, so it also ends compiled code that holds the GIL."""
        if self._timed and self._definition.timeout:
            faulthandler.dump_traceback_later(self._definition.timeout, exit=True, file=2)


def _chosen(measures: list[Level], name: str | None) -> list[Level]:
    chosen = [level for level in measures if name in (None, level.name, level.label)]
    if name is not None and not chosen:
        raise InputError(
            f"the trial has no measure {name!r}. {suggest(name, (each.name for each in measures))}"
        )
    return chosen


def _attempt(prepare: Callable[[], None]) -> BaseException | None:
    try:
        call_plugin(prepare)
    except (Exception, SystemExit) as error:
        return error
    return None


def _in_words(outcome: Outcome) -> str:
    return f"{outcome.status} ({outcome.message})" if outcome.message else outcome.status


def _defined(value: Any) -> float | None:
    return None if value is None or math.isnan(value) else float(value)


def _say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)
