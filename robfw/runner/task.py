"""What goes to a worker and what comes back. All of it is plain data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from robfw.registry.local import LocalCode

ONCE = -1
"""The replicate number of a result that belongs to a combination as a whole."""

Status = Literal["ok", "skipped", "error", "timeout", "crash"]


@dataclass(frozen=True)
class PluginRef:
    """Enough to rebuild a plugin elsewhere, and to tell whether the code there is the same."""

    kind: str
    name: str
    settings: Mapping[str, Any]
    code: str
    left_out: tuple[str, ...]


@dataclass(frozen=True)
class Task:
    """Some measures of one combination, over a range of replicates."""

    key: str
    seed: int
    factors: tuple[PluginRef, ...]  # data, contamination, estimator
    measures: Mapping[str, PluginRef]  # by the hash to store the results under
    replicates: range
    timeout: float | None
    local: LocalCode
    files: Mapping[str, str]  # path as written -> hash of the content
    collected: tuple[str, ...] = ()  # the stored rows, as JSON, for an aggregate measure to combine
    lethal: frozenset[int] = frozenset()  # replicates that cannot serve as the reference fit


class Borrowing(NamedTuple):
    """A trial has begun on another replicate's clean fit, as its reference, or with None has finished."""

    replicate: int | None


class Outcome(NamedTuple):
    """What one measure gave for one trial."""

    cell: str
    status: Status
    values: Mapping[str, float] = {}
    details: str | None = None  # JSON; for an aggregate measure's trial, the collected row
    message: str | None = None
    traceback: str | None = None


class TrialReport(NamedTuple):
    key: str
    replicate: int
    n: int | None  # clean rows
    seconds: float
    outcomes: list[Outcome]
    warnings: list[str]
