"""Deleting an experiment, or the results that no experiment shows and the files that no replay needs."""

import json
from collections.abc import Callable
from pathlib import Path

from sqlalchemy import Connection, delete, exists, func, select, update

from robfw.plugin.errors import InputError, suggest
from robfw.store import schema
from robfw.store.bulk import driver_of, insert_tuples
from robfw.store.connect import require_store, writing
from robfw.store.lock import locked
from robfw.store.migrate import upgrade
from robfw.store.provenance import drop_unneeded_runs
from robfw.store.register import drop_unshown_summaries, forget_design

Cuts = list[tuple[int, int]]
"""Cells, each with the replicate from which on no view shows it. A cell that none shows at all has -1."""

Confirm = Callable[[int], bool]
"""Told how many results would be deleted, and asked whether to go on."""

# An aggregate's cell comes before the one that it combines, to which it refers.
_CUTS = """SELECT c.id, coalesce((
    SELECT max(span) FROM robfw_slots
    WHERE (cell_id = c.id OR collected_id = c.id) AND +experiment_id IS NOT :leaving
), -1)
FROM robfw_cells AS c
WHERE :owner IS NULL OR (SELECT min(experiment_id = :owner) FROM robfw_uses WHERE cell_id = c.id)
ORDER BY c.id DESC"""


def unshown(connection: Connection, *, owner: int | None, leaving: int | None = None) -> Cuts:
    """With `owner`, only cells that no other experiment has used. `leaving` is taken to show nothing."""
    found = connection.exec_driver_sql(_CUTS, {"owner": owner, "leaving": leaving})
    return [(cell_id, start) for cell_id, start in found]


def count_results(connection: Connection, cuts: Cuts) -> int:
    count = "SELECT count(*) FROM robfw_outcomes WHERE cell_id = ? AND replicate >= ?"
    driver = driver_of(connection)
    return sum(driver.execute(count, cut).fetchone()[0] for cut in cuts)


def drop_orphaned_notes(connection: Connection) -> None:
    """Delete the warnings and the notes for replays that have no outcome any more."""
    cells, outcomes, warnings, lethal = schema.cells, schema.outcomes, schema.trial_warnings, schema.lethal
    warned = exists().where(
        outcomes.c.cell_id == warnings.c.cell_id, outcomes.c.replicate == warnings.c.replicate
    )
    connection.execute(delete(warnings).where(~warned))
    affected = exists().where(
        cells.c.combination_hash == lethal.c.combination_hash,
        outcomes.c.cell_id == cells.c.id,
        outcomes.c.run_id == lethal.c.run_id,
    )
    connection.execute(delete(lethal).where(~affected))


def delete_results(store: Path, name: str | None, confirm: Confirm, *, removing: bool) -> int:
    """Delete the stale results, or those that are this experiment's alone. Returns how many went.

    With `removing`, the experiment goes too, with all the results that no other has ever shown.
    """
    require_store(store)
    with locked(store), writing(store) as connection:
        with connection.begin():
            owner = None if name is None else _experiment_id(connection, name)
            cuts = unshown(connection, owner=owner, leaving=owner if removing else None)
            count = count_results(connection, cuts)
        if not confirm(count):
            return 0
        with connection.begin():
            upgrade(connection)
            if removing and owner is not None:
                _delete_design(connection, owner)
            _delete_cuts(connection, cuts)
            _drop_earlier_files(connection, name)
            drop_unneeded_runs(connection)
            _wipe_deleted_files(connection)
    return count


def _experiment_id(connection: Connection, name: str) -> int:
    table = schema.experiments
    ids: dict[str, int] = dict(connection.execute(select(table.c.name, table.c.id)).all())
    if name not in ids:
        raise InputError(f"the store has no experiment named {name!r}. {suggest(name, ids)}")
    return ids[name]


def _delete_design(connection: Connection, experiment_id: int) -> None:
    forget_design(connection, experiment_id)
    connection.execute(delete(schema.uses).where(schema.uses.c.experiment_id == experiment_id))
    connection.execute(delete(schema.experiments).where(schema.experiments.c.id == experiment_id))
    drop_unshown_summaries(connection)


def _drop_earlier_files(connection: Connection, experiment: str | None) -> None:
    """A replay needs only those of an experiment's last run. Others may hold a column since left out."""
    runs = schema.runs
    shown = runs.c.experiment.in_(select(schema.experiments.c.name))
    last = select(func.max(runs.c.id)).where(shown).group_by(runs.c.experiment).correlate(None)
    earlier = [runs.c.id.not_in(last), *([] if experiment is None else [runs.c.experiment == experiment])]
    connection.execute(
        delete(schema.excerpts).where(schema.excerpts.c.run_id.in_(select(runs.c.id).where(*earlier)))
    )
    no_sources = json.dumps({"files": {}, "folders": {}})
    connection.execute(update(runs).where(*earlier).values(files="{}", sources=no_sources))


def _wipe_deleted_files(connection: Connection) -> None:
    """`secure_delete` zeroes a freed page, but not the copy that a row leaves when it moves to another."""
    kept = connection.execute(select(schema.blobs)).all()
    connection.execute(delete(schema.blobs))
    insert_tuples(connection, schema.blobs, map(tuple, kept))


def _delete_cuts(connection: Connection, cuts: Cuts) -> None:
    driver = driver_of(connection)
    for table in schema.values, schema.outcomes:
        driver.executemany(f"DELETE FROM {table.name} WHERE cell_id = ? AND replicate >= ?", cuts)
    drop_orphaned_notes(connection)
    emptied = [(cell_id,) for cell_id, start in cuts if start < 0]
    for table in schema.uses, schema.modes, schema.contributions:
        driver.executemany(f"DELETE FROM {table.name} WHERE cell_id = ?", emptied)
    driver.executemany("DELETE FROM robfw_cells WHERE id = ?", emptied)
