"""A factor's values: a categorical Series, or floats with one or two axes.

Either may be in formulaic's wrapper, which holds its contrasts or its columns' names.
"""

from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues

import robfw
from robfw_builtin.data.cells import as_any_number

_MOST_NUMERALS = 10  # levels of a text column that are numbers. With more, it is a measurement with a slip.


def normalised(expr: str, values: Any, rows: int) -> Any:
    """From whatever the expression gave."""
    if type(values) is pd.Series and values.dtype == float and len(values) == rows:  # by far the commonest
        return values.to_numpy()
    inner, metadata = getattr(values, "__wrapped__", values), getattr(values, "__formulaic_metadata__", None)
    if metadata and isinstance(inner, dict):  # a spline's basis
        return FactorValues(np.column_stack([*inner.values()]), metadata.replace(column_names=tuple(inner)))
    if np.shape(inner)[:1] != (rows,):
        raise robfw.InputError(f"the term {expr} does not have a value for each row")
    inner = inner if isinstance(inner, pd.Series | pd.Categorical) else np.asarray(inner)
    if (metadata and metadata.encoder) or inner.dtype.name == "category":
        return like(values, pd.Series(inner, dtype="category"))
    if inner.dtype.kind in "biuf":
        return like(values, np.asarray(inner, dtype=float))
    if inner.dtype.kind not in "OUST":
        raise robfw.InputError(
            f"{expr} has the type {inner.dtype}. Turn it into numbers, or write C({expr})."
        )
    levels = (column := pd.Series(inner, dtype="category")).cat.categories
    words = [level for level in levels if as_any_number(str(level)) is None]
    if len(levels) - len(words) > max(_MOST_NUMERALS, len(words)):
        raise robfw.InputError(
            f"{expr} holds numbers as text{f', and {words[0]!r}' if words else ''}. Convert it with "
            f"pandas.to_numeric, or write C({expr}) if it is a factor."
        )
    return column


def is_factor(values: Any) -> bool:
    return isinstance(values, pd.Series)


def like(values: Any, inner: Any) -> Any:
    """Other values in the same wrapper, if any."""
    metadata = getattr(values, "__formulaic_metadata__", None)
    return inner if metadata is None else FactorValues(inner, metadata)


def taken(values: Any, rows: robfw.Ints | slice) -> Any:
    return like(values, pd.Series(values.array[rows]) if is_factor(values) else np.asarray(values)[rows])
