"""The columns of a file that a formula uses, each as numbers or as a factor."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

import robfw
from robfw_builtin.data.cells import factor_codes
from robfw_builtin.data.formulas.parsing import Formula, is_categorised
from robfw_builtin.data.rows import gaps_among
from robfw_builtin.data.sheet import Sheet

_EXACT = 2.0**53  # below it, a float64 holds every whole number


def read_variables(
    sheet: Sheet,
    formula: Formula,
    decimal: str | None,
    kinds: Mapping[str, str],
    weights: str | None,
    groups: Sequence[str | None],
) -> tuple[pd.DataFrame, str]:
    """With the `weights` and `groups`, and the rows' lines as their index; and their decimal mark."""
    uses = [(name, expr) for expr, names in formula.variables.items() for name in names]
    measured = {name for name, expr in uses if not is_categorised(expr)} | {weights}
    names = list(dict.fromkeys(filter(None, [*(name for name, _ in uses), weights, *groups])))
    header = pd.DataFrame([range(len(sheet.names))], columns=sheet.names)
    places = {name: int(formula.column(header, name).iloc[0]) for name in names}
    if unused := [name for name in kinds if name not in names]:
        raise robfw.InputError(f"kinds names {unused[0]!r}, which the formula does not use")

    def is_text(name: str) -> bool:
        if name in kinds:
            return kinds[name] == "factor"
        is_coded = name == formula.response and places[name] in sheet.labelled
        return name != weights and not is_coded and sheet.is_text(places[name])

    numeric = [name for name in names if not is_text(name)]
    x, mark = sheet.numbers([places[name] for name in numeric], decimal)
    kept = [d for d, name in enumerate(numeric) if name in measured or not np.isinf(x[:, d]).any()]
    if kept:
        sheet.check(x[:, kept], [places[numeric[d]] for d in kept], mark)
    columns: dict[str, pd.Series[Any]] = {numeric[d]: pd.Series(x[:, d]) for d in kept}
    for name, column in columns.items():
        if column.abs().max() < _EXACT and not (column % 1).any():  # so that a level is 1990, not 1990.0
            columns[name] = column.astype("Int64")
    texts = [name for name in names if name not in columns]
    for name, cells in zip(texts, sheet.text([places[name] for name in texts]), strict=True):
        gaps_among(sheet, places[name], cells)  # which refuses a spreadsheet's error
        codes, levels = factor_codes(cells)
        columns[name] = pd.Series(pd.Categorical.from_codes(codes, pd.Index(levels)))
        if [each.casefold() for each in levels] == ["false", "true"] and name not in kinds:
            columns[name] = pd.Series(codes == 1, dtype="boolean").mask(codes < 0)
    return pd.DataFrame(columns, range(len(sheet.lines))).set_axis(
        pd.Index(sheet.lines, name=sheet.row_word)
    ), mark
