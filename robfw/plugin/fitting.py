"""What an estimator's own `fit` is handed, from whatever its caller passed."""

import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from robfw.plugin import lookup
from robfw.plugin.accepting import accepted_by, refusal
from robfw.plugin.arrays import Floats
from robfw.plugin.base import Plugin
from robfw.plugin.columns import Columns, unnamed
from robfw.plugin.errors import InputError
from robfw.plugin.fit import Fit
from robfw.plugin.sample import Sample
from robfw.plugin.tables import read_rows

# The rows that the innermost `fit` was handed, and their columns
_FITTED: ContextVar[tuple[Floats | None, Columns | None]] = ContextVar("fitted", default=(None, None))


_CALLING = """Fit a table, as in `fit(rows)`. A regression's response is its last column.

Parameters
----------
x
    Rows by columns: an array, a DataFrame or a `Sample`. For X and y, pass `np.column_stack([X, y])`.
rng
    A Generator or a seed, for a method that searches at random. By default the seed is 0.
weights, groups
    Each row's weight and the label of its group, for an estimator that `accepts` them.
columns
    The columns' names, or their kinds by name.

Returns
-------
A `Fit`. It prints its estimates, and has them by name in `parameters`.
"""


def how_to_call(checked_fit: Any) -> None:
    """Make `help` describe the call that users make, and not the method that the estimator's author wrote."""
    checked_fit.__doc__ = "\n\n".join(filter(None, [inspect.cleandoc(checked_fit.__doc__ or ""), _CALLING]))
    taken = inspect.signature(checked_fit, follow_wrapped=False).parameters.values()
    checked_fit.__signature__ = inspect.Signature([each.replace(annotation=each.empty) for each in taken])


def column_name(index: int) -> str:
    """What a message from inside `fit` should call this column: by its name, or else by its number."""
    columns = _FITTED.get()[1]
    return f"column {index} (from 0)" if columns is None else columns.describe(index)


class Handed:
    """An estimator's own copy of the rows, and the keywords that it accepts. Nothing else gets past."""

    def __init__(self, estimator: Plugin, x: Any, weights: Any, groups: Any, named: Any) -> None:
        accepted, sample = accepted_by(estimator), x if isinstance(x, Sample) else None
        if not (weights is None and groups is None and named is None):
            if sample is not None:
                raise InputError("a Sample has its own weights, groups and columns, so fit takes no others")
            gaps = "missing" in accepted
            sample = Sample(x=x, columns=named, row_weights=weights, groups=groups, missing=gaps)
        if sample is None:
            rows, columns = read_rows(x, None, missing="missing" in accepted)
        elif sample.features and (reason := refusal(estimator, sample.features)):
            raise InputError(reason)
        else:
            rows, columns = sample.x, sample._columns
        if columns is None:
            outer_rows, outer_columns = _FITTED.get()  # a wrapper that hands its rows on keeps their names
            columns = outer_columns if x is outer_rows else None
        elif columns.factor_of(-1) and lookup.problem_of(estimator).has_response:
            raise InputError(
                f"the response is the last column, but {columns.describe(-1)} is a dummy of the factor "
                f"{columns.factor_of(-1)!r}. Put the response last, as numbers or as true and false."
            )
        self.rows, self._columns = rows.copy(), columns
        self._keywords: dict[str, Any] = {}
        if "weights" in accepted:
            weights = None if sample is None else sample.row_weights
            self._keywords["weights"] = None if weights is None else weights.copy()
        if "groups" in accepted:
            groups = None if sample is None else sample.groups
            self._keywords["groups"] = None if groups is None else groups.copy()
        if "columns" in accepted:
            self._keywords["columns"] = columns or unnamed(rows.shape[1])

    def to(self, fit: Callable[..., Fit], estimator: Plugin, rng: np.random.Generator | int | None) -> Fit:
        token = _FITTED.set((self.rows, self._columns))
        try:
            result = fit(estimator, self.rows, rng, **self._keywords)
        finally:
            _FITTED.reset(token)
        if self._columns and self._columns.names and isinstance(result, Fit):
            vars(result)["_column_names"] = self._columns.names
        return result
