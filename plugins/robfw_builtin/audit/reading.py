"""From a user's file to the measurements of an audit."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

import robfw
from robfw_builtin.audit.dates import is_date
from robfw_builtin.audit.measurements import Measurements
from robfw_builtin.data.cells import as_any_number, is_amount, is_missing
from robfw_builtin.data.csv_source import Csv, Table
from robfw_builtin.data.ids import find_ids
from robfw_builtin.data.sheet import Converted, Sheet, read_sheet

# The data source's messages name its settings, and here those are options.
_OPTIONS = {
    r'[Ss]et missing = "drop"': "Add --drop-missing",
    r"header = false": "--no-header",
    r"header = true": "--header",
    r'(decimal|separator|sheet) = ("[^"]*")': r"--\1 \2",
    r"sheet is set": "--sheet is given",
    r"(in|out of) columns\b": r"\1 --columns",
    r", or name it in labels": "",
}


def data_source(path: str, settings: dict[str, Any]) -> tuple[Csv, dict[str, str]]:
    """The source, and the columns that were left out with the reason for each."""
    file, left_out = robfw.File.read(path), dict[str, str]()
    try:
        if "columns" not in settings:
            try:
                layout = {key: settings.get(key) for key in ("sheet", "separator", "header")}
                columns, left_out = _choose_columns(*read_sheet(file.content, decimal=None, **layout))
            except ValueError as error:
                raise robfw.InputError(f"{path}: {error}") from None
            settings = settings | {"columns": columns}
        source = robfw.data_source("csv", path=file, **settings)
    except robfw.InputError as error:
        message = str(error).removeprefix("csv: ")
        for pattern, option in _OPTIONS.items():
            message = re.sub(pattern, option, message)
        raise robfw.InputError(message) from None
    assert isinstance(source, Csv)
    return source, left_out


def measurements(source: Csv, table: Table, left_out: dict[str, str]) -> Measurements:
    sheet = table.sheet
    title = Path(source.path.path).name + (f", sheet {source.sheet}" if source.sheet else "")
    names = [sheet.names[column] for column in table.columns]
    return Measurements(title, names, table.x, "line", pd.Index(sheet.lines), table.rows, left_out, True)


def _choose_columns(sheet: Sheet, converted: Converted) -> tuple[list[str], dict[str, str]]:
    ids = find_ids(sheet, converted, list(range(len(sheet.names))))
    chosen, left_out = [], {}
    for index, (name, cells) in enumerate(zip(sheet.names, sheet.columns(), strict=True)):
        if reason := ids.get(index) or _why_not(name, cells, alone=len(sheet.names) == 1):
            left_out[name] = str(reason)
        elif not name:
            raise ValueError(
                f"column {index + 1} has numbers and no name. Name it, or list the others in columns."
            )
        else:
            chosen.append(name)
    if not chosen:
        raise ValueError("no column holds numbers that vary and are not ids, so there is nothing to cluster")
    return chosen, left_out


def _why_not(name: str, cells: tuple[str, ...], *, alone: bool) -> str | None:
    """A column that is only partly text stays in, so that the cell at fault is reported."""
    filled = [cell for cell in cells if not is_missing(cell)]
    if not filled:
        return "empty"
    if all(as_any_number(cell) is None for cell in filled):
        return None if all(map(is_amount, filled)) else "text"
    if is_date(name, map(as_any_number, filled)) and not alone:
        return "a date"
    return "constant" if len(set(filled)) == 1 and not alone else None
