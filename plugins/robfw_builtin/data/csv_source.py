"""Data from a CSV file."""

import functools
import re
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

import robfw
from robfw_builtin.data.cells import class_labels, decimal_mark, locate, numbers, refuse_totals, whole_numbers
from robfw_builtin.data.sheet import MISSING, Sheet, read_sheet
from robfw_builtin.settings import Rows

ID_NAME = re.compile(r"(.*[ _.])?(id|index|idx|row|rownames?|obs|no\.?|nr\.?)|#|unnamed: 0", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """A file's sample, with the way back to the file."""

    sample: robfw.Sample
    sheet: Sheet
    columns: list[int]  # the sheet's, one for each of the sample's
    rows: robfw.Ints  # likewise
    decimal: str
    units: robfw.Floats  # what each column was divided by


class Csv(robfw.DataSource):
    """The rows of a CSV file, or resamples of them."""

    name = "csv"

    path: robfw.File = Field(description="the file, relative to the experiment file")
    columns: tuple[str, ...] | None = Field(
        default=None, description="the columns to cluster; if unset, all but labels"
    )
    labels: str | None = Field(
        default=None, description="a column of true classes, in which -1 marks an outlier"
    )
    scale: Literal["none", "mad", "sd"] = Field(
        default="none", description='divide columns by "mad" or "sd", or "none"'
    )
    n: Rows | None = Field(
        default=None, description="rows to draw with replacement; if unset, the file as it is"
    )
    missing: Literal["refuse", "drop"] = Field(
        default="refuse", description='"refuse" missing values or "drop" their rows'
    )
    separator: str | None = Field(
        default=None, min_length=1, max_length=1, description="between fields; found if unset"
    )
    decimal: Literal[".", ","] | None = Field(default=None, description="the decimal mark; found if unset")
    header: bool | None = Field(
        default=None, description='false if there is none; the columns are then "1", "2", ...'
    )

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [
            {"path": robfw.File("example.csv", b"x,y,kind\n0,1,a\n1,0,a\n9,8,b\n"), "labels": "kind", "n": 9}
        ]

    @field_validator("columns")
    @classmethod
    def _distinct(cls, columns: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if columns is not None and (not columns or len(set(columns)) < len(columns)):
            raise ValueError("should name one column or more, each once")
        return columns

    @model_validator(mode="after")
    def _check_file(self) -> Self:
        read_table(self)
        return self

    @property
    def k(self) -> int | None:
        centers = read_table(self).sample.centers
        return None if centers is None else len(centers)

    def sample_shape(self) -> tuple[int, int]:
        rows, columns = read_table(self).sample.x.shape
        return self.n or rows, columns

    def has_labels(self) -> bool:
        return self.labels is not None

    def axes(self) -> list[tuple[str, float]]:
        table = read_table(self)
        return [
            (table.sheet.names[i], unit) for i, unit in zip(table.columns, table.units.tolist(), strict=True)
        ]

    def offered(self) -> dict[str, object]:
        return super().offered() | {"n": self.sample_shape()[0]}

    def draw(self, rng: np.random.Generator) -> robfw.Sample:
        whole = read_table(self).sample
        if self.n is None:
            return whole
        rows = rng.integers(len(whole.x), size=self.n)
        labels = None if whole.labels is None else whole.labels[rows]
        return robfw.Sample(x=whole.x[rows], labels=labels, centers=whole.centers)


@functools.lru_cache(maxsize=16)
def read_table(source: Csv) -> Table:
    text = source.path.text()
    try:
        return _table(source, read_sheet(text, source.separator, source.header))
    except ValueError as error:
        raise ValueError(f"{source.path.path}: {error}") from None


def _table(source: Csv, sheet: Sheet) -> Table:
    label_index = None if source.labels is None else _find(sheet, source.labels)
    indices = [_find(sheet, name) for name in source.columns or ()] or _data_columns(sheet, label_index)
    if label_index in indices:
        raise ValueError(f"{source.labels!r} is in both columns and labels")

    mark = source.decimal or decimal_mark(sheet, indices)
    x = np.column_stack([numbers(sheet, index, mark) for index in indices])
    refuse_totals(sheet, x)
    absent = np.isnan(x)
    if label_index is not None:
        # A class may well be called "none" or "-".
        unlabelled = [cell.lower() in MISSING - {"none", "-"} for cell in sheet.columns[label_index]]
        absent = np.column_stack([absent, unlabelled])
    complete = np.asarray(~absent.any(axis=1))
    if not complete.all() and (source.missing == "refuse" or not complete.any()):
        row, column = np.argwhere(absent)[0]
        index = label_index if column == len(indices) and label_index is not None else indices[column]
        hint = 'Set missing = "drop" to leave out such rows.' if complete.any() else "No row is complete."
        raise ValueError(
            f"{locate(sheet, row, index)}: the value is missing ({sheet.columns[index][row]!r}). {hint}"
        )

    rows = np.flatnonzero(complete)
    units = _units(x[rows], source.scale, [sheet.names[index] for index in indices])
    x, labels, centers = x[rows] / units, None, []
    if label_index is not None:
        labels = class_labels([sheet.columns[label_index][row] for row in rows])
        centers = [x[labels == label].mean(axis=0) for label in range(labels.max() + 1)]
    return Table(robfw.Sample(x=x, labels=labels, centers=centers or None), sheet, indices, rows, mark, units)


def _find(sheet: Sheet, name: str) -> int:
    """The column with this name, or failing that with this name in another case."""
    alike = [index for index, each in enumerate(sheet.names) if each.casefold() == name.strip().casefold()]
    found = [index for index in alike if sheet.names[index] == name.strip()] or alike
    if len(found) != 1:
        problem = "more than one column" if found else "no column"
        raise ValueError(f"there is {problem} named {name!r}. The columns are {sheet.names!r:.400}.")
    return found[0]


def _data_columns(sheet: Sheet, label_index: int | None) -> list[int]:
    """Every column but the labels and the row names. One that may only number the rows is an error."""
    indices = [index for index in range(len(sheet.names)) if index != label_index]
    if not sheet.names[0] and len(set(sheet.columns[0])) == len(sheet.lines):
        indices = [index for index in indices if index]
    for index in indices:
        name, cells = sheet.names[index], sheet.columns[index]
        if not name:
            raise ValueError(
                f"column {index + 1} has values and no name. Name it, or list the others in columns."
            )
        whole = whole_numbers(cells)
        counts_up = whole and len(whole) >= 20 and whole == list(range(whole[0], whole[0] + len(whole)))
        if len(indices) > 1 and (counts_up or (whole and ID_NAME.fullmatch(name))):
            raise ValueError(f"the column {name!r} looks like an id. List the ones to cluster in columns.")
    if not indices:
        raise ValueError("there is no column to cluster")
    return indices


def _units(x: robfw.Floats, scale: str, names: list[str]) -> robfw.Floats:
    if scale == "none":
        return np.ones(x.shape[1])
    deviations = x - np.median(x, axis=0)
    if scale == "mad":
        spread = np.median(np.abs(deviations), axis=0) / NormalDist().inv_cdf(0.75)
    else:
        spread = deviations.std(axis=0, ddof=1) if len(x) > 1 else np.zeros(x.shape[1])
    if not spread.all():
        raise ValueError(
            f"the {scale} of the column {names[int(spread.argmin())]!r} is 0, so it cannot be scaled. "
            f'Leave it out of columns, or set scale = "{"sd" if scale == "mad" else "none"}".'
        )
    return np.asarray(spread)
