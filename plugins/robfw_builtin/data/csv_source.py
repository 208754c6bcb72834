"""Data from a table in a text file or a workbook."""

import functools
import unicodedata
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from pydantic import Field, field_validator, model_validator

import robfw
from robfw_builtin.data import extract
from robfw_builtin.data.cells import MISSING, class_labels
from robfw_builtin.data.ids import Id, find_ids
from robfw_builtin.data.sheet import Converted, Sheet, read_sheet, wrong_width
from robfw_builtin.data.values import read_numbers, refuse_short_rows, refuse_totals
from robfw_builtin.settings import Positive, Rows

Scale: TypeAlias = Literal["none", "mad", "sd"] | tuple[Positive, ...]


@dataclass(frozen=True)
class Table:
    """A file's values and classes, with the way back to the file."""

    x: robfw.Floats
    labels: robfw.Ints | None
    sheet: Sheet
    columns: list[int]  # the sheet's, one for each of x's
    rows: robfw.Ints  # likewise
    decimal: str
    units: robfw.Floats  # what each column was divided by


class Csv(robfw.DataSource):
    """The rows of a CSV file, another text table or a workbook, or resamples of them."""

    name = "csv"
    files_are_data = True

    path: robfw.File = Field(description="the file, relative to the experiment file")
    sheet: str | None = Field(
        default=None, description="a workbook's sheet, by name; if unset, the only visible one with numbers"
    )
    columns: tuple[str, ...] | None = Field(
        default=None, description="the columns to use, by name; if unset, all but `labels`, row names and ids"
    )
    response: str | None = Field(
        default=None,
        description="the column that a regression explains, which it must have; it goes last, whether or "
        "not `columns` lists it",
    )
    labels: str | None = Field(
        default=None,
        description="a column of true classes, which are numbered in sorted order; -1 marks an outlier, "
        "and the classes' means are the true centres",
    )
    scale: Scale = Field(
        default="none",
        description='what each column is divided by, the response too: "none"; its "sd" or its "mad" '
        "(times 1.4826) in the whole clean file; or its number in a list such as [0.3, 12]",
    )
    n: Rows | None = Field(
        default=None,
        description="make each replicate a resample of so many rows, with replacement; if unset, the file"
        " as it is",
    )
    missing: Literal["refuse", "drop"] = Field(
        default="refuse",
        description='"refuse" a file with an empty cell, NA, NaN or the like, or "drop" such rows',
    )
    separator: str | None = Field(
        default=None,
        min_length=1,
        max_length=1,
        description='between fields, where " " means any run of spaces and tabs; found from the file if '
        "unset",
    )
    decimal: Literal[".", ","] | None = Field(default=None, description="the decimal mark; found if unset")
    header: bool | None = Field(
        default=None,
        description="whether the first row has names, found from the file if unset; without names the "
        'columns are "1", "2", ...',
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
        _data(self)
        return self

    @property
    def k(self) -> int | None:
        centers = _data(self).sample.centers
        return None if centers is None else len(centers)

    def sample_shape(self) -> tuple[int, int]:
        rows, columns = _data(self).sample.x.shape
        return self.n or rows, columns

    def has_labels(self) -> bool:
        return self.labels is not None

    def has_response(self) -> bool:
        return self.response is not None

    def axes(self) -> list[tuple[str, float]]:
        return list(_data(self).axes)

    def stored_files(self) -> dict[str, bytes]:
        return {"path": extract.pack(_data(self))}

    def offered(self) -> dict[str, object]:
        return super().offered() | {"n": self.sample_shape()[0]}

    def draw(self, rng: np.random.Generator) -> robfw.Sample:
        whole = _data(self).sample
        if self.n is None:
            return whole
        rows = rng.integers(len(whole.x), size=self.n)
        labels = None if whole.labels is None else whole.labels[rows]
        return robfw.Sample(x=whole.x[rows], labels=labels, centers=whole.centers)


@functools.lru_cache(maxsize=16)
def _data(source: Csv) -> extract.Extract:
    if extract.is_packed(source.path.content):
        x, labels, axes = extract.unpack(source.path.content)
    else:
        table = read_table(source)
        x, labels, names = table.x, table.labels, [table.sheet.names[index] for index in table.columns]
        axes = list(zip(names, table.units.tolist(), strict=True))
        del table  # to make room for the sample's copy of x
    centers = [] if labels is None else [x[labels == each].mean(axis=0) for each in range(labels.max() + 1)]
    return extract.Extract(robfw.Sample(x=x, labels=labels, centers=centers or None), axes)


def read_table(source: Csv) -> Table:
    try:
        return _table(source)
    except ValueError as error:
        raise ValueError(f"{source.path.path}: {error}") from None


def _table(source: Csv) -> Table:
    sheet, converted = read_sheet(
        source.path.content,
        sheet=source.sheet,
        separator=source.separator,
        decimal=source.decimal,
        header=source.header,
    )
    label_index = None if source.labels is None else _find(sheet, source.labels)
    indices = [_find(sheet, name) for name in source.columns or ()]
    response = [] if source.response is None else [_find(sheet, source.response)]
    indices = indices or _data_columns(sheet, converted, label_index, response)
    indices = [index for index in indices if index not in response] + response
    if label_index in indices:
        other = "response" if label_index in response else "columns"
        raise ValueError(f"{source.labels!r} is in both {other} and labels")

    x, mark = read_numbers(sheet, converted, indices, source.decimal)
    del converted  # it may be a second copy of x
    refuse_totals(sheet, x)
    classes = [] if label_index is None else sheet.text(label_index)
    rows = _complete_rows(sheet, x, indices, classes, label_index, source.missing)
    refuse_short_rows(sheet, rows)
    if len(rows) < len(x):
        x, classes = x[rows], classes and [classes[row] for row in rows.tolist()]

    units = _units(x, source.scale, [sheet.names[index] for index in indices])
    x /= units
    return Table(x, class_labels(classes) if classes else None, sheet, indices, rows, mark, units)


def _complete_rows(
    sheet: Sheet,
    x: robfw.Floats,
    indices: list[int],
    classes: list[str],
    label_index: int | None,
    missing: str,
) -> robfw.Ints:
    absent = np.isnan(x)
    # A class may well be called "none" or "-".
    if unlabelled := {cell for cell in set(classes) if cell.lower() in MISSING - {"none", "-"}}:
        absent = np.column_stack([absent, [cell in unlabelled for cell in classes]])
    if not absent.any():
        return np.arange(len(x))
    rows = np.flatnonzero(~absent.any(axis=1))
    if missing == "refuse" or not len(rows):
        row, column = divmod(int(absent.argmax()), absent.shape[1])
        index = label_index if column == len(indices) and label_index is not None else indices[column]
        hint = 'Set missing = "drop" to leave out such rows.' if len(rows) else "No row is complete."
        if sheet.records.widths[sheet.rows[row]] <= sheet.fields[index]:
            raise ValueError(f"{wrong_width(sheet.records, sheet.rows[row], sheet.layout)} {hint}")
        raise ValueError(
            f"{sheet.locate(row, index)}: the value is missing ({sheet.cells(row)[index]!r}). {hint}"
        )
    return rows


def _find(sheet: Sheet, name: str) -> int:
    """The column with this name, or failing that with this name in another case or without a header's #."""

    def folded(text: str) -> str:
        return unicodedata.normalize("NFC", text).lstrip("# ").strip().casefold()

    found = [index for index, each in enumerate(sheet.names) if each == name]
    found = found or [index for index, each in enumerate(sheet.names) if folded(each) == folded(name)]
    if len(found) != 1:
        problem = "more than one column" if found else "no column"
        raise ValueError(f"there is {problem} named {name!r}. The columns are {sheet.names!r:.400}.")
    return found[0]


def _data_columns(
    sheet: Sheet, converted: Converted, label_index: int | None, response: list[int]
) -> list[int]:
    """Every column but the labels and the ids. A source cannot report a guess, so a likely id is an error."""
    indices = [index for index in range(len(sheet.names)) if index != label_index]
    ids = {
        index: each for index, each in find_ids(sheet, converted, indices).items() if index not in response
    }
    for index in indices:
        name = sheet.names[index]
        if not name and index not in ids:
            raise ValueError(
                f"column {index + 1} has values and no name. Name it, or list the others in columns."
            )
        if ids.get(index) is Id.LIKELY:
            raise ValueError(f"the column {name!r} looks like an id. List the ones to use in columns.")
    if len(ids) == len(indices):
        raise ValueError("there is no column to use")
    return [index for index in indices if index not in ids]


def _units(x: robfw.Floats, scale: Scale, names: list[str]) -> robfw.Floats:
    if isinstance(scale, tuple):
        if len(scale) != len(names):
            raise ValueError(f"scale has {len(scale)} numbers for the {len(names)} columns {names!r:.400}")
        if (np.abs(x).max(axis=0) > np.multiply(scale, robfw.MAX_MAGNITUDE)).any():
            raise ValueError(f"scale would make a value over {robfw.MAX_MAGNITUDE:g} in size")
        return np.array(scale)
    spread = column_units(x, scale)
    if not spread.all():
        raise ValueError(
            f"the {scale} of the column {names[int(spread.argmin())]!r} is 0, so it cannot be scaled. "
            f'Leave it out of columns, or set scale = "{"sd" if scale == "mad" else "none"}".'
        )
    return spread


def column_units(x: robfw.Floats, scale: str) -> robfw.Floats:
    """Each column's "mad" or "sd", or 1 for "none"."""
    if scale == "none":
        return np.ones(x.shape[1])
    deviations = x - np.median(x, axis=0)
    if scale == "mad":
        return np.asarray(np.median(np.abs(deviations), axis=0) / NormalDist().inv_cdf(0.75))
    return np.asarray(deviations.std(axis=0, ddof=1) if len(x) > 1 else np.zeros(x.shape[1]))
