"""The user's rows with the audit's labels after them."""

import math
from collections import UserString
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

import robfw
from robfw_builtin.data.cells import MINUS, as_number, is_missing
from robfw_builtin.data.sheet import Sheet


def labelled_file(sheet: Sheet, decimal: str, rows: robfw.Ints, added: dict[str, np.ndarray]) -> str:
    """Every row of the file as it was, with its line and labels after it. A dropped row has no labels."""
    columns = [*(_cells(cells, decimal) for cells in sheet.columns()), sheet.lines.tolist()]
    for values in added.values():
        cells = np.full(len(sheet.lines), None)
        cells[rows] = [None if math.isnan(each) else each for each in values.tolist()]
        columns.append(cells.tolist())
    return robfw.as_csv(
        [*sheet.names, *unused_names(["line", *added], sheet.names)], list(zip(*columns, strict=True))
    )


def labelled_frame(frame: pd.DataFrame, labels: pd.DataFrame) -> str:
    """The table's index, its columns and the labels."""
    own = [str(name) for name in frame.columns]
    index, *added = unused_names([str(frame.index.name or "row"), *labels.columns], own)
    parts = (frame.index.to_series().to_frame(), frame, labels)
    whole = pd.concat(
        [each.reset_index(drop=True).astype(object) for each in parts], axis=1, ignore_index=True
    )
    return robfw.as_csv([index, *own, *added], whole.where(whole.notna(), None).to_numpy().tolist())


def unused_names(wanted: Iterable[str], taken: Iterable[str]) -> list[str]:
    """With underscores after any name that the user's own columns have."""
    names, used = [], set(taken)
    for name in wanted:
        while name in used:
            name += "_"
        used.add(name)
        names.append(name)
    return names


def _cells(cells: Sequence[str], decimal: str) -> Sequence[Any]:
    """Every character stays, since a number may be a code, but a column of numbers gets a decimal point."""
    if not all(as_number(cell, decimal) is not None or is_missing(cell) for cell in cells):
        return cells
    pointed = [cell.replace(decimal, ".").replace(MINUS, "-") for cell in cells]
    # A minus is no formula.
    return [UserString(cell) if cell[:1] == "-" and cell[1:] else cell for cell in pointed]
