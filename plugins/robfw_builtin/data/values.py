"""A sheet's columns as numbers. Anything that could be read in two ways is an error."""

import itertools
import re
from collections.abc import Iterable

import numpy as np

import robfw
from robfw_builtin.data.cells import as_any_number, as_number, is_amount, is_missing
from robfw_builtin.data.sheet import Converted, Sheet, usual_decimal, wrong_width

_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
_GROUPED = re.compile(r"\D?[1-9]\d{0,2}[.,]\d{3}")


def read_numbers(
    sheet: Sheet, converted: Converted, columns: list[int], decimal: str | None
) -> tuple[robfw.Floats, str]:
    """The values, with NaN where one is missing, and their decimal mark. It may use up `converted`."""
    is_whole = columns == list(converted.columns)
    x = converted.values if is_whole else np.stack([converted.column(each) for each in columns], axis=1)
    is_unread = (x > robfw.MAX_MAGNITUDE) | (x < -robfw.MAX_MAGNITUDE)
    rows = np.flatnonzero(is_unread.any(axis=1)).tolist() if is_unread.any() else []
    every_row = range(len(x))

    if decimal is None:
        # If pandas read a cell with the usual mark, that cell cannot hold the other one.
        is_usual = converted.decimal == usual_decimal(sheet.records.separator)
        telling = itertools.chain(every_row[: len(sheet.layout.sample)], rows) if is_usual else every_row
        decimal = _decimal_mark(sheet, telling, columns) or converted.decimal
    for row in rows if decimal == converted.decimal else every_row:
        cells = sheet.cells(row)
        x[row] = [_number(sheet, row, column, cells[column], decimal) for column in columns]
    return x, decimal


def refuse_short_rows(sheet: Sheet, rows: robfw.Ints) -> None:
    """A row may end before its notes. If it lacks a number, or spaces hide a gap, cells may have moved."""
    records, layout = sheet.records, sheet.layout
    last = sheet.fields[-1] if records.separator == " " else max(layout.numeric, default=0)
    is_short = (records.widths <= last)[sheet.rows][rows]
    if is_short.any():
        raise ValueError(wrong_width(records, sheet.rows[rows[is_short.argmax()]], layout))


def refuse_totals(sheet: Sheet, x: robfw.Floats) -> None:
    """A spreadsheet's last row often sums up the others, and would pass for a gross outlier."""
    last = sheet.cells(-1)
    is_named = len(x) > 1 and any(
        _SUMMARY.fullmatch(cell) and sheet.text(column).count(cell) == 1 for column, cell in enumerate(last)
    )
    is_sum = (
        len(x) > 5
        and len(last) > 1
        and x[-1].all()
        and all(np.isclose(np.nansum(column[:-1]), column[-1], 1e-9, 0) for column in x.T)
    )
    if is_named or is_sum:
        raise ValueError(
            f"line {sheet.lines[-1]} looks like a total or mean of the rows above. "
            "Remove it, or move it up if it is data."
        )


def _decimal_mark(sheet: Sheet, rows: Iterable[int], columns: list[int]) -> str | None:
    """The first mark in these rows that cannot be a thousands separator, or None if they have no mark."""
    usual, doubtful = usual_decimal(sheet.records.separator), None
    for row in rows:
        cells = sheet.cells(row)
        for cell in (cells[column] for column in columns if not is_missing(cells[column])):
            if as_any_number(cell) is None:
                return doubtful and doubtful[2]  # the file is refused whatever the mark
            for mark in filter(cell.__contains__, ".,"):
                if mark == usual or not _GROUPED.fullmatch(cell):
                    return mark
                doubtful = doubtful or (row, cell, mark)
    if doubtful:
        row, cell, mark = doubtful
        raise ValueError(
            f"line {sheet.lines[row]}: {cell!r} could be a decimal or have a thousands separator. "
            f'Set decimal = "{mark}" for the first, or save the file without separators.'
        )
    return None


def _number(sheet: Sheet, row: int, column: int, cell: str, mark: str) -> float:
    number = np.nan if is_missing(cell) else as_number(cell, mark)
    if number is None:
        message = f"{sheet.locate(row, column)}: {cell!r:.60} is not a finite number"
        if as_any_number(cell) is not None:
            message += f", with {mark!r} as the decimal mark"
        elif is_amount(cell):
            message += (
                ". Save the numbers with no thousands separator or unit, and with any minus in front. "
                "To leave the column out, list the others in columns."
            )
        elif all(as_any_number(each) is None for each in sheet.sample(column)):
            message += ". To leave out a text column, list the others in columns, or name it in labels."
        raise ValueError(message)
    if abs(number) > robfw.MAX_MAGNITUDE:
        raise ValueError(f"{sheet.locate(row, column)}: {cell:.60} is over {robfw.MAX_MAGNITUDE:g} in size")
    return number
