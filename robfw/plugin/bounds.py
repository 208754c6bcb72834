"""What an estimator is asked about its breakdown, and what its theory answers."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from robfw.plugin.arrays import Floats
from robfw.plugin.fit import Fit


@dataclass(frozen=True, kw_only=True)
class BreakdownQuestion:
    """How many bad rows does it take to leave the clean rows `x` at most `left` of the clusters of `fit`?"""

    x: Floats
    fit: Fit
    criterion: str  # "parameter", or another that the problem offers
    mode: str  # "add" or "replace"; or "delete", for an estimator that accepts "deletion"
    left: int


@dataclass(frozen=True)
class Bound:
    """A count of bad rows, with the name of the result that proves it.

    `searched` says that it rests on an optimum which was only searched for, so that it is not proved.
    `witness` describes bad rows that attain an upper bound.
    """

    count: float
    theorem: str
    _: KW_ONLY
    searched: bool = False
    witness: Mapping[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class Bounds:
    """Fewer rows than `lower` cannot break the fit, and `upper` rows can. `note` says why one is missing."""

    lower: Bound | None = None
    upper: Bound | None = None
    note: str | None = None
