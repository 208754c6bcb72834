"""A file's table. Each line is the header, a row, a blank, a comment or a title, or the file is refused."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

import robfw
from robfw_builtin.data.cells import MINUS, MISSING, as_number
from robfw_builtin.data.formats import table_text
from robfw_builtin.data.layout import Layout, find_layout
from robfw_builtin.data.records import Records, split_records, unclosed_quote

if TYPE_CHECKING:
    from pandas import DataFrame

_MISSING = [spelt for word in MISSING for spelt in (word, word.upper(), word.title())] + ["NaN"]


@dataclass(frozen=True)
class Sheet:
    """The rows and columns that are not empty. A column with no name, such as R's row names, has the name "".

    Cells stay in the file's bytes until they are asked for, since as strings they take ten times the room.
    """

    names: list[str]
    records: Records
    rows: robfw.Ints  # each row's record
    fields: list[int]  # each column's place in a record
    layout: Layout

    @cached_property
    def lines(self) -> robfw.Ints:
        return self.records.lines[self.rows]

    def cells(self, row: int) -> list[str]:
        cells = self.records.cells(self.rows[row])
        return [cells[field] if field < len(cells) else "" for field in self.fields]

    def columns(self) -> list[tuple[str, ...]]:
        """Every cell."""
        return list(zip(*map(self.cells, range(len(self.rows))), strict=True))

    def sample(self, column: int) -> list[str]:
        """The column's first cells."""
        field = self.fields[column]
        return [cells[field] for cells in self.layout.sample if field < len(cells)]

    def text(self, column: int) -> list[str]:
        field, cells = self.fields[column], list[str]()
        for _, frame in _frames(self.records, self.rows, [field], dtype=object, na_filter=False):
            cells += map(str.strip, frame[field].tolist())
        return cells

    def locate(self, row: int, column: int) -> str:
        return f"line {self.records.lines[self.rows[row]]}, column {self.names[column]!r}"


@dataclass(frozen=True)
class Converted:
    """What pandas made of the columns that begin with numbers.

    A missing value is NaN. A cell that must be looked at again is infinite, which no valid number is.
    """

    values: robfw.Floats
    columns: dict[int, int]  # for each of the sheet's columns that is among them, its place
    decimal: str

    def column(self, column: int) -> robfw.Floats:
        if column in self.columns:
            return self.values[:, self.columns[column]]
        return np.broadcast_to(np.inf, len(self.values))


def read_sheet(
    content: bytes, *, sheet: str | None, separator: str | None, decimal: str | None, header: bool | None
) -> tuple[Sheet, Converted]:
    records = split_records(table_text(content, sheet), separator)
    layout = find_layout(records, header)
    rows = _checked_rows(records, layout)
    if layout.is_ambiguous:
        raise ValueError(
            f"line {records.lines[rows[0]]} holds numbers where the columns' names should be. "
            "Set header = false if it is data, or header = true if those are the names. "
            "If it is a note, begin it with #."
        )

    decimal = decimal or _likely_decimal(records.separator, layout.sample)
    values, may_be_blank = _convert(records, rows, layout.numeric, decimal)
    blank = [row for row in np.flatnonzero(may_be_blank) if not any(records.cells(rows[row]))]
    if len(blank) == len(rows):
        raise ValueError("the file has a header and no rows")
    if blank and layout.width > 1:  # pandas writes a lone column's missing value as ""
        rows, values = np.delete(rows, blank), np.delete(values, blank, axis=0)

    names = layout.names or [str(field + 1) for field in range(layout.width)]
    fields = _used_fields(records, rows, layout)
    columns = np.searchsorted(fields, layout.numeric).tolist()
    converted = Converted(values, {column: place for place, column in enumerate(columns)}, decimal)
    return Sheet([names[field] for field in fields], records, rows, fields, layout), converted


def usual_decimal(separator: str) -> str:
    return "," if separator == ";" else "."


def _likely_decimal(separator: str, sample: list[list[str]]) -> str:
    """Only speed rests on this guess, since the columns that are chosen settle the mark."""
    numbers = (
        mark for row in sample for cell in row for mark in ".," if mark in cell and as_number(cell, mark)
    )
    return next(numbers, usual_decimal(separator))


