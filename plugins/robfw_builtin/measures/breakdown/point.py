"""The fewest points of one contamination scheme that break a fit."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
from pydantic import Field

import robfw
from robfw_builtin.contaminations.scheme import leaves_positions_open
from robfw_builtin.measures.breakdown.base import BreakdownSearch, changed_settings
from robfw_builtin.measures.breakdown.detector import Detector, Given, with_possible_rows
from robfw_builtin.measures.breakdown.directions import (
    likely_directions,
    names_directions,
    possible_directions,
    worst_direction,
)
from robfw_builtin.measures.breakdown.edits import Edit
from robfw_builtin.measures.breakdown.rounding import FIT_FAILED
from robfw_builtin.problems.matching import assigned_labels

Found = TypeVar("Found")

CENSORED = {"count": None, "point": None, "censored": 1}

_SEARCHED_ROWS = 1_000_000  # a default search fits about this many rows in all
_LEAST_SCAN = 20
_STRIDE = 1.1
_DIRECTION_STRIDE = 3.0  # longer, since each count then takes a search over directions


class CountSearch(BreakdownSearch):
    headline = ("count", "point", "rounding_count")
    declared_quantities: ClassVar = {
        "count": robfw.Quantity(
            title="fewest points that break the fit", better="higher", low=0, censored=True
        ),
        "point": robfw.Quantity(title="breakdown point", better="higher", low=0, high=1, censored=True),
        "censored": robfw.Quantity(title="share censored", low=0, high=1),
        "from_error": robfw.Quantity(title="mark of a count that comes from an error", low=0, high=1),
        "rounding_count": robfw.Quantity(
            title="fewest points that break the fit only through rounding", low=0, censored=True
        ),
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
        n, mode = len(trial.clean.x), trial.mode
        wanted = min(self.max_count or n, {"replace": n, "delete": n - 1}.get(mode, self.max_count or n))
        directions, wanted = directions_for(trial.contamination, trial, detector, wanted)
        variants = variants_of(trial.contamination, trial, directions)
        limit = max(_count_limit(each, trial.clean, wanted) for each in variants)

        is_open = is_placed_by_search(trial.contamination, trial.clean)

        def attempt(count: int, *, nearer: bool = False) -> tuple[str, dict[str, Any], int] | None:
            trials = spoilt_trials(trial, variants, count)
            trials = map(with_possible_rows, trials) if is_open else trials
            for spoilt in detector.at_moderate_distance(trials) if nearer else trials:
                if cause := detector.cause_in(spoilt):
                    return cause, _replay(trial, spoilt), len(spoilt.sample.x)
            return None

        scan = min(self.scan or affordable_fits(n), limit)
        first = lowered(first_count(attempt, scan, limit), functools.partial(attempt, nearer=True), limit)
        if first is None:
            return robfw.Result(CENSORED, {"max_count": limit, "exhaustive": scan == limit})
        count, (cause, replay, rows) = first
        is_exhaustive = count <= scan + 1
        if mode == "delete":  # a share of the rows that there were, and not of those that are left
            count, rows = n - rows, n
        return robfw.Result(
            {"count": count, "point": count / rows, "censored": 0},
            {"cause": cause, "exhaustive": is_exhaustive} | replay,
        )


def is_placed_by_search(scheme: robfw.Contamination, clean: robfw.Sample) -> bool:
    """Whether the user left it open where the scheme's rows go, so that they must be possible ones."""
    return leaves_positions_open(scheme) or scheme.with_direction(np.ones(clean.x.shape[1])) is not None


def _replay(trial: robfw.Trial, spoilt: robfw.Trial) -> dict[str, Any]:
    """The settings that give its sample, or its bad rows if the search has moved them."""
    if isinstance(spoilt.contamination, Given):
        return dict(Edit.between(trial.clean, spoilt.sample).as_details())
    return {"settings": changed_settings(trial.contamination, spoilt.contamination)}


def affordable_fits(rows: int) -> int:
    return max(_LEAST_SCAN, _SEARCHED_ROWS // rows)


def variants_of(
    scheme: robfw.Contamination, trial: robfw.Trial, directions: Sequence[robfw.Floats]
) -> list[robfw.Contamination]:
    """The scheme's own forms, and the scheme in each of these directions if it has none of its own."""
    problem, x, fit = robfw.problem_of(trial.estimator), trial.clean.x, trial.clean_fit
    labels = assigned_labels(fit, x) if problem.has_clusters else np.zeros(len(x), dtype=np.int64)
    aimed = map(scheme.with_direction, directions)
    return [*scheme.variants(labels), *filter(None, aimed)]


def directions_for(
    scheme: robfw.Contamination, trial: robfw.Trial, detector: Detector, limit: int
) -> tuple[list[robfw.Floats], int]:
    """Those that the problem suggests, or else the one in which the fewest rows are found to break the fit.

    That one may hold for its own count alone. So the count is returned, as the search's new `limit`.
    """
    x, fit = trial.clean.x, trial.clean_fit
    possible = possible_directions(x, trial.clean.columns)
    if names_directions(detector.problem):
        return [*detector.problem.outlying_directions(x, fit), *possible], limit
    if scheme.with_direction(np.ones(x.shape[1])) is None:
        return [], limit
    likely, whole = likely_directions(x, fit) + possible, detector.criterion.margin(trial.clean, fit)

    def damage(count: int, direction: robfw.Floats) -> float:
        aimed = scheme.with_direction(direction) or scheme
        if (spoilt := next(spoilt_trials(trial, [aimed], count), None)) is None:
            return 0.0
        spoilt = with_possible_rows(spoilt)
        if not detector.apparent_cause_in(spoilt):
            return whole - detector.criterion.margin(spoilt.sample, spoilt.fit)
        cause = detector.cause_in(spoilt)
        return math.inf if cause and not cause.startswith(FIT_FAILED) else 0.0

    def attempt(count: int) -> robfw.Floats | None:
        direction, harm = worst_direction(functools.partial(damage, count), likely, x)
        if harm < math.inf:
            return None
        likely.insert(0, direction)
        return direction

    first = first_count(attempt, 1, limit, stride=_DIRECTION_STRIDE)
    return ([first[1]], first[0]) if first else ([], limit)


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


def first_count(
    attempt: Callable[[int], Found | None], scan: int, limit: int, stride: float = _STRIDE
) -> tuple[int, Found] | None:
    """The first count whose attempt succeeds: by ones up to `scan`, then by strides and bisection."""
    below, count = 0, 1
    while count > limit or (found := attempt(count)) is None:
        if count >= limit:
            return None
        below, count = count, count + 1 if count < scan else min(int(count * stride) + 1, limit)
    return _bisect(attempt, below, count, found)


def lowered(
    first: tuple[int, Found] | None, attempt: Callable[[int], Found | None], limit: int
) -> tuple[int, Found] | None:
    """The result of a search, or a lower count at which another attempt succeeds, if it does one below."""
    count = first[0] - 1 if first else limit
    found = attempt(count) if count else None
    return first if found is None else _bisect(attempt, 0, count, found)


def _bisect(
    attempt: Callable[[int], Found | None], below: int, count: int, found: Found
) -> tuple[int, Found]:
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
