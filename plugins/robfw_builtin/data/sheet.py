"""A file's table, whatever its format: named columns, each of numbers or of text."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

import robfw
from robfw_builtin.data.cells import UNCALCULATED, as_any_number, as_number, is_amount, is_error, is_missing
from robfw_builtin.data.errors import FileError, Remedy

if TYPE_CHECKING:
    from pandas import DataFrame

OTHER_COLUMNS = Remedy("To leave the column out, list the others in {}.", "columns")
_CLASSES = Remedy("If it holds classes, name it in {}.", "labels")
_SAMPLE_CELLS = 100_000  # columns' types are told from so many,
_SAMPLE_ROWS = 10, 200  # in rows within these limits
_GROUPED = re.compile(r"\D?[1-9]\d{0,2}[.,]\d{3}")  # a number whose mark could be a thousands separator
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)


@dataclass(frozen=True)
class Sheet:
    """Cells are converted when they are asked for, since as strings they take ten times the room."""

    names: list[str]  # "" for a column with none, such as R's row names
    lines: robfw.Ints  # the number by which the user knows each row
    # Blocks of these columns and rows. Given a decimal mark, a column of numbers may come as numbers.
    read: Callable[[list[int], slice, str | None], Iterator["DataFrame"]]
    usual_mark: str = "."
    row_word: str = "line"
    labelled: frozenset[int] = frozenset()  # columns of codes, which are text even where some have no label

    def __post_init__(self) -> None:
        if not len(self.lines) or not self.names:
            raise FileError("the file has a header and no rows")

    @functools.cached_property
    def samples(self) -> list[list[str]]:
        return self.columns(slice(int(np.clip(_SAMPLE_CELLS // len(self.names), *_SAMPLE_ROWS))))

    def is_text(self, column: int) -> bool:
        if column in self.labelled:
            return True
        cells = self.samples[column]
        return all(as_any_number(cell) is None for cell in cells) and not all(map(is_missing, cells))

    def columns(self, rows: slice = slice(None)) -> list[list[str]]:
        return self.text(list(range(len(self.names))), rows)

    def text(self, columns: list[int], rows: slice = slice(None)) -> list[list[str]]:
        texts: list[list[str]] = [[] for _ in columns]
        for block in self.read(columns, rows, None) if columns else ():
            for cells, more in zip(texts, block.to_numpy().T, strict=True):
                cells += map(str.strip, more.tolist())
        return texts

    def numbers(self, columns: list[int], decimal: str | None) -> tuple[robfw.Floats, str]:
        """The values and their decimal mark. A missing cell is NaN, and one that is no number is infinite."""
        mark = decimal or self._decimal_mark(self.samples[each] for each in columns)
        x = self._converted(columns, mark or self.usual_mark)
        if mark is None:  # the other mark may first appear further down
            unread = [columns[place] for place in np.flatnonzero(np.isinf(x).any(axis=0))]
            if (mark := self._decimal_mark(self.text(unread))) not in (None, self.usual_mark):
                x = self._converted(columns, mark)
        return x, mark or self.usual_mark

    def check(self, x: robfw.Floats, columns: list[int], mark: str) -> None:
        """Refuse a cell that is no number, and a last row of totals, which would pass for a gross outlier."""
        if (is_wrong := (x > robfw.MAX_MAGNITUDE) | (x < -robfw.MAX_MAGNITUDE)).any():
            row, place = divmod(int(is_wrong.argmax()), len(columns))
            raise self.fault(row, columns[place], mark)
        last = self.columns(slice(-1, None))
        words = [column for column, (cell,) in enumerate(last) if _SUMMARY.fullmatch(cell)]
        is_named = len(x) > 1 and any(cells.count(cells[-1]) == 1 for cells in self.text(words))
        sums = (column[-1] and np.isclose(np.nansum(column[:-1]), column[-1], 1e-9, 0) for column in x.T)
        if is_named or (len(x) > 5 and len(self.names) > 1 and all(sums)):
            problem = f"{self.row_word} {self.lines[-1]} looks like a total or mean of the rows above."
            raise FileError(f"{problem} Remove it, or move it up if it is data.")

    def fault(self, row: int, column: int, mark: str) -> FileError:
        """Why this cell cannot be used."""
        ((cell,),), line = self.text([column], slice(row, row + 1)), self.lines[row]
        problem, remedies = f"{cell!r:.60} is not a finite number.", []
        if is_missing(cell):
            problem = f"the value is missing ({cell!r})."
            remedies = [Remedy("Set {} to leave out such rows.", "missing", "drop")]
        elif column in self.labelled:
            problem = f"{cell!r:.60} is not taken for a measurement, since the column has value labels."
            remedies = [
                Remedy("To use its codes, or to leave it out, list the columns in {}.", "columns"),
                _CLASSES,
            ]
        elif cell == UNCALCULATED:
            problem = f"the formula in row {line} has no stored result. Recalculate the workbook and save it."
        elif is_error(cell):
            problem += f" Mend the formula in row {line}."
        elif as_number(cell, mark) is not None:
            problem = f"{cell:.60} is over {robfw.MAX_MAGNITUDE:g} in size."
        elif as_any_number(cell) is not None:
            problem = f"{cell!r:.60} could be a decimal or have a thousands separator."
            problem = problem if _GROUPED.fullmatch(cell) else f"{cell!r:.60} has the other decimal mark."
            other = "," if mark == "." else "."
            remedies = [Remedy("Set {} if all the decimals are written so.", "decimal", other)]
        elif is_amount(cell):
            problem += " Save the numbers with no thousands separator or unit, and with any minus in front."
            remedies = [OTHER_COLUMNS]
        elif self.is_text(column):
            remedies = [
                OTHER_COLUMNS,
                _CLASSES,
                Remedy('To use it as a factor, give it the kind "factor" in {}.', "kinds"),
            ]
        return FileError(f"{self.row_word} {line}, column {self.names[column]!r}: {problem}", *remedies)

    def _converted(self, columns: list[int], mark: str) -> robfw.Floats:
        x, done = np.empty((len(self.lines), len(columns))), 0
        for block in self.read(columns, slice(None), mark) if columns else ():
            for place in [place for place, dtype in enumerate(block.dtypes) if dtype.kind not in "biuf"]:
                cells = block.iloc[:, place].to_numpy(object, na_value="")
                block.isetitem(place, np.array([_value(cell, mark) for cell in cells]))
            x[done : (done := done + len(block))] = block.to_numpy(np.float64, na_value=np.nan)
        return x

    def _decimal_mark(self, columns: Iterable[list[str]]) -> str | None:
        """The first mark in a number that is the usual one, or cannot be a thousands separator."""
        numbers = (cell for cells in columns for cell in cells if as_any_number(cell) is not None)
        marked = ((mark, cell) for cell in numbers for mark in ".," if mark in cell)
        sure = (mark for mark, cell in marked if mark == self.usual_mark or not _GROUPED.fullmatch(cell))
        return next(sure, None)


def _value(cell: object, mark: str) -> float:
    number = np.nan if is_missing(text := str(cell).strip()) else as_number(text, mark)
    return np.inf if number is None else number
