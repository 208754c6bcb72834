"""A combination of three plugins, and one replicate of it."""

import contextlib
import copy
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from robfw.identity.probes import Step
from robfw.isolation.setup_time import Stopwatch
from robfw.isolation.streams import Isolation, Stream
from robfw.plugin import lookup
from robfw.plugin.accepting import accepted_by, refusal
from robfw.plugin.base import Plugin, stream_key
from robfw.plugin.errors import NotApplicable, PluginError, describe
from robfw.plugin.factors import Contamination, DataSource, Estimator
from robfw.plugin.fit import Fit
from robfw.plugin.roles import Role
from robfw.plugin.sample import Sample

Made = TypeVar("Made")

_MODE = Role("mode")
_FIRST_TRIALS = 20
_PROBED_COUNTS = (1, 2)  # a scheme that works in pairs may refuse 1


@dataclass(frozen=True, kw_only=True, eq=False)
class Combination:
    """One data source, one contamination and one estimator, under an experiment's seed."""

    data: DataSource
    contamination: Contamination
    estimator: Estimator
    seed: int = 0
    left_out: tuple[str, ...] = ()  # the contamination's settings that only hold a stand-in
    draws_like: Contamination | None = None  # whose random stream the contamination uses, if not its own
    drops_incomplete: bool = False  # whether rows with missing cells are left out of every sample
    common_random_numbers: bool = False  # whether a plugin has the same stream with any settings

    def __post_init__(self) -> None:
        if not isinstance(self.estimator, Plugin):
            vars(self)["estimator"] = lookup.estimator(self.estimator)

    @property
    def unset(self) -> tuple[str, ...]:
        """The contamination's settings that are left for a measure to search over."""
        return (*self.left_out, *self.contamination.unset())

    def trial(self, replicate: int = 0) -> "Trial":
        return Trial(self, replicate)

    def first_trials(self) -> Iterator["Trial"]:
        """The trials to try in turn, for a measure that needs one fit that is the same for all replicates."""
        return map(self.trial, range(_FIRST_TRIALS))

    @cached_property
    def reference(self) -> "Trial | None":
        """The first trial whose clean fit works. Measures number clusters after that fit."""
        with warnings.catch_warnings(action="ignore"):  # they belong to that trial, not to the one asking
            for trial in self.first_trials():
                with contextlib.suppress(PluginError, NotApplicable):
                    _ = trial.clean_fit
                    return trial
        return None

    @cached_property
    def _stream_keys(self) -> dict[str, str]:
        return {
            plugin.plugin_kind: stream_key(plugin, common=self.common_random_numbers)
            for plugin in (self.data, self.draws_like or self.contamination, self.estimator)
        }


