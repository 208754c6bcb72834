"""An experiment as its file defines it, before any expansion."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from robfw.definition.files import Files
from robfw.plugin.base import Plugin
from robfw.plugin.errors import InputError
from robfw.registry.local import LocalCode
from robfw.registry.registry import Registry

FACTORS = ("data", "contamination", "estimator")
NONE = {"none": True}  # stands for None in a setting, since TOML has no such value
COMMON = "common random numbers"  # marks such a level's identity, and can be no setting's name


def takes_missing(plugin: type[Plugin]) -> bool:
    """Whether `missing` in its table says what to do with incomplete rows. It may have a setting so named."""
    return plugin.plugin_kind == "estimator" and "missing" not in plugin.model_fields


class Varied(NamedTuple):
    """One value of a varied setting."""

    short_name: str | None
    value: Any


@dataclass(frozen=True, eq=False)
class Table:
    """One `[[data]]`, `[[contamination]]`, `[[estimator]]` or `[[measure]]` table."""

    where: str
    plugin: type[Plugin]
    label: str
    settings: Mapping[str, Any]
    vary: Mapping[str, list[Varied]]
    link: Mapping[str, tuple[str, str]]  # setting -> (factor, what to follow)
    replicates: int | None  # a measure's own number

    @property
    def level_count(self) -> int:
        return math.prod(map(len, self.vary.values()))

    def error(self, message: object) -> InputError:
        return InputError(f"{self.where}: {message}")


@dataclass(frozen=True)
class Exclusion:
    """One `[[exclude]]` table: for each kind that it names, the labels or level names that match."""

    where: str
    names: Mapping[str, tuple[str, ...]]


@dataclass(frozen=True, eq=False)
class Target:
    """One `[[precision]]` table: the Monte Carlo standard error to reach for a quantity."""

    where: str
    measure: str  # a label or level name
    quantity: str
    mcse: float
    min_replicates: int


@dataclass(frozen=True)
class Experiment:
    path: Path
    text: str
    name: str
    seed: int
    common_random_numbers: bool
    replicates: int  # of a measure that has no number of its own; the most, if there are targets
    timeout: float | None
    baseline: str | None  # an estimator's label or level name
    local: LocalCode
    registry: Registry
    tables: Mapping[str, list[Table]]
    exclusions: list[Exclusion]
    targets: list[Target]

    @cached_property
    def most_replicates(self) -> int:
        return max(table.replicates or self.replicates for table in self.tables["measure"])

    @cached_property
    def files(self) -> Files:
        return Files(self.path.parent.resolve())
