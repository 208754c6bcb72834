"""Keeping the tables behind `summary` current. SQLite itself has no standard deviation or median."""

import functools
import json
import sqlite3
from collections.abc import Iterable
from typing import Any

import numpy as np
from sqlalchemy import Connection, exists, select, update

from robfw.plugin.arrays import Floats
from robfw.plugin.quantity import Quantity, declared_for
from robfw.store.bulk import batches, driver_of
from robfw.store.schema import FAILED, outcomes, tallies

# These go straight to the driver, since a design may have a million cells.
_RETALLY = f"""UPDATE robfw_tallies SET outdated = 0, (n, succeeded, failed, skipped) = (
    SELECT CASE WHEN min(n) = max(n) THEN min(n) END, count(*) FILTER (WHERE status = 'ok'),
        count(*) FILTER (WHERE status IN {FAILED}), count(*) FILTER (WHERE status = 'skipped')
    FROM robfw_outcomes WHERE cell_id = :cell AND replicate < :span
) WHERE cell_id = :cell AND span = :span"""
_VALUES = """SELECT quantity_id, value FROM robfw_values WHERE cell_id = :cell AND replicate < :span
ORDER BY replicate"""
_FORGET = "DELETE FROM robfw_statistics WHERE cell_id = :cell AND span = :span"
_KEEP = "INSERT INTO robfw_statistics VALUES (:cell, :span, :quantity, :defined, :mean, :sd, :mcse, :median)"
_DECLARED = """SELECT q.name, l.quantities FROM robfw_slots AS s JOIN robfw_levels AS l ON l.id = s.measure_id
JOIN robfw_quantities AS q ON q.id = :quantity WHERE s.cell_id = :cell AND l.quantities NOT NULL LIMIT 1"""
_VALUE_ROW = np.dtype([("quantity", np.int32), ("value", np.float64)])


def mark_outdated(connection: Connection, cell_ids: Iterable[int]) -> None:
    for batch in batches(cell_ids):
        connection.execute(update(tallies).where(tallies.c.cell_id.in_(batch)).values(outdated=True))


def refresh_summaries(connection: Connection) -> None:
    is_outdated = tallies.c.outdated.is_(True)
    is_new = (tallies.c.succeeded + tallies.c.failed + tallies.c.skipped == 0) & ~exists().where(
        outcomes.c.cell_id == tallies.c.cell_id
    )
    connection.execute(update(tallies).where(is_outdated, is_new).values(outdated=False))
    driver = driver_of(connection)
    for cell_id, span in connection.execute(
        select(tallies.c.cell_id, tallies.c.span).where(is_outdated)
    ).all():
        which = {"cell": cell_id, "span": span}
        driver.execute(_RETALLY, which)
        driver.execute(_FORGET, which)
        rows = np.fromiter(driver.execute(_VALUES, which), _VALUE_ROW)  # NULL becomes NaN
        order = np.argsort(rows["quantity"], kind="stable")
        quantities, starts = np.unique(rows["quantity"][order], return_index=True)
        for quantity, sample in zip(
            quantities.tolist(), np.split(rows["value"][order], starts)[1:], strict=True
        ):
            found = which | {"quantity": quantity} | summarise(defined := sample[~np.isnan(sample)])
            if found["mcse"] == 0 and found["mean"] in (0, 1) and _is_binary(driver, found):
                found["mcse"] = 1 / len(defined)  # as if one replicate had gone the other way
            driver.execute(_KEEP, found)


def _is_binary(driver: sqlite3.Connection, which: dict[str, Any]) -> bool:
    return any(_declared(*row).binary for row in driver.execute(_DECLARED, which).fetchall())


@functools.lru_cache(maxsize=1024)
def _declared(name: str, quantities: str) -> Quantity:
    return declared_for(name, {key: Quantity(**each) for key, each in json.loads(quantities).items()})


def quantile_of(ordered: Floats | list[float], share: float) -> float:
    """R's and NumPy's default. NumPy's own would be NaN beside an infinite value, as after a breakdown."""
    index, rest = divmod(round(share * (len(ordered) - 1), 11), 1)  # 0.55 * 100 must not reach past 55
    low, high = float(ordered[int(index)]), float(ordered[int(index) + (rest > 0)])
    return low if low == high else (1 - rest) * low + rest * high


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
