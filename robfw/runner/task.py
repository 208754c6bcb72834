"""What goes to a worker and what comes back. All of it is plain data."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, NamedTuple

from robfw.definition.files import Files
from robfw.design.reference import PluginKey, PluginRef
from robfw.identity.inputs import Use
from robfw.identity.probes import Probe, Step
from robfw.registry.local import LocalCode
from robfw.registry.session import SentValues

ONCE = -1
"""The replicate number of a result that belongs to a combination as a whole."""

LIBRARIES = ("robfw", "numpy", "scipy", "numba")  # what makes the numbers, apart from plugins

Status = Literal["ok", "skipped", "error", "timeout", "crash"]


@functools.cache  # reading them takes a tenth of a small run
def library_versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}


@dataclass(frozen=True)
class Setup:
    """What all tasks of a run share, and so is sent to each worker only once."""

    local: LocalCode
    files: Files
    values: SentValues
    versions: Mapping[str, str]
    timeout: float | None


@dataclass(frozen=True)
class Task:
    """Some measures of one combination, over a range of replicates."""

    key: str
    seed: int
    factors: tuple[PluginRef, ...]  # data, contamination, estimator
    measures: Mapping[str, PluginRef]  # by the hash to store the results under
    replicates: range
    collected: tuple[str, ...] = ()  # the stored rows, as JSON, for an aggregate measure to combine
    lethal: frozenset[int] = frozenset()  # replicates that cannot serve as the reference fit
    hung: Mapping[PluginKey, "Outcome"] = field(default_factory=dict)  # stands in for setting these up

    @property
    def plugins(self) -> tuple[PluginRef, ...]:
        return *self.factors, *self.measures.values()

    @property
    def files(self) -> frozenset[Path]:
        return frozenset().union(*(each.files for each in self.plugins))


class Discover(NamedTuple):
    """A request to load all installed plugins, ahead of the first task."""


class Repeat(NamedTuple):
    """A request for one step of a task's one trial. The task has only the plugins that the step needs."""

    task: Task
    step: Step


class Outcome(NamedTuple):
    """What one measure gave for one trial."""

    status: Status
    values: Mapping[str, float] = {}
    details: str | None = None  # JSON; for an aggregate measure's trial, the collected row
    message: str | None = None
    traceback: str | None = None
    contributions: Mapping[int, float] | None = None


# A report is made of bare tuples, since pickling named ones takes several times as long.
BareOutcome = tuple[
    Status, Mapping[str, float], str | None, str | None, str | None, Mapping[int, float] | None
]
TrialReport = tuple[int | None, float, list[BareOutcome], list[tuple[int, str]], float | None, str | None]
"""The clean rows, the seconds taken, an outcome for each measure, warnings by the measure's position, the
seconds that the fit took, and the mode that the contamination was seen to have."""


def settled_report(outcome: Outcome, measures: int) -> TrialReport:
    """Of a trial that never ran to its end, so that all its measures have this outcome."""
    outcomes: list[Any] = [tuple(outcome)] * measures
    return None, 0.0, outcomes, [], None, None


class TaskResult(NamedTuple):
    """Reports for the first of a task's replicates. A task that runs long or dies leaves the rest undone."""

    task: Task
    reports: list[TrialReport]
    uses: frozenset[Use] = frozenset()  # all of the worker's so far, since an earlier result may never arrive
    probes: tuple[Probe, ...] = ()


class Preparing(NamedTuple):
    """A worker has begun to set this plugin up."""

    plugin: PluginKey


class Untimed(NamedTuple):
    """A plugin has entered `robfw.untimed`, or left it."""

    begins: bool


class Borrowing(NamedTuple):
    """A trial has begun on another replicate's clean fit, as its reference, or with None has finished."""

    replicate: int | None
