"""From a user's file to the measurements of an audit."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from pydantic import ValidationError

import robfw
from robfw_builtin.audit.dates import as_date
from robfw_builtin.audit.measurements import Measurements
from robfw_builtin.data.cells import as_any_number, is_amount, is_error, is_missing
from robfw_builtin.data.csv_source import Csv, Table
from robfw_builtin.data.errors import FileError, Remedy
from robfw_builtin.data.formats import read_sheet
from robfw_builtin.data.ids import find_ids
from robfw_builtin.data.sheet import OTHER_COLUMNS, Sheet

if TYPE_CHECKING:
    from robfw_builtin.formula.model import Model


def data_source(path: str, settings: dict[str, Any]) -> tuple[Csv, dict[str, str]]:
    """The source, and the columns that were left out with the reason for each."""
    file, left_out = robfw.File.read(path), dict[str, str]()
    try:
        if "columns" not in settings:
            columns, left_out = _choose_columns(read_sheet(file.content, settings))
            settings = settings | {"columns": columns}
        return Csv(path=file, **settings), left_out
    except FileError as error:
        raise robfw.InputError(error.about(file).worded(_option)) from None
    except ValidationError as error:
        first = error.errors()[0]
        if isinstance(cause := first.get("ctx", {}).get("error"), FileError):
            raise robfw.InputError(cause.worded(_option)) from None
        raise robfw.InputError(f"--{first['loc'][0]}: {cause or first['msg']}") from None


def read_model(
    path: str, layout: dict[str, Any], formula: str, cluster: str | None, weights: str | None, by: str | None
) -> "tuple[Model, Sheet, str]":
    """With the file's sheet and its decimal mark. The model's index has the rows' lines."""
    from robfw_builtin.data.formulas import Formula, read_variables
    from robfw_builtin.formula.model import Model

    file = robfw.File.read(path)
    try:
        sheet = read_sheet(file.content, layout)
        parsed = Formula(formula, sheet.names, (weights, cluster))
        table, mark = read_variables(sheet, parsed, layout.get("decimal"), {}, weights, [cluster, by])
    except FileError as error:
        raise robfw.InputError(error.about(file).worded(lambda each: _option(each, True))) from None
    for column, (name, cells) in enumerate(zip(sheet.names, sheet.samples, strict=True)):
        if name not in table and sheet.is_text(column) and len(set(cells)) == len(cells):
            table[name] = sheet.text([column])[0]  # for the report to name the rows by
            break
    return Model(parsed, table, cluster, weights), sheet, mark


def title_of(path: str, sheet: str | None) -> str:
    return Path(path).name + (f", sheet {sheet}" if sheet else "")


def _option(remedy: Remedy, has_formula: bool = False) -> str | None:
    if remedy.setting in ("labels", "kinds"):  # an audit finds its own classes, and uses no factors
        return None
    if remedy.setting == "columns" and has_formula:
        return None
    if remedy.setting == "missing":
        return "--drop-missing"
    if isinstance(remedy.value, str):
        return f'--{remedy.setting} "{remedy.value}"'
    return f"--{'no-' * (remedy.value is False)}{remedy.setting}"


def measurements(source: Csv, table: Table, left_out: dict[str, str]) -> Measurements:
    sheet, title = table.sheet, title_of(source.path.path, source.sheet)
    names, lines = [sheet.names[column] for column in table.columns], pd.Index(sheet.lines)
    return Measurements(title, names, table.x, sheet.row_word, lines, table.rows, left_out, True)


def _choose_columns(sheet: Sheet) -> tuple[list[str], dict[str, str]]:
    every = list(range(len(sheet.names)))
    numeric = [each for each in every if not sheet.is_text(each)]
    ids = find_ids(sheet, every, dict(zip(numeric, sheet.numbers(numeric, None)[0].T, strict=True)))
    chosen, left_out = [], {}
    for index, (name, cells) in enumerate(zip(sheet.names, sheet.columns(), strict=True)):
        if index in sheet.labelled:
            left_out[name] = "text"
        elif reason := ids.get(index) or _why_not(name, cells, alone=len(every) == 1):
            left_out[name] = str(reason)
        elif not name:
            raise FileError(f"column {index + 1} has numbers and no name. Name it.", OTHER_COLUMNS)
        else:
            chosen.append(name)
    if not chosen:
        raise FileError("no column holds numbers that vary and are not ids, so there is nothing to cluster")
    return chosen, left_out


def _why_not(name: str, cells: list[str], *, alone: bool) -> str | None:
    """A column that is only partly text stays in, so that the cell at fault is reported."""
    filled = [cell for cell in cells if not is_missing(cell)]
    if not filled:
        return "empty"
    if all(as_any_number(cell) is None for cell in filled):
        return None if all(is_amount(cell) or is_error(cell) for cell in filled) else "text"
    constant = "constant" if len(set(filled)) == 1 else None
    return None if alone else as_date(name, map(as_any_number, filled)) or constant
