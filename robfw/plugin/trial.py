"""A combination of three plugins, and one replicate of it."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from robfw.plugin.base import Plugin, stream_key
from robfw.plugin.errors import NotApplicable, PluginError, describe
from robfw.plugin.factors import Contamination, DataSource, Estimator
from robfw.plugin.streams import Isolation, Stream
from robfw.plugin.values import Fit, Sample

Made = TypeVar("Made")

_REFERENCE_ATTEMPTS = 20


@dataclass(frozen=True, kw_only=True, eq=False)
class Combination:
    """One data source, one contamination and one estimator, under an experiment's seed."""

    data: DataSource
    contamination: Contamination
    estimator: Estimator
    seed: int = 0
    left_out: tuple[str, ...] = ()  # the contamination's settings that only hold a stand-in
    lethal: frozenset[int] = frozenset()  # replicates whose clean fit is known to end its process
    draws_like: Contamination | None = None  # whose random stream the contamination uses, if not its own
    on_reference: Callable[[int | None], None] = lambda _: None  # told which replicate is being borrowed

    @property
    def unset(self) -> tuple[str, ...]:
        """The contamination's settings that are left for a measure to search over."""
        return (*self.left_out, *self.contamination.unset())

    def trial(self, replicate: int = 0) -> "Trial":
        return Trial(self, replicate)

    @cached_property
    def reference(self) -> "Trial | None":
        """The first trial whose clean fit works. Measures number clusters after that fit."""
        with warnings.catch_warnings(action="ignore"):  # they belong to that trial, not to the one asking
            for trial in map(self.trial, sorted(set(range(_REFERENCE_ATTEMPTS)) - self.lethal)):
                self.on_reference(trial.replicate)
                try:
                    _ = trial.clean_fit
                except (PluginError, NotApplicable):
                    continue
                finally:
                    self.on_reference(None)
                return trial
        return None

    @cached_property
    def _stream_keys(self) -> dict[str, str]:
        return {
            plugin.plugin_kind: stream_key(plugin)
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
            return self._clean(isolation)

    @property
    def sample(self) -> Sample:
        with Isolation() as isolation:
            return self._sample(isolation)

    @property
    def clean_fit(self) -> Fit:
        with Isolation() as isolation:
            return self._fit(self._clean(isolation), isolation)

    @property
    def fit(self) -> Fit:
        with Isolation() as isolation:
            return self._fit(self._sample(isolation), isolation)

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

    def for_measure(self, key: str) -> "Trial":
        """This trial with the `rng` of the measure that has this stream key."""
        return Trial(self.combination, self.replicate, key, self._clean_parts, self._contaminated_parts)

    def _clean(self, isolation: Isolation) -> Sample:
        return self._once(self._clean_parts, "sample", self.data, self._draw, isolation)

    def _sample(self, isolation: Isolation) -> Sample:
        clean = self._clean(isolation)
        if self.contamination.is_idle():
            return clean

        def contaminate(rng: np.random.Generator) -> Sample:
            sample = _require_sample(self.contamination.apply(clean, rng), "apply")
            return clean if sample is clean else sample.traced_to(clean)

        return self._once(self._contaminated_parts, "sample", self.contamination, contaminate, isolation)

    def _draw(self, rng: np.random.Generator) -> Sample:
        drawn = _require_sample(self.data.draw(rng), "draw")
        if not drawn._origin_given:
            return drawn
        return Sample(x=drawn.x, labels=drawn.labels, centers=drawn.centers)  # a clean row is its own origin

    def _fit(self, sample: Sample, isolation: Isolation) -> Fit:
        parts = self._clean_parts if sample is self._clean_parts["sample"] else self._contaminated_parts
        return self._once(
            parts, "fit", self.estimator, lambda rng: self.estimator.fit(sample.x, rng), isolation
        )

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
                parts[name] = isolation.call(stream, make, stream.generator())
            except (Exception, SystemExit) as error:
                parts[name] = error
        part = parts[name]
        if isinstance(part, NotApplicable):
            raise copy.copy(part)
        if isinstance(part, BaseException):
            raise PluginError(f"{plugin.plugin_kind} {plugin.name}: {describe(part)}") from part
        return part  # type: ignore[no-any-return]


def _require_sample(value: object, method: str) -> Sample:
    if not isinstance(value, Sample):
        raise TypeError(f"{method} must return a robfw.Sample, not {type(value).__name__}")
    return value
