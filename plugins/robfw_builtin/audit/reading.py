"""From a user's file to the data source of an audit."""

import re
from typing import Any

import robfw
from robfw_builtin.data.cells import as_number, whole_numbers
from robfw_builtin.data.csv_source import ID_NAME, Csv
from robfw_builtin.data.sheet import MISSING, Sheet, read_sheet

# The data source's messages name its settings, and here those are options.
_OPTIONS = {
    r'[Ss]et missing = "drop"': "Add --drop-missing",
    r"header = false": "--no-header",
    r"header = true": "--header",
    r'(decimal|separator|scale) = ("[^"]*")': r"--\1 \2",
    r"(in|out of) columns\b": r"\1 --columns",
    r", or name it in labels": "",
}


def data_source(path: str, settings: dict[str, Any]) -> tuple[Csv, dict[str, str]]:
    """The source, and the columns that were left out with the reason for each."""
    file, left_out = robfw.File.read(path), dict[str, str]()
    text = file.text()
    try:
        if "columns" not in settings:
            try:
                sheet = read_sheet(text, settings.get("separator"), settings.get("header"))
                columns, left_out = _choose_columns(sheet)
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


def _choose_columns(sheet: Sheet) -> tuple[list[str], dict[str, str]]:
    chosen, left_out = [], {}
    for index, (name, cells) in enumerate(zip(sheet.names, sheet.columns, strict=True)):
        if reason := _why_not(name, cells, index, alone=len(sheet.names) == 1):
            left_out[name] = reason
        elif not name:
            raise ValueError(
                f"column {index + 1} has numbers and no name. Name it, or list the others in columns."
            )
        else:
            chosen.append(name)
    if not chosen:
        raise ValueError("no column holds numbers that vary, so there is nothing to cluster")
    return chosen, left_out


def _why_not(name: str, cells: list[str], index: int, *, alone: bool) -> str | None:
    """A column that is only partly text stays in, so that the cell at fault is reported."""
    filled = [cell for cell in cells if cell.lower() not in MISSING]
    is_distinct = len(set(cells)) == len(cells)
    if not filled:
        return "empty"
    if not name and index == 0 and is_distinct:
        return "row names"
    if not any(as_number(cell, ".") is not None or as_number(cell, ",") is not None for cell in filled):
        if all(
            re.fullmatch(r"[-+\u2212$€£]?\s?\d[\d\s.,']*\s?[%$€£]?", cell)
            and not re.fullmatch(r"\d+\.\d+\.\d{4}", cell)
            for cell in filled
        ):
            return None  # amounts such as 12% or 1,234.5 are meant as numbers
        return "text"
    if alone:
        return None
    if len(set(filled)) == 1:
        return "constant"
    whole = whole_numbers(filled)
    if ID_NAME.fullmatch(name) and (
        whole or any(as_number(cell.replace(",", "."), ".") is None for cell in filled)
    ):
        return "an id"
    if (
        whole
        and len(whole) == len(cells) >= 10
        and sorted(whole) == list(range(min(whole), min(whole) + len(whole)))
    ):
        if min(whole) > 1:
            raise ValueError(
                f"the column {name!r} counts up, so it may be an id. List the ones to cluster in columns."
            )
        return "an id"
    return None
