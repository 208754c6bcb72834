"""Data from a table in a file."""

import functools
import unicodedata
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from pydantic import Field, field_validator, model_validator

import robfw
from robfw import Floats, Ints
from robfw_builtin.data import extract
from robfw_builtin.data.cells import MISSING, class_labels, is_error, is_missing
from robfw_builtin.data.errors import FileError, Remedy
from robfw_builtin.data.ids import Id, find_ids
from robfw_builtin.data.sheet import OTHER_COLUMNS, Sheet
from robfw_builtin.settings import Positive, Rows

Scale: TypeAlias = Literal["none", "mad", "sd"] | tuple[Positive, ...]


@dataclass(frozen=True)
class Table:
    """A file's values and classes, with the way back to the file."""

    x: Floats
    labels: Ints | None
    sheet: Sheet
    columns: list[int]  # the sheet's, one for each of x's
    rows: Ints  # likewise
    decimal: str
    units: Floats  # what each column was divided by


class Csv(robfw.DataSource):
    """The rows of a text table, a workbook, or a Stata or Parquet file, or resamples of them."""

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
    encoding: str | None = Field(
        default=None, description='of a text file, such as "cp1250"; if unset, UTF-8, UTF-16 or Windows-1252'
    )
    separator: str | None = Field(
        default=None,
        min_length=1,
        max_length=1,
        description='between the fields of a text file, where " " is any spaces and tabs; found if unset',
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
    from robfw_builtin.data.formats import read_sheet  # which loads pandas

    try:
        sheet = read_sheet(source.path.content, dict(source))
        label = [] if source.labels is None else [_find(sheet, source.labels)]
        columns, x, mark = _columns_in_use(sheet, source, label)
        sheet.check(x, columns, mark)
        classes = sheet.text(label)[0] if label else []
        rows = _kept_rows(sheet, x, columns + label, classes, drop=source.missing == "drop")
        if len(rows) < len(x):
            x, classes = x[rows], classes and [classes[row] for row in rows.tolist()]
        x /= (units := _units(x, source.scale, [sheet.names[column] for column in columns]))
        return Table(x, class_labels(classes) if classes else None, sheet, columns, rows, mark, units)
    except FileError as error:
        raise error.about(source.path) from None


def _columns_in_use(sheet: Sheet, source: Csv, label: list[int]) -> tuple[list[int], Floats, str]:
    """With their numbers and decimal mark. A source cannot report a guess, so a likely id is an error."""
    response = [] if source.response is None else [_find(sheet, source.response)]
    named = [_find(sheet, name) for name in source.columns or ()]
    if set(label) & {*named, *response}:
        other = "response" if label == response else "columns"
        raise FileError(f"{source.labels!r} is in both {other} and labels")
    others = [each for each in range(len(sheet.names)) if each not in label]
    wanted = [each for each in named or others if each not in response] + response
    if named:
        return wanted, *sheet.numbers(wanted, source.decimal)

    read = [each for each in wanted if each in response or not sheet.is_text(each)]
    x, mark = sheet.numbers(read, source.decimal)
    numbers = dict(zip(read, x.T, strict=True))
    ids = {key: each for key, each in find_ids(sheet, others, numbers).items() if key not in response}
    for column in wanted:
        if not sheet.names[column] and column not in ids:
            raise FileError(f"column {column + 1} has values and no name. Name it.", OTHER_COLUMNS)
        if ids.get(column) is Id.LIKELY:
            advice = Remedy("List the ones to use in {}.", "columns")
            raise FileError(f"the column {sheet.names[column]!r} looks like an id.", advice)
        if column not in ids and column not in numbers:
            raise sheet.fault(list(map(is_missing, sheet.samples[column])).index(False), column, mark)
    kept = [place for place, each in enumerate(read) if each not in ids]
    if not kept:
        raise FileError("there is no column to use")
    return [read[place] for place in kept], x if len(kept) == len(read) else x.take(kept, axis=1), mark


def _kept_rows(sheet: Sheet, x: Floats, columns: list[int], classes: list[str], drop: bool) -> Ints:
    absent, distinct = np.isnan(x), dict.fromkeys(classes)
    if error := next((cell for cell in distinct if is_error(cell) and not is_missing(cell)), None):
        raise sheet.fault(classes.index(error), columns[-1], ".")
    # A class may well be called "none" or "-".
    if unlabelled := {cell for cell in distinct if cell.lower() in MISSING - {"none", "-"}}:
        absent = np.column_stack([absent, [cell in unlabelled for cell in classes]])
    rows = np.flatnonzero(~absent.any(axis=1)) if absent.any() else np.arange(len(x))
    if len(rows) < (1 if drop else len(x)):
        row, place = divmod(int(absent.argmax()), absent.shape[1])
        fault = sheet.fault(row, columns[place], ".")
        raise fault if len(rows) else FileError(f"{fault.problem} No row is complete.")
    return rows


def _find(sheet: Sheet, name: str) -> int:
    """The column with this name, or failing that with this name in another case or without a header's #."""

    def folded(text: str) -> str:
        return unicodedata.normalize("NFC", text).lstrip("# ").strip().casefold()

    found = [index for index, each in enumerate(sheet.names) if each == name]
    found = found or [index for index, each in enumerate(sheet.names) if folded(each) == folded(name)]
    if len(found) != 1:
        problem = "more than one column" if found else "no column"
        raise FileError(f"there is {problem} named {name!r}. The columns are {sheet.names!r:.400}.")
    return found[0]


def _units(x: Floats, scale: Scale, names: list[str]) -> Floats:
    if isinstance(scale, tuple):
        if len(scale) != len(names):
            raise FileError(f"scale has {len(scale)} numbers for the {len(names)} columns {names!r:.400}")
        if (np.abs(x).max(axis=0) > np.multiply(scale, robfw.MAX_MAGNITUDE)).any():
            raise FileError(f"scale would make a value over {robfw.MAX_MAGNITUDE:g} in size")
        return np.array(scale)
    spread = column_units(x, scale)
    if not spread.all():
        raise FileError(
            f"the {scale} of the column {names[int(spread.argmin())]!r} is 0, so it cannot be scaled. "
            f'Leave it out of columns, or set scale = "{"sd" if scale == "mad" else "none"}".'
        )
    return spread


def column_units(x: Floats, scale: str) -> Floats:
    """Each column's "mad" or "sd", or 1 for "none"."""
    if scale == "none":
        return np.ones(x.shape[1])
    deviations = x - np.median(x, axis=0)
    if scale == "mad":
        return np.asarray(np.median(np.abs(deviations), axis=0) / NormalDist().inv_cdf(0.75))
    return np.asarray(deviations.std(axis=0, ddof=1) if len(x) > 1 else np.zeros(x.shape[1]))
