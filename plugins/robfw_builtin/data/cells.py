"""Reading a sheet's cells as numbers or as class labels."""

import re
import unicodedata
from collections import Counter

import numpy as np

import robfw
from robfw_builtin.data.sheet import MISSING, Sheet

_NUMBER = {
    mark: re.compile(rf"[+-]?(\d+{re.escape(mark)}?\d*|{re.escape(mark)}\d+)([eE][+-]?\d+)?", re.ASCII)
    for mark in ".,"
}
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def decimal_mark(sheet: Sheet, indices: list[int]) -> str:
    """The file's decimal mark. It is an error if that could as well separate thousands."""
    for mark in ",.":
        marked = [
            (line, cell)
            for index in indices
            for line, cell in zip(sheet.lines, sheet.columns[index], strict=True)
            if mark in cell and _NUMBER[mark].fullmatch(_ascii_minus(cell))
        ]
        if not marked:
            continue
        # A point is beyond doubt except among semicolons, and a comma only there.
        is_usual = (mark == ",") == (sheet.separator == ";")
        if not is_usual and all(_GROUPED.fullmatch(cell) for _, cell in marked):
            line, cell = marked[0]
            raise ValueError(
                f"line {line}: {cell!r} could be a decimal or have a thousands separator. "
                f'Set decimal = "{mark}" for the first, or save the file without separators.'
            )
        return mark
    return "."


def numbers(sheet: Sheet, index: int, mark: str) -> robfw.Floats:
    """A column's values, with NaN where one is missing."""
    values = np.full(len(sheet.lines), np.nan)
    for row, cell in enumerate(sheet.columns[index]):
        if (number := as_number(cell, mark)) is not None:
            values[row] = number
            if abs(values[row]) > robfw.MAX_MAGNITUDE:
                raise ValueError(
                    f"{locate(sheet, row, index)}: {cell} is over {robfw.MAX_MAGNITUDE:g} in size"
                )
        elif cell.lower() not in MISSING:
            raise ValueError(_not_a_number(sheet, row, index, mark))
    return values


def as_number(cell: str, mark: str) -> float | None:
    plain = _ascii_minus(cell)
    return float(plain.replace(mark, ".")) if _NUMBER[mark].fullmatch(plain) else None


def whole_numbers(cells: list[str]) -> list[int] | None:
    """The cells as counts, if all of them are, perhaps with a needless decimal place."""
    matches = [re.fullmatch(r"(\d{1,30})([.,]0{1,2})?", cell, re.ASCII) for cell in cells]
    return [int(match[1]) for match in matches if match] if all(matches) else None


def refuse_totals(sheet: Sheet, x: robfw.Floats) -> None:
    """A spreadsheet's last row often sums up the others, and would pass for a gross outlier."""
    is_named = any(
        _SUMMARY.fullmatch(cells[-1]) and cells[-1] not in cells[:-1]
        for cells in sheet.columns
        if len(cells) > 1
    )
    is_sum = (
        len(x) > 5
        and len(sheet.columns) > 1
        and x[-1].all()
        and np.allclose(np.nansum(x[:-1], axis=0), x[-1], 1e-9, 0)
    )
    if is_named or is_sum:
        raise ValueError(
            f"line {sheet.lines[-1]} looks like a total or mean of the rows above. "
            "Remove it, or move it up if it is data."
        )


def class_labels(cells: list[str]) -> robfw.Ints:
    """Classes numbered from 0 in sorted order, by value if all are numbers. The class -1 stays -1."""
    cells = [unicodedata.normalize("NFKC", _ascii_minus(cell)) for cell in cells]
    _refuse_slips(cells)
    keys: list[float] | list[str] = cells
    if all(_NUMBER["."].fullmatch(cell.replace(",", ".")) for cell in cells):
        keys = [float(cell.replace(",", ".")) for cell in cells]
    classes = sorted(set(keys) - {-1.0, "-1"})  # type: ignore[type-var]
    numbering = {key: number for number, key in enumerate(classes)}
    return np.array([numbering.get(key, -1) for key in keys], dtype=np.int64)


def locate(sheet: Sheet, row: int, index: int) -> str:
    return f"line {sheet.lines[row]}, column {sheet.names[index]!r}"


def _refuse_slips(cells: list[str]) -> None:
    """A class of one row that is another class but for case or a stray mark is most likely a typing slip."""
    spellings: dict[str, str] = {}
    for cell, count in Counter(cells).most_common():
        usual = spellings.setdefault("".join(filter(str.isprintable, cell)).casefold().rstrip(" .,;"), cell)
        if usual != cell and count == 1:
            raise ValueError(
                f"one row has the class {cell!r} and others {usual!r}. Spell them alike, or apart."
            )


def _ascii_minus(cell: str) -> str:
    return cell.replace("\u2212", "-")


def _not_a_number(sheet: Sheet, row: int, index: int, mark: str) -> str:
    cell = sheet.columns[index][row]
    message = f"{locate(sheet, row, index)}: {cell!r:.60} is not a finite number"
    if _NUMBER["." if mark == "," else ","].fullmatch(cell):
        return f"{message}, with {mark!r} as the decimal mark"
    if not any(_NUMBER[mark].fullmatch(each) for each in sheet.columns[index]):
        return f"{message}. To leave out a text column, list the others in columns, or name it in labels."
    return message
