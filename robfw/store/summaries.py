"""Keeping the tables behind `summary` current. SQLite itself has no standard deviation or median."""

from collections.abc import Iterable

import numpy as np
from sqlalchemy import Connection, Integer, bindparam, delete, func, insert, select, update

from robfw.plugin.arrays import Floats
from robfw.store.register import batches
from robfw.store.schema import FAILED, outcomes, statistics, tallies, values

_CELL, _SPAN = bindparam("cell", type_=Integer), bindparam("limit", type_=Integer)
_COUNTS = select(
    func.min(outcomes.c.n),
    func.max(outcomes.c.n),
    func.count().filter(outcomes.c.status == "ok"),
    func.count().filter(outcomes.c.status.in_(FAILED)),
    func.count().filter(outcomes.c.status == "skipped"),
).where(outcomes.c.cell_id == _CELL, outcomes.c.replicate < _SPAN)
_VALUES = (
    select(values.c.quantity_id, values.c.value)
    .where(values.c.cell_id == _CELL, values.c.replicate < _SPAN)
    .order_by(values.c.replicate)
)
_FORGET = delete(statistics).where(statistics.c.cell_id == _CELL, statistics.c.span == _SPAN)
_RETALLY = update(tallies).where(tallies.c.cell_id == _CELL, tallies.c.span == _SPAN)


def mark_outdated(connection: Connection, cell_ids: Iterable[int]) -> None:
    for batch in batches(cell_ids):
        connection.execute(update(tallies).where(tallies.c.cell_id.in_(batch)).values(outdated=True))


def refresh_summaries(connection: Connection) -> None:
    outdated = select(tallies.c.cell_id, tallies.c.span).where(tallies.c.outdated.is_(True))
    for cell_id, span in connection.execute(outdated).all():
        which = {"cell": cell_id, "limit": span}
        least_n, most_n, succeeded, failed, skipped = connection.execute(_COUNTS, which).one()
        counts = {"succeeded": succeeded, "failed": failed, "skipped": skipped}
        n = least_n if least_n == most_n else None
        connection.execute(_RETALLY, which | counts | {"n": n, "outdated": False})

        by_quantity: dict[int, list[float]] = {}
        for quantity_id, value in connection.execute(_VALUES, which):
            defined = by_quantity.setdefault(quantity_id, [])
            if value is not None:
                defined.append(value)
        connection.execute(_FORGET, which)
        rows = [
            {"cell_id": cell_id, "span": span, "quantity_id": quantity_id} | summarise(np.array(defined))
            for quantity_id, defined in by_quantity.items()
        ]
        if rows:
            connection.execute(insert(statistics), rows)


def summarise(sample: Floats) -> dict[str, float | None]:
    """Statistics that are exact for equal values, and do not overflow on those near 1e300."""
    count = len(sample)
    if count == 0:
        return {"defined": 0, "mean": None, "sd": None, "mcse": None, "median": None}
    ordered = np.sort(sample)
    low, high = float(ordered[(count - 1) // 2]), float(ordered[count // 2])
    median = low if low == high else low / 2 + high / 2
    if np.isinf(sample).any():
        mean = sum(set(sample[np.isinf(sample)].tolist()))  # NaN, and so NULL, if both signs occur
        return {"defined": count, "mean": mean, "sd": None, "mcse": None, "median": median}

    unit = 2.0 ** (int(np.frexp(np.abs(sample).max())[1]) - 1)
    deviations = sample / unit - median / unit
    sd = float(deviations.std(ddof=1)) * unit if count > 1 else None
    return {
        "defined": count,
        "mean": (median / unit + float(deviations.mean())) * unit,
        "sd": sd,
        "mcse": None if sd is None else sd / count**0.5,
        "median": median,
    }