def _checked_rows(records: Records, layout: Layout) -> robfw.Ints:
    """The records that are rows. Only the unusual ones need to be looked at one by one."""
    for position in np.flatnonzero(np.diff(records.lines) > 1).tolist():
        # Two stray quotes make one valid cell of all the rows between them.
        lines = (records.split(line.replace('"', "")) for line in records.raw(position).splitlines())
        if sum(layout.is_like_row(each, layout.numeric) for each in lines) > (position >= layout.first):
            raise unclosed_quote(records.lines[position])

    first_bytes = records.first_bytes()
    is_row = (first_bytes != ord("\n")) & (first_bytes != ord("\r"))
    is_row[: layout.first] = False
    # A row may leave off its notes, or end in a separator.
    is_unusual = records.widths < min(max([1, *layout.numeric]) + 1, layout.width)
    long = np.flatnonzero(records.widths > layout.width)
    is_unusual[long] = (records.widths[long] > layout.width + 1) | ~records.end_in_separator(long)
    is_unusual |= first_bytes == ord("#")
    if layout.width == 1:
        is_unusual |= np.isin(first_bytes, list(b" \t"))
    is_unusual[: records.preamble.stop] = True
    hint = ' If the commas are decimal marks, set separator = ";".' if records.separator == "," else ""
    for position in np.flatnonzero(is_row & is_unusual).tolist():
        cells = records.cells(position)
        is_row[position] = any(cells) and not layout.is_comment(records, position)
        may_be_header = layout.is_ambiguous and cells == layout.sample[0]
        if is_row[position] and any(cells[layout.width :]) and not may_be_header:
            raise ValueError(f"{wrong_width(records, position, layout)}{hint}")
    return np.flatnonzero(is_row)


def wrong_width(records: Records, position: int, layout: Layout) -> str:
    count, others = len(records.cells(position)), "the header has" if layout.names else "other rows have"
    return (
        f"line {records.lines[position]} has {count} field{'s' * (count > 1)}, and {others} {layout.width}."
    )


def _convert(records: Records, rows: robfw.Ints, fields: list[int], decimal: str) -> tuple[robfw.Floats, Any]:
    """The fields as numbers, and which rows have none."""
    import pandas as pd

    options: dict[str, Any] = {"decimal": decimal, "na_values": _MISSING, "keep_default_na": False}
    if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):  # whose default can be off in the last digit
        options["float_precision"] = "round_trip"
    values, lacking = np.empty((len(rows), len(fields))), np.ones(len(rows), bool)
    for part, frame in _frames(records, rows, fields, **options) if fields else ():
        if unread := [field for field, dtype in frame.dtypes.items() if dtype.kind not in "iuf"]:
            frame = frame.drop(columns=unread).reindex(columns=fields, fill_value=np.inf)
        values[part] = block = frame.to_numpy(np.float64)
        lacking[part] = ~np.isfinite(block).any(axis=1)
    return values, lacking


def _frames(
    records: Records, rows: robfw.Ints, fields: list[int], **options: Any
) -> Iterator[tuple[slice, "DataFrame"]]:
    import pandas as pd

    # Under a row of zeros, pandas finds every field even if all rows are short, and takes no True for a 1.
    zeros = (records.separator.join("0" * (fields[-1] + 1)) + "\n").encode()
    for part, text in records.blocks(rows):
        if "decimal" in options and not text.isascii():
            text = text.replace(MINUS.encode(), b"-")
        frame = pd.read_csv(
            io.BytesIO(zeros + text),
            sep=r"\s+" if records.separator == " " else records.separator,
            escapechar=records.escape,
            skipinitialspace=True,
            skip_blank_lines=False,
            header=None,
            usecols=fields,
            low_memory=False,
            **options,
        )
        if len(frame) != part.stop - part.start + 1:
            raise ValueError(f"from line {records.lines[rows[part.start]]} on, it is unclear where rows end")
        yield part, frame.iloc[1:]


def _used_fields(records: Records, rows: robfw.Ints, layout: Layout) -> list[int]:
    """Those with a name or a value."""
    used = {field for field, name in enumerate(layout.names or ()) if name}
    used |= {field for cells in layout.sample for field, cell in enumerate(cells[: layout.width]) if cell}
    if rest := [field for field in range(layout.width) if field not in used]:
        for _, frame in _frames(records, rows, rest, dtype=object, na_filter=False):
            used |= {field for field in rest if any(cell.strip() for cell in frame[field].unique())}
    return sorted(used)
