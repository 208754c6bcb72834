"""The fewest points of one contamination scheme that break a fit."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
from pydantic import Field

import robfw
from robfw_builtin.measures.breakdown.base import BreakdownSearch, changed_settings
from robfw_builtin.measures.breakdown.detector import Detector
from robfw_builtin.problems.matching import assigned_labels

Found = TypeVar("Found")

CENSORED = {"count": None, "point": None, "censored": 1}

_SEARCHED_ROWS = 1_000_000  # a default search fits about this many rows in all
_LEAST_SCAN = 20
_STRIDE = 1.1


class CountSearch(BreakdownSearch):
    headline = ("count", "point")
    declared_quantities: ClassVar = {
        "count": robfw.Quantity(
            title="fewest points that break the fit", better="higher", low=0, censored=True
        ),
        "point": robfw.Quantity(title="breakdown point", better="higher", low=0, high=1, censored=True),
        "censored": robfw.Quantity(title="share censored", low=0, high=1),
    }

    max_count: int | None = Field(
        default=None, ge=1, description="the most points to try; if unset, as many as there are clean rows"
    )
    scan: int | None = Field(
        default=None,
        ge=1,
        description="try every count up to this one, and then take strides; if unset, a million over the "
        "rows, and at least 20",
    )

    def searches(self) -> dict[str, Any]:
        return {"count": 1}


class BreakdownPoint(CountSearch):
    """The fewest points of the contamination that break the fit (Hennig 2004, Definitions 3.1, 3.2, 3.4).

    It searches over the count, so the contamination's own amount is ignored and may be left out.
    """

    name = "breakdown_point"

    def check(self, combination: robfw.Combination) -> None:
        super().check(combination)
        if combination.contamination.with_count(1) is None:
            raise robfw.NotApplicable(
                f"the contamination {combination.contamination.name} has no count to search"
            )

    def search(self, trial: robfw.Trial, detector: Detector) -> robfw.Result:
        n = len(trial.clean.x)
        variants = variants_of(trial.contamination, trial)
        wanted = min(self.max_count or n, n) if trial.mode == "replace" else self.max_count or n
        limit = max(_count_limit(each, trial.clean, wanted) for each in variants)

        def attempt(count: int) -> tuple[robfw.Trial, str] | None:
            for spoilt in spoilt_trials(trial, variants, count):
                if cause := detector.cause_in(spoilt):
                    return spoilt, cause
            return None

        scan = min(self.scan or affordable_fits(n), limit)
        first = first_count(attempt, scan, limit)
        if first is None:
            return robfw.Result(CENSORED, {"max_count": limit, "exhaustive": scan == limit})
        count, (spoilt, cause) = first
        settings = changed_settings(trial.contamination, spoilt.contamination)
        return robfw.Result(
            {"count": count, "point": count / len(spoilt.sample.x), "censored": 0},
            {"cause": cause, "exhaustive": count <= scan + 1, "settings": settings},
        )


def affordable_fits(rows: int) -> int:
    return max(_LEAST_SCAN, _SEARCHED_ROWS // rows)


def variants_of(scheme: robfw.Contamination, trial: robfw.Trial) -> list[robfw.Contamination]:
    """The scheme's own forms, and the scheme in each direction that the estimator's problem suggests."""
    problem, x, fit = robfw.problem_of(trial.estimator), trial.clean.x, trial.clean_fit
    labels = assigned_labels(fit, x) if problem.has_clusters else np.zeros(len(x), dtype=np.int64)
    aimed = map(scheme.with_direction, problem.outlying_directions(x, fit))
    return [*scheme.variants(labels), *filter(None, aimed)]


def spoilt_trials(
    trial: robfw.Trial, schemes: Sequence[robfw.Contamination], count: int
) -> Iterator[robfw.Trial]:
    """The trial under each of the schemes that can give this many bad rows."""
    for each in schemes:
        if _count_limit(each, trial.clean, count) == count and (scheme := each.with_count(count)):
            spoilt = trial.with_contamination(scheme)
            if (given := int(np.sum(spoilt.sample.origin < 0))) not in (0, count):
                raise ValueError(f"with count = {count}, {scheme.name} gave {given} foreign rows")
            yield spoilt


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


def _count_limit(scheme: robfw.Contamination, clean: robfw.Sample, wanted: int) -> int:
    own = scheme.count_limit(clean)
    return wanted if own is None else min(own, wanted)
