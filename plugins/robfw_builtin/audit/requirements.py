"""What the data and the settings must meet. All of it is known before anything is fitted."""

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.audit import skew
from robfw_builtin.audit.measurements import Measurements, places_of
from robfw_builtin.audit.phrases import count
from robfw_builtin.audit.settings import Settings
from robfw_builtin.data.scaling import column_units

_ROWS_PER_CLUSTER, _ROWS_TO_CHOOSE = 3, 10
_MOST_COLUMNS = 200  # the time grows as their cube
_MOST_ROWS, _MOST_CELLS = 1_000_000, 10_000_000  # past which the verdict takes many minutes


def require_auditable(data: Measurements, settings: Settings) -> None:
    _require_within_limits(data)
    _require_enough_rows(data, settings.k)
    varying = data.without_constants()
    given_powers(varying, settings)
    if settings.scale != "within":  # no power gives a spread to a column that has none
        given_units(varying, varying.x, settings.scale)


def given_powers(data: Measurements, settings: Settings) -> Floats | None:
    """None if the audit is to choose them."""
    if settings.log is None:
        return None
    powers, remedy = np.full(len(data.names), skew.PLAIN), f"Take that column out of {data.option('log')}."
    names = [*data.names, *data.left_out]
    for column in places_of(settings.log, names):
        if reason := data.left_out.get(name := names[column]):
            raise robfw.InputError(f"the column {name!r} is not clustered ({reason}). {remedy}")
        if (value := data.x[row := int(data.x[:, column].argmin()), column]) <= 0:
            place = f"{data.row_word} {data.names_of([row])[0]}, column {name!r}"
            raise robfw.InputError(f"{place}: {value:g} has no log. {remedy}")
        powers[column] = skew.LOG
    return powers


def given_units(data: Measurements, x: Floats, scale: str) -> Floats:
    units = column_units(x, scale)
    if not units.all():
        raise robfw.InputError(
            f"the {scale} of the column {data.names[int(units.argmin())]!r} is 0, so it cannot be scaled. "
            f"Leave out {data.option('scale')}."
        )
    return units


def _require_within_limits(data: Measurements) -> None:
    n, p = data.x.shape
    if p > _MOST_COLUMNS:
        raise robfw.InputError(
            f"{data.title} has {p:,} columns to cluster, and an audit takes at most {_MOST_COLUMNS}. "
            f"Choose some with {data.option('columns')}, or audit their first principal components."
        )
    if n > (most := min(_MOST_ROWS, _MOST_CELLS // p)):
        raise robfw.InputError(
            f"{data.title} has {n:,} rows, and with {count(p, 'column')} an audit takes at most {most:,}. "
            "Audit a random sample of them."
        )


def _require_enough_rows(data: Measurements, k: int | None) -> None:
    if (n := len(data.x)) < (_ROWS_PER_CLUSTER * k if k else _ROWS_TO_CHOOSE):
        task = f"audit {count(k, 'cluster')}" if k else "choose the number of clusters"
        raise robfw.InputError(f"{data.title} has {count(n, 'row')}, which is too few to {task}")
    if (distinct := len(np.unique(data.x, axis=0))) < max(k or 0, 2):
        raise robfw.InputError(f"{data.title} has {count(distinct, 'distinct row')}, which is too few")
