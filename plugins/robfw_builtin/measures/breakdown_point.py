"""The fewest points of one contamination scheme that break a fit."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from pydantic import Field

import robfw
from robfw_builtin.measures.criteria import Criterion, Judge

Found = TypeVar("Found")

_SCANNED_ROWS = 1_000_000  # the default scan fits about this many rows in all, for each variant
_LEAST_SCAN = 20
_STRIDE = 1.1


class BreakdownPoint(robfw.Measure):
    """The fewest points of the contamination that break the fit (Hennig 2004, Definitions 3.1, 3.2, 3.4).

    It searches over the count, so the contamination's own amount is ignored and may be left out.
    """

    name = "breakdown_point"
    headline = ("count", "point")
    undefined_means = "censored"

    criterion: Criterion = Field(default="parameter", description='"parameter" or "classification"')
    components: int = Field(default=1, ge=1, description="how many clusters must break")
    max_count: int | None = Field(
        default=None, ge=1, description="the most points to try; if unset, the clean rows"
    )
    scan: int | None = Field(
        default=None,
        ge=1,
        description="try every count up to this one, then stride; if unset, a million over n",
    )

    def searches(self) -> dict[str, Any]:
        return {"count": 1}

    def check(self, combination: robfw.Combination) -> None:
        if combination.contamination.with_count(1) is None:
            raise robfw.NotApplicable(
                f"the contamination {combination.contamination.name} has no count to search"
            )

    def evaluate(self, trial: robfw.Trial) -> robfw.Result:
        self.check(trial.combination)
        clean = trial.clean
        judge = Judge(clean, trial.clean_fit, self.criterion, self.components)
        wanted = self.max_count or len(clean.x)
        variants = trial.contamination.variants(trial.clean_fit.labels)
        limits = [
            wanted if (own := each.count_limit(clean)) is None else min(own, wanted) for each in variants
        ]

        def attempt(count: int) -> tuple[robfw.Trial, str] | None:
            for variant, limit in zip(variants, limits, strict=True):
                if count <= limit and (scheme := variant.with_count(count)):
                    spoilt = trial.with_contamination(scheme)
                    if (given := int(np.sum(spoilt.sample.origin < 0))) not in (0, count):
                        raise ValueError(f"with count = {count}, {scheme.name} gave {given} foreign rows")
                    if cause := judge.cause_in(spoilt):
                        return spoilt, cause
            return None

        scan = min(self.scan or max(_LEAST_SCAN, _SCANNED_ROWS // len(clean.x)), max(limits))
        first = first_count(attempt, scan, max(limits))
        if first is None:
            details = {"max_count": max(limits), "exhaustive": scan == max(limits)}
            return robfw.Result({"count": None, "point": None, "censored": 1}, details)
        count, (spoilt, cause) = first
        return robfw.Result(
            {"count": count, "point": count / len(spoilt.sample.x), "censored": 0},
            {"cause": cause, "exhaustive": count <= scan + 1, "settings": _changed(trial, spoilt)},
        )


def first_count(attempt: Callable[[int], Found | None], scan: int, limit: int) -> tuple[int, Found] | None:
    """The first count whose attempt succeeds: by ones up to `scan`, then by strides and bisection."""
    below, count = 0, 1
    while count > limit or (found := attempt(count)) is None:
        if count >= limit:
            return None
        below, count = count, count + 1 if count < scan else min(int(count * _STRIDE) + 1, limit)
    while count - below > 1:
        middle = (below + count) // 2
        if (earlier := attempt(middle)) is None:
            below = middle
        else:
            count, found = middle, earlier
    return count, found


def _changed(trial: robfw.Trial, spoilt: robfw.Trial) -> dict[str, Any]:
    """The settings that turn the file's contamination into the one that broke the fit."""
    before = dict(trial.contamination)
    return {key: value for key, value in spoilt.contamination if value is not None and value != before[key]}
