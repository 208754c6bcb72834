"""Reading back all that a stored trial was made from, and what it gave."""

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, select

from robfw.definition.experiment import FACTORS
from robfw.plugin.errors import InputError
from robfw.runner.task import ONCE, Outcome
from robfw.store import schema
from robfw.store.inventory import collected_rows
from robfw.store.provenance import StoredRun, last_run, recall_run

# A trial may be in several experiments. One in which it failed is the likeliest to be meant.
_SLOTS = f"""SELECT x.name AS experiment, s.*, o.cell_id AS outcome_cell_id, o.status, o.message, o.run_id,
    (SELECT hash FROM robfw_cells WHERE id = s.collected_id) AS collected_hash
FROM robfw_slots AS s
JOIN robfw_experiments AS x ON x.id = s.experiment_id
LEFT JOIN robfw_outcomes AS o ON o.cell_id IN (s.cell_id, s.collected_id) AND o.replicate = :replicate
WHERE substr(s.combination_hash, 1, 12) = :combination AND :replicate < s.span
    AND CASE WHEN :replicate < 0 THEN s.once ELSE NOT s.once OR s.collected_id NOT NULL END
    AND coalesce(x.name = :experiment, 1)
ORDER BY o.status IN {schema.FAILED} DESC, s.id DESC"""


@dataclass(frozen=True)
class StoredTrial:
    experiment: str
    run: StoredRun
    versions: dict[str, str]
    names: dict[str, str]  # each factor's level
    levels: dict[tuple[str, str], dict[str, Any]]  # as stored, by kind and name
    replicate: int
    lethal: frozenset[int]
    outcomes: dict[str, Outcome]  # by measure, where there is one
    collected: dict[str, tuple[str, ...]]  # the rows for each aggregate measure to combine


def recall_trial(connection: Connection, store: Path, trial: str, experiment: str | None) -> StoredTrial:
    parts = re.fullmatch(r"([0-9a-f]{12})(?:-([0-9]{1,12}))?", trial.strip())
    if not parts:
        raise InputError(
            f"{trial!r} names no trial. Take one from the column `trial` of `failures` or `results`."
        )
    replicate = int(parts[2] or ONCE)
    which = {"combination": parts[1], "replicate": replicate, "experiment": experiment}
    found = connection.exec_driver_sql(_SLOTS, which).mappings().all()
    if not found:
        where = "the store's experiments" if experiment is None else f"the experiment {experiment!r}"
        raise InputError(f"there is no trial {trial} in {where}. An edit may have made it stale.")
    first = found[0]
    slots = [slot for slot in found if all(slot[f"{each}_id"] == first[f"{each}_id"] for each in FACTORS)]
    ids = {slot[f"{kind}_id"] for slot in slots for kind in (*FACTORS, "measure")}
    rows = connection.execute(select(schema.levels).where(schema.levels.c.id.in_(ids))).mappings()
    levels = {row["id"]: dict(row) for row in rows}
    by_measure = {levels[slot["measure_id"]]["name"]: slot for slot in slots}

    runs, lethal = schema.runs, schema.lethal
    run = last_run(connection, first["experiment"])
    assert run
    avoided = select(lethal.c.replicate).where(
        lethal.c.combination_hash == first["combination_hash"], lethal.c.run_id == first["run_id"]
    )
    versions = connection.scalar(select(runs.c.versions).where(runs.c.id == first["run_id"]))
    return StoredTrial(
        experiment=first["experiment"],
        run=recall_run(connection, run, store, levels[first["data_id"]]["name"]),
        versions=json.loads(versions or run.versions),
        names={factor: levels[first[f"{factor}_id"]]["name"] for factor in FACTORS},
        levels={(level["kind"], level["name"]): level for level in levels.values()},
        replicate=replicate,
        lethal=frozenset(connection.scalars(avoided)),
        outcomes={
            name: _outcome(connection, slot, replicate) for name, slot in by_measure.items() if slot["status"]
        },
        collected={
            name: collected_rows(connection, slot["collected_hash"], slot["span"])
            for name, slot in by_measure.items()
            if slot["collected_hash"] and replicate == ONCE
        },
    )


def _outcome(connection: Connection, slot: Any, replicate: int) -> Outcome:
    values = schema.values
    named = select(schema.quantities.c.name, values.c.value).join_from(values, schema.quantities)
    named = named.where(values.c.cell_id == slot["outcome_cell_id"], values.c.replicate == replicate)
    numbers = {name: math.nan if value is None else value for name, value in connection.execute(named)}
    return Outcome(slot["status"], numbers, message=slot["message"])
