"""Which rows of a file are used, and their weights."""

import functools

import numpy as np
from numpy.typing import NDArray

import robfw
from robfw import Floats, Ints
from robfw_builtin.data.cells import is_error, is_missing, is_missing_level
from robfw_builtin.data.errors import FileError
from robfw_builtin.data.sheet import Sheet


def gaps_among(sheet: Sheet, column: int, cells: list[str]) -> NDArray[np.bool_]:
    distinct = dict.fromkeys(cells)
    if error := next((cell for cell in distinct if is_error(cell) and not is_missing(cell)), None):
        raise sheet.fault(cells.index(error), column, ".")
    gaps = set(filter(is_missing_level, distinct))
    return np.fromiter(map(gaps.__contains__, cells), bool, len(cells))


def row_weights(sheet: Sheet, column: int, decimal: str | None) -> Floats:
    values, mark = sheet.numbers([column], decimal)
    if (is_wrong := np.abs(weights := values[:, 0]) > robfw.MAX_MAGNITUDE).any():
        raise sheet.fault(int(is_wrong.argmax()), column, mark)
    if (is_wrong := weights <= 0).any():
        row = int(is_wrong.argmax())
        where = f"{sheet.row_word} {sheet.lines[row]}, column {sheet.names[column]!r}"
        raise FileError(f"{where}: the weight is {weights[row]:g}. Weights must be positive.")
    return weights


def kept_rows(sheet: Sheet, gaps: dict[int, NDArray[np.bool_]], drop: bool) -> Ints:
    has_gap = functools.reduce(np.logical_or, gaps.values(), np.zeros(len(sheet.lines), dtype=bool))
    rows = np.flatnonzero(~has_gap)
    if len(rows) < (1 if drop else len(has_gap)):
        row = int(has_gap.argmax())
        fault = sheet.fault(row, next(column for column, each in gaps.items() if each[row]), ".")
        raise fault if len(rows) else FileError(f"{fault.problem} No row is complete.")
    return rows