@dataclass(eq=False)
class Trial:
    """One replicate of a combination. Each sample and fit is made once, when first asked for."""

    combination: Combination
    replicate: int
    _measure_key: str = ""
    _clean_parts: dict[str, Any] = field(default_factory=dict, repr=False)
    _contaminated_parts: dict[str, Any] = field(default_factory=dict, repr=False)
    _measure: Plugin | None = None

    @property
    def data(self) -> DataSource:
        return self.combination.data

    @property
    def contamination(self) -> Contamination:
        return self.combination.contamination

    @property
    def estimator(self) -> Estimator:
        return self.combination.estimator

    @cached_property
    def rng(self) -> np.random.Generator:
        """The stream of the measure that is being evaluated."""
        return Stream(self.combination.seed, self.replicate, self._measure_key).generator()

    @property
    def clean(self) -> Sample:
        with Isolation() as isolation:
            return self._shown(self._clean(isolation))

    @property
    def sample(self) -> Sample:
        with Isolation() as isolation:
            return self._shown(self._sample(isolation))

    @property
    def clean_fit(self) -> Fit:
        with Isolation() as isolation:
            return self._fit(self._clean(isolation), isolation)

    @property
    def fit(self) -> Fit:
        with Isolation() as isolation:
            return self._fit(self._sample(isolation), isolation)

    @property
    def mode(self) -> str:
        """What the contamination does to the rows: "add", "replace", "delete", or "other" if none alone."""
        if declared := self.contamination.declared_mode():
            return declared
        clean = self.clean
        with warnings.catch_warnings(action="ignore"):  # no result rests on these samples
            for probe in self._probes():
                with contextlib.suppress(PluginError, NotApplicable):
                    if mode := _mode_between(clean, probe.sample):
                        return mode
        setting = _MODE.value_in(self.contamination)
        return str(setting) if setting in ("replace", "delete") else "add"

    @property
    def fit_seconds(self) -> float | None:
        """How long `fit` took, or None if it has not been made, or did set-up work such as compiling."""
        sample = self._contaminated_parts.get("sample")
        is_clean = self.contamination.is_idle() or sample is self._clean_parts.get("sample")
        return (self._clean_parts if is_clean else self._contaminated_parts).get("fit seconds")

    def with_contamination(
        self, contamination: Contamination, *, draws_like: Contamination | None = None
    ) -> "Trial":
        """The trial that this replicate would be under another contamination. It shares the clean parts.

        With `draws_like` it uses that scheme's random numbers, so that only the settings differ.
        """
        combination = replace(
            self.combination, contamination=contamination, left_out=(), draws_like=draws_like
        )
        return replace(self, combination=combination, _contaminated_parts={})

    def with_estimator(self, estimator: Estimator) -> "Trial":
        """The trial that this replicate would be under another estimator. It has the same samples."""
        if estimator is self.estimator:
            return self
        combination = replace(self.combination, estimator=estimator)
        return replace(
            self, combination=combination, _clean_parts={"sample": self.clean}, _contaminated_parts={}
        )

    def for_measure(self, key: str, measure: Plugin | None = None) -> "Trial":
        """This trial with the `rng` of this stream key. It shows the measure only samples that it accepts."""
        parts = self._clean_parts, self._contaminated_parts
        return Trial(self.combination, self.replicate, key, *parts, measure)

    def _shown(self, sample: Sample) -> Sample:
        if self._measure is not None:
            sample.require_accepted_by(self._measure)
        return sample

    def _probes(self) -> Iterator["Trial"]:
        """Trials that may show the mode. The contamination's own amount may be 0, or left out."""
        for count in _PROBED_COUNTS:
            with contextlib.suppress(ValueError):
                if scheme := self.contamination.with_count(count):
                    yield self.with_contamination(scheme)
        yield self

    def _clean(self, isolation: Isolation) -> Sample:
        return self._once(self._clean_parts, "sample", self.data, self._draw, isolation)

    def _sample(self, isolation: Isolation) -> Sample:
        clean = self._clean(isolation)
        if self.contamination.is_idle():
            return clean

        def contaminate(rng: np.random.Generator) -> Sample:
            clean.require_accepted_by(self.contamination)
            sample = _require_sample(self.contamination.apply(clean, rng), "apply")
            sample = clean if sample is clean else sample.traced_to(clean)
            return sample.complete() if self.combination.drops_incomplete else sample

        return self._once(self._contaminated_parts, "sample", self.contamination, contaminate, isolation)

    def _draw(self, rng: np.random.Generator) -> Sample:
        drawn = _require_sample(self.data.draw(rng), "draw")
        drawn = drawn.complete() if self.combination.drops_incomplete else drawn
        return drawn._changed(origin=None) if drawn._origin_given else drawn  # a clean row is its own origin

    def _fit(self, sample: Sample, isolation: Isolation) -> Fit:
        parts = self._clean_parts if sample is self._clean_parts["sample"] else self._contaminated_parts

        def fit(rng: np.random.Generator) -> Fit:
            if sample.features:
                _require_accepted(sample, self.estimator)
            stopwatch = Stopwatch()
            made = self.estimator.fit(sample, rng)
            parts["fit seconds"] = stopwatch.seconds()
            return made

        return self._once(parts, "fit", self.estimator, fit, isolation)

    def _once(
        self,
        parts: dict[str, Any],
        name: str,
        plugin: Plugin,
        make: Callable[[np.random.Generator], Made],
        isolation: Isolation,
    ) -> Made:
        """Call a plugin under its own stream, and remember what it returned or raised."""
        if name not in parts:
            stream = Stream(
                self.combination.seed, self.replicate, self.combination._stream_keys[plugin.plugin_kind]
            )
            try:
                started = time.perf_counter()
                parts[name] = isolation.call(stream, make, stream.generator())
                parts[f"{name} took"] = time.perf_counter() - started
            except (Exception, SystemExit) as error:
                parts[name] = error
        part = parts[name]
        if isinstance(part, NotApplicable):
            raise copy.copy(part)
        if isinstance(part, BaseException):
            raise PluginError(f"{plugin.plugin_kind} {plugin.name}: {describe(part)}") from part
        return part  # type: ignore[no-any-return]


def steps_taken(trial: Trial) -> dict[Step, tuple[Sample | Fit, float]]:
    """The samples and fits that the trial has made so far without failing, each with its seconds."""
    places: dict[Step, tuple[dict[str, Any], str]] = {
        "draw": (trial._clean_parts, "sample"),
        "contamination": (trial._contaminated_parts, "sample"),
        "fit": (trial._contaminated_parts, "fit"),
        "clean fit": (trial._clean_parts, "fit"),
    }
    if trial.combination.drops_incomplete:  # its samples are then not what the source and the scheme gave
        del places["draw"], places["contamination"]
    return {
        step: (parts[name], parts[f"{name} took"])
        for step, (parts, name) in places.items()
        if f"{name} took" in parts
    }


def _mode_between(clean: Sample, sample: Sample) -> str | None:
    """None if the sample has just the clean rows."""
    own = sample.origin >= 0
    origin = sample.origin[own]
    now, before = sample.x[own], clean.x[origin]
    intact = len(np.unique(origin[((now == before) | (np.isnan(now) & np.isnan(before))).all(axis=1)]))
    if len(sample.x) == len(clean.x):
        return None if intact == len(clean.x) else "replace"
    return "add" if intact == len(clean.x) else "delete" if intact == len(sample.x) else "other"


def _require_accepted(sample: Sample, estimator: Estimator) -> None:
    if reason := refusal(estimator, sample.features):
        refuses_gaps = "missing" in sample.features and "missing" not in accepted_by(estimator)
        can_drop = refuses_gaps and "missing" not in type(estimator).model_fields
        remedy = '. To fit the complete rows, give its table missing = "drop".' if can_drop else ""
        raise NotApplicable(reason + remedy)


def _require_sample(value: object, method: str) -> Sample:
    if not isinstance(value, Sample):
        raise TypeError(f"{method} must return a robfw.Sample, not {type(value).__name__}")
    return value
