"""From a table of named columns, such as a DataFrame, to rows of numbers and their `Columns`."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from robfw.plugin.arrays import Floats, as_floats, as_rows
from robfw.plugin.columns import Columns, ColumnsLike, as_columns, require_possible
from robfw.plugin.errors import InputError, suggest

_MOST_LEVELS = 1000  # a column with more is most likely an id, and its dummies would fill the memory
# How pandas, patsy, Stata and R name a dummy: race_black, race[T.black], race=2, race2
_DUMMY_NAME = re.compile(r"(.+)\[.+\]|(.+)[_=:.][^_=:.]+|(\D{3,})\d+")


def read_rows(x: Any, columns: ColumnsLike | None, *, missing: bool) -> tuple[Floats, Columns | None]:
    """The rows, which may be the very array, and their columns if anything says what they are."""
    if isinstance(x, np.ndarray) or not hasattr(x, "columns"):
        rows = as_rows(x, copy=False, missing=missing)
        return rows, None if columns is None else as_columns(columns, rows)
    # Only pandas' types are known here. Another library's table gives just its names.
    values, names, kinds = _of_data_frame(x) if hasattr(x, "iloc") else (x, list(map(str, x.columns)), {})
    rows = as_rows(values, copy=False, missing=missing, names=names)
    if columns is not None and not isinstance(columns, Mapping):
        return rows, as_columns(columns, rows)
    return rows, columns_of(rows, names, kinds | dict(columns or {}))


def columns_of(rows: Floats, names: Sequence[str], declared: Mapping[str, str]) -> Columns:
    """With the kinds that are declared by name. Any other column is real, unless it has just 0 and 1.

    Such a column is binary. Neighbours that are named like dummies, and are never both 1, are one factor.
    Whole numbers alone make no count, since ratings, years and rounded measurements are whole too.
    """
    if unknown := [name for name in declared if name not in names]:
        raise InputError(
            f"a kind is given for {unknown[0]!r}, which is no column. {suggest(unknown[0], names)}"
        )
    is_binary = (rows[0] == 0) | (rows[0] == 1) | np.isnan(rows[0])  # the first row rules most columns out
    ones, zeros, gaps = (cells := rows[:, is_binary]) == 1, cells == 0, np.isnan(cells)
    is_binary[is_binary.copy()] = (ones | zeros | gaps).all(axis=0) & ones.any(axis=0) & zeros.any(axis=0)
    kinds = [declared.get(name, "binary" if is_binary[d] else "real") for d, name in enumerate(names)]

    def stem(index: int) -> str | None:
        match = is_binary[index] and names[index] not in declared and _DUMMY_NAME.fullmatch(names[index])
        return next(filter(None, match.groups())) if match else None

    for factor, run in itertools.groupby(range(len(names)), stem):
        if factor and len(indices := list(run)) > 1:
            totals = rows[:, indices].sum(axis=1)
            if not (totals > 1).any() and not any(kind.endswith(f" of {factor}") for kind in kinds):
                for index in indices:
                    kinds[index] = f"{'dummy' if (totals == 0).any() else 'level'} of {factor}"
    columns = Columns(tuple(names), tuple(kinds), guessed=set(declared.values()) <= {"real"})
    require_possible(columns, rows)
    return columns


def dummies(name: str, codes: Floats, levels: Sequence[object]) -> tuple[Floats, dict[str, str]]:
    """A factor's columns, one for each level but the first, and their kinds by name. A gap's code is NaN."""
    if not 2 <= len(levels) <= _MOST_LEVELS:
        raise InputError(
            f"the factor {name!r} has {len(levels):,} level{'s' * (len(levels) != 1)}, and may have "
            f"from 2 to {_MOST_LEVELS:,}. Leave it out."
        )
    values = np.where(np.isnan(codes)[:, None], np.nan, codes[:, None] == np.arange(1, len(levels)))
    return values, {f"{name}[{level}]": f"dummy of {name}" for level in levels[1:]}


def _of_data_frame(frame: Any) -> tuple[Any, list[str], dict[str, str]]:
    """Its values, their columns' names, and the kinds of those that stand for categorical ones."""
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in frame.dtypes):
        return frame.to_numpy(), list(map(str, frame.columns.tolist())), {}
    blocks, names, kinds = [], list[str](), dict[str, str]()
    for label, column in frame.items():
        if column.dtype.name == "category":
            codes = np.where(column.isna(), np.nan, column.cat.codes)
            values, own = dummies(str(label), codes, list(column.cat.categories))
            names, kinds = [*names, *own], kinds | own
        else:
            try:
                values = as_floats(column.astype(object).where(column.notna(), np.nan), "it")
            except InputError:
                raise InputError(
                    f"column {str(label)!r} does not hold real numbers. Leave it out, or if it is a factor, "
                    'convert it with astype("category").'
                ) from None
            names.append(str(label))
        blocks.append(values)
    return np.column_stack(blocks), names, kinds
