"""An experiment as its file defines it, before any expansion."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from robfw.plugin.base import Plugin
from robfw.plugin.errors import InputError
from robfw.plugin.file import File
from robfw.registry.local import LocalCode
from robfw.registry.registry import Registry

FACTORS = ("data", "contamination", "estimator")


@dataclass(frozen=True, eq=False)
class Table:
    """One `[[data]]`, `[[contamination]]`, `[[estimator]]` or `[[measure]]` table."""

    where: str
    plugin: type[Plugin]
    label: str
    settings: Mapping[str, Any]
    vary: Mapping[str, list[Any]]
    link: Mapping[str, tuple[str, str]]  # setting -> (factor, what to follow)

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


@dataclass(frozen=True)
class Experiment:
    path: Path
    text: str
    name: str
    seed: int
    replicates: int
    timeout: float | None
    local: LocalCode
    registry: Registry
    tables: Mapping[str, list[Table]]
    exclusions: list[Exclusion]
    files: dict[str, File] = field(default_factory=dict)

    def read(self, path: str) -> File:
        """A data file that a setting names, relative to the experiment file. It is read only once."""
        if path not in self.files:
            self.files[path] = File.read(path, self.path.parent)
        return self.files[path]
