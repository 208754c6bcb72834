"""The value of a contamination's setting at which a fit first breaks."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from pydantic import Field, ValidationError, model_validator

import robfw
from robfw_builtin.measures.breakdown.base import BreakdownSearch
from robfw_builtin.measures.breakdown.detector import Detector, with_possible_rows
from robfw_builtin.measures.breakdown.point import directions_for, is_placed_by_search
from robfw_builtin.problems.divergence import data_radius
from robfw_builtin.settings import Number

_PRECISION = 1e-6
_MAX_BISECTIONS = 80
_MAX_STEPS_PER_DECADE, _DECADES_IN_FULL = 8, 25


class BreakdownThreshold(BreakdownSearch):
    """The first value of a setting of the contamination that breaks the fit (Hennig 2004, Example 4.8)."""

    name = "breakdown_threshold"
    _role = "breakdown_threshold"
    headline = ("threshold", "rounding_threshold")

    setting: str = Field(description="a numeric setting of the contamination")
    between: tuple[Number, Number] = Field(description="where the search starts, and where it ends")
    steps: int = Field(default=50, ge=1, le=1_000_000, description="equal steps of the scan before bisection")

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"setting": "count", "between": [0, 20], "steps": 4}]

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.between[0] == self.between[1]:
            raise ValueError("between should have two different values")
        return self

    def declaration(self) -> robfw.Declaration:
        start, end = self.between
        return replace(super().declaration(), setting=self.setting, descending=end < start)

    def searches(self) -> dict[str, Any]:
        return {self.setting: self.between[0]}

    def check(self, combination: robfw.Combination) -> None:
        super().check(combination)
        scheme = combination.contamination
        if self.setting not in (settings := type(scheme).model_fields):
            known = f"Its settings are {', '.join(settings)}" if settings else "It has no settings"
            raise ValueError(
                f"the contamination {scheme.name} has no setting {self.setting!r}. {known}. "
                "Correct it, or [[exclude]] this pairing."
            )
        for end in self.between:
            try:
                self._at(scheme, end).check(combination.data)
            except ValidationError as error:
                reason = error.errors()[0]["msg"].removeprefix("Value error, ")
                raise ValueError(
                    f"between: {scheme.name} refuses {self.setting} = {end:g}: {reason}"
                ) from None

    def search(self, trial: robfw.Trial, detector: Detector) -> robfw.Result:
        start, end = self.between
        first = self._at(trial.contamination, start)
        whole = isinstance(getattr(first, self.setting), int)

        farthest = self._at(trial.contamination, max(self.between, key=abs))
        directions, _ = directions_for(farthest, trial, detector, len(trial.clean.x))
        rounding: dict[float, str] = {}

        def cause_at(value: float, judge: Callable[[robfw.Trial], str | None]) -> str | None:
            scheme = self._at(trial.contamination, value)
            for each in [scheme, *filter(None, map(scheme.with_direction, directions))]:
                spoilt = trial.with_contamination(each, draws_like=first)
                spoilt = with_possible_rows(spoilt) if is_placed_by_search(scheme, trial.clean) else spoilt
                if cause := judge(spoilt):
                    return cause
                if apparent := detector.apparent_cause_in(spoilt):
                    rounding.setdefault(value, apparent)
            return None

        grid = scan_grid(start, end, self.steps, min(data_radius(trial.clean.x), 1.0))
        held = None
        for value in dict.fromkeys((grid.round() if whole else grid).tolist()):
            if cause := cause_at(value, detector.cause_in):
                break
            held = value
        values: dict[str, float | None] = {}
        details: dict[str, Any] = {}
        if rounding:
            values["rounding_threshold"], details["rounding_cause"] = next(iter(rounding.items()))
        if not cause:
            return robfw.Result(
                {"threshold": None, "censored": 1} | values, {"between": self.between} | details
            )
        if held is None:
            warnings.warn(
                f"the fit is broken at the start of the range, {self.setting} = {start:g}", stacklevel=2
            )
        else:
            # Right at the edge, the check's own small changes would carry a true break back over it.
            judge = detector.cause_in if rounding else detector.apparent_cause_in
            held, value, cause = _bisect(lambda at: cause_at(at, judge), held, value, cause, start, whole)
        return robfw.Result(
            {"threshold": value, "censored": 0} | values,
            {"cause": cause, "holds_at": held, "descending": end < start} | details,
        )

    def distance_to_breakdown(self, result: robfw.Result) -> float:
        return abs((result.values["threshold"] or 0.0) - self.between[0])

    def _at(self, scheme: robfw.Contamination, value: float) -> robfw.Contamination:
        amounts = set(robfw.Role.amounts_in(scheme))
        dropped = amounts if self.setting in amounts else set()
        kept = {key: getattr(scheme, key) for key in scheme.model_fields_set - dropped}
        return scheme.model_validate(kept | {self.setting: value})


def scan_grid(start: float, end: float, steps: int, unit: float) -> robfw.Floats:
    """Equal steps from start to end, and equal ratios wherever those are finer.

    The ratios are of the value and of the way gone, from a thousandth of `unit`.
    """
    low, high = sorted((start, end))
    sizes = _log_grid(unit / 1000, max(abs(low), abs(high), high - low))
    extra = [sizes, -sizes]
    if high - low > steps * unit and abs(start) > steps * unit:
        extra.append(start + math.copysign(1, end - start) * sizes)
    fine = np.concatenate([each[sizes < 3 * (high - low) / steps] for each in extra])
    grid = np.union1d(np.linspace(low, high, steps + 1), fine[(low < fine) & (fine < high)])
    return grid if start < end else grid[::-1]


def _log_grid(least: float, most: float) -> robfw.Floats:
    """Eight points a decade, and one a decade beyond the first 25."""
    first, last = math.floor(math.log10(least)), math.ceil(math.log10(most))
    thinned_from = min(first + _DECADES_IN_FULL, last)
    exponents = np.append(
        np.arange(first, thinned_from, 1 / _MAX_STEPS_PER_DECADE), np.arange(thinned_from, last)
    )
    return np.asarray(10.0**exponents)


def _bisect(
    cause_at: Callable[[float], str | None], held: float, broke: float, cause: str, start: float, whole: bool
) -> tuple[float, float, str]:
    for _ in range(_MAX_BISECTIONS):
        middle = (held + broke) // 2 if whole else (held + broke) / 2
        if middle in (held, broke):
            break
        if not whole and abs(broke - held) <= _PRECISION * min(abs(broke), abs(broke - start)):
            break
        if found := cause_at(middle):
            broke, cause = middle, found
        else:
            held = middle
    return held, broke, cause
