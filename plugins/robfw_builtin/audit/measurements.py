"""What an audit clusters, with the way back to the user's own rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

import robfw
from robfw_builtin.audit.dates import as_date
from robfw_builtin.data.ids import id_verdict

if TYPE_CHECKING:
    import pandas as pd

_SAMPLED = 200  # cells from which an id is told


@dataclass(frozen=True)
class Measurements:
    title: str
    names: list[str]
    x: robfw.Floats
    row_word: str  # how the user knows a row: by its "line" in a file, or as a "row" of a table's index
    row_names: "pd.Index"  # of all the user's rows
    rows: robfw.Ints  # those that are in x
    left_out: dict[str, str]  # columns, with the reason for each
    is_command: bool  # whether the user gives options, and not keywords

    def names_of(self, rows: Sequence[int] | robfw.Ints) -> list[str]:
        """For these rows of x."""
        return [str(name) for name in self.row_names[self.rows[rows]].tolist()]

    def dropped(self) -> list[str]:
        return [str(name) for name in self.row_names.delete(self.rows).tolist()]

    def without_constants(self) -> Self:
        """A constant column may have been asked for, or be what dropping rows has left."""
        varies = np.ptp(self.x, axis=0) > 0
        names = np.array(self.names)
        left_out = self.left_out | dict.fromkeys(names[~varies].tolist(), "constant")
        return replace(self, names=names[varies].tolist(), x=self.x[:, varies], left_out=left_out)

    def option(self, name: str, value: object = None) -> str:
        """As this user would write it. With no value, just its name."""
        if not self.is_command:
            return name if value is None else f"{name}={value!r}"
        flag = "-" * min(len(name), 2) + name.replace("_", "-")
        return flag if value is None else f"{flag} {value}"


def from_frame(frame: "pd.DataFrame", columns: Sequence[Any] | None, *, drop_missing: bool) -> Measurements:
    from pandas.api.types import is_any_real_numeric_dtype

    names = [str(name) for name in frame.columns]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise robfw.InputError(f"there is more than one column named {repeated[0]!r}")
    values = {
        name: frame.iloc[:, place].to_numpy(float, na_value=np.nan)
        for place, name in enumerate(names)
        if is_any_real_numeric_dtype(frame.dtypes.iloc[place])
    }
    if columns is None:
        reasons = {
            name: _why_not(name, place, values.get(name), len(names)) for place, name in enumerate(names)
        }
        left_out = {name: reason for name, reason in reasons.items() if reason}
        chosen = [name for name in names if name not in left_out]
    else:
        left_out, chosen = {}, [names[place] for place in places_of(columns, names)]
        if wrong := [name for name in chosen if name not in values]:
            raise robfw.InputError(f"the column {wrong[0]!r} is not numeric. Convert it with pd.to_numeric.")
    if not chosen:
        raise robfw.InputError(
            "no column holds numbers that vary and are not ids, so there is nothing to cluster"
        )

    x = np.column_stack([values[name] for name in chosen])
    faults = [(np.abs(x) > robfw.MAX_MAGNITUDE, f"is beyond {robfw.MAX_MAGNITUDE:g}")]
    faults += (
        [] if drop_missing else [(np.isnan(x), "is missing. Pass drop_missing=True to leave out such rows")]
    )
    for is_faulty, fault in faults:
        for row, column in np.argwhere(is_faulty)[:1].tolist():
            raise robfw.InputError(f"row {frame.index[row]}, column {chosen[column]!r}: the value {fault}.")
    rows = np.flatnonzero(~np.isnan(x).any(axis=1))
    return Measurements("the table", chosen, x[rows], "row", frame.index, rows, left_out, False)


def places_of(wanted: Sequence[Any], names: list[str]) -> list[int]:
    """Where these columns are among the named ones. A lone name stands for a list of one."""
    asked = [wanted] if isinstance(wanted, str) else [str(name) for name in wanted]
    if unknown := [name for name in asked if name not in names]:
        raise robfw.InputError(f"there is no column named {unknown[0]!r} among {names!r:.400}")
    return [names.index(name) for name in dict.fromkeys(asked)]


def _why_not(name: str, place: int, values: robfw.Floats | None, columns: int) -> str | None:
    if values is None:
        return "not numeric"
    if not len(present := values[~np.isnan(values)]):
        return "empty"
    if columns == 1:
        return None
    if present.min() == present.max():
        return "constant"
    if date := as_date(name, present):
        return date
    verdict = id_verdict(name, place, [repr(each) for each in present[:_SAMPLED].tolist()], values)
    return verdict and str(verdict)
