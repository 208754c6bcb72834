"""Why a data file is refused, and how large one may be."""

import contextlib
import json
import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

import robfw

SAVE = "Save the table as a CSV file or an Excel workbook."
LIMITS = {
    "bytes": robfw.File.MAX_BYTES,  # once unpacked
    "cells": 100_000_000,  # as numbers they then fit one value of a store, which SQLite limits to 1 GB
    "rows": 20_000_000,  # each takes some 50 bytes beside its cells
    "columns": 100_000,  # above a column for each human gene
}


class Remedy(NamedTuple):
    sentence: str  # with {} in the setting's place
    setting: str
    value: str | bool | None = None

    def as_toml(self) -> str:
        value = json.dumps(self.value, ensure_ascii=False)
        return self.setting if self.value is None else f"{self.setting} = {value}"


class FileError(ValueError):
    """A problem and the settings that would mend it, which a study and a command each spell their own way."""

    def __init__(self, problem: str, *remedies: Remedy) -> None:
        self.problem, self.remedies = problem, remedies
        super().__init__(self.worded(Remedy.as_toml))

    def worded(self, spell: Callable[[Remedy], str | None]) -> str:
        """The message, without the remedies that have no spelling."""
        advice = [each.sentence.format(spelt) for each in self.remedies if (spelt := spell(each))]
        return " ".join([self.problem, *advice])

    def about(self, file: robfw.File) -> "FileError":
        return FileError(f"{file.path}: {self.problem}", *self.remedies)


@contextlib.contextmanager
def reading(failure: str) -> Iterator[None]:
    """Around a library, whose warnings are about its own arguments and which may raise anything at damage."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (FileError, MemoryError):
        raise
    except Exception as error:
        raise FileError(f"it is {failure} ({error}). {SAVE}") from None


def check_size(**counts: int) -> None:
    for unit, count in counts.items():
        if count > LIMITS[unit]:
            raise FileError(f"it holds over {LIMITS[unit]:,} {unit}, the most that robfw reads. Save a part.")
