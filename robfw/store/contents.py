"""The experiments that a store holds, and how far each has come."""

from pathlib import Path

from robfw.store.connect import reading, require_store
from robfw.store.lock import is_locked
from robfw.store.query import Rows
from robfw.store.removal import count_results, unshown

_EXPERIMENTS = """SELECT x.id, x.name, r.id = (SELECT max(id) FROM robfw_runs) AND r.finished IS NULL,
    r.started, r.path
FROM robfw_experiments AS x
JOIN robfw_runs AS r ON r.id = (SELECT max(id) FROM robfw_runs WHERE experiment = x.name)
ORDER BY x.name"""
# From the outcomes themselves, since the summaries of a run that was killed may lag.
_PROGRESS = """WITH measures AS (
    SELECT *, CASE WHEN once THEN collected_id ELSE cell_id END AS each_id
    FROM robfw_slots WHERE experiment_id = :id
), combinations AS (
    SELECT max(CASE WHEN each_id NOT NULL THEN span END) AS trials,
        max(CASE WHEN each_id NOT NULL THEN
            span - (SELECT count(*) FROM robfw_outcomes WHERE cell_id = m.each_id AND replicate < m.span)
        END) AS undone, -- by the measure that lacks most, since a part has gaps in its replicates
        max(once AND NOT EXISTS (SELECT * FROM robfw_outcomes WHERE cell_id = m.cell_id)) AS lacking
    FROM measures AS m GROUP BY data_id, contamination_id, estimator_id
)
SELECT count(*), coalesce(sum(trials), 0), coalesce(sum(trials - undone), 0), max(lacking)
FROM combinations"""
_UNSETTLED = "SELECT count(*) FROM robfw_goals WHERE experiment_id = :id AND status = 'unfinished'"
_FAILED = "SELECT count(DISTINCT trial) FROM failures WHERE experiment = :name AND status <> 'skipped'"
_COLUMNS = ["experiment", "state", "combinations", "trials", "done", "failed", "stale", "last_run", "file"]


def list_experiments(store: Path) -> Rows:
    require_store(store)
    being_written = is_locked(store)
    rows = []
    with reading(store) as connection:
        for id_, name, is_open, started, path in connection.exec_driver_sql(_EXPERIMENTS).all():
            which = {"id": id_, "name": name}
            combinations, trials, done, lacking = connection.exec_driver_sql(_PROGRESS, which).one()
            unsettled = connection.exec_driver_sql(_UNSETTLED, which).scalar_one()
            failed = connection.exec_driver_sql(_FAILED, which).scalar_one()
            stale = count_results(connection, unshown(connection, owner=id_))
            state = "unfinished" if done < trials or lacking or unsettled else "finished"
            state = "running" if being_written and is_open else state
            rows.append((name, state, combinations, trials, done, failed, stale, started, path))
    return Rows(_COLUMNS, rows)
