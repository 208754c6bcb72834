"""Copying what one store's views show into another, in SQL, with the runs that it came from.

The source is attached as `part`, and must be a copy that may be altered. Runs keep their signatures, so each
is trusted by whoever made it and by nobody else.
"""

from collections import Counter
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Table

from robfw.registry.registry import Registry
from robfw.store import agreement, schema
from robfw.store.bulk import driver_of
from robfw.store.migrate import upgrade
from robfw.store.provenance import last_run, shard_of
from robfw.store.register import drop_unshown_summaries, forget_design
from robfw.store.summaries import mark_outdated
from robfw.store.views import CORE_VIEWS, install_views

# For each column that holds an id, the SQL function that turns the part's into ours
_IDS = {
    **dict.fromkeys(("cell_id", "collected_id", "combines_id"), "our_cell"),
    "quantity_id": "our_quantity",
    "run_id": "our_run",
    "experiment_id": "our_experiment",
}
_SHOWN = "id IN (SELECT cell_id FROM part.robfw_slots UNION SELECT collected_id FROM part.robfw_slots)"
_STALE = """(plugin, token) NOT IN (SELECT plugin, token
FROM part.robfw_revisions WHERE run_id IN (SELECT max(id) FROM part.robfw_runs GROUP BY experiment))"""
# `prune` erases an earlier run's sources, for which its signature stands.
_RUNS = """SELECT id, experiment, path, text, versions, started, folder, coalesce(signature, sources)
FROM {0}.robfw_runs LEFT JOIN {0}.robfw_origins ON run_id = id ORDER BY id"""
_RETRIED = f"""SELECT {{0}}.cell_id, p.replicate FROM part.robfw_outcomes AS p
CROSS JOIN main.robfw_outcomes AS o ON o.cell_id = our_cell(p.cell_id) AND o.replicate = p.replicate
WHERE {{0}}.status IN {schema.FAILED} AND {{1}}.status NOT IN {schema.FAILED}"""
_RESULTS = schema.outcomes, schema.values, schema.trial_warnings, schema.contributions


class Absorber:
    """Its work is part of the caller's transaction, which must be rolled back if the stores disagree."""

    def __init__(self, connection: Connection, part: Path, registry: Registry) -> None:
        upgrade(connection)
        self._registry = registry
        self._connection, self._driver = connection, driver_of(connection)
        self._driver.execute("ATTACH ? AS part", (str(part),))
        self._ids: dict[str, dict[int, int]] = {function: {} for function in _IDS.values()}
        for function, ids in self._ids.items():
            self._driver.create_function(function, 1, ids.get, deterministic=True)
        self.changed = False
        self.notices: list[str] = []

    def absorb(self) -> None:
        """Raises `agreement.Disagreement`. The summaries are left outdated."""
        driver = self._driver
        self._drop_stale()
        names = [name for (name,) in self._rows("SELECT name FROM part.robfw_experiments ORDER BY id")]
        extends = {name: agreement.compare_designs(driver, name) for name in names}
        agreement.require_same_inputs(driver)
        self.notices += agreement.require_same_probes(driver)

        self._match(schema.quantities, "name", "our_quantity")
        for kind in "combines_id IS NULL", "combines_id NOT NULL":  # the second refer to the first
            self._match(schema.cells, "hash", "our_cell", f"{kind} AND {_SHOWN}")
        self._match(schema.experiments, "name", "our_experiment")
        self._drop_failures("part", _RETRIED.format("p", "o"))
        self._drop_failures("main", _RETRIED.format("o", "p"))
        agreement.require_same_results(driver)

        ours = {name: last_run(self._connection, name) for name in names}
        new_runs = self._copy_runs()
        for table in *_RESULTS, schema.modes, schema.uses:
            self._copy(table, "our_cell(cell_id) NOT NULL")
        for name in names:
            [(theirs,)] = self._rows("SELECT max(id) FROM part.robfw_runs WHERE experiment = ?", name)
            is_newer = extends[name] > 0 or (extends[name] == 0 and theirs in new_runs)
            if (run := ours[name]) and not is_newer:
                self._make_last(name, run.id)
            else:
                self._adopt_design(name)
                self._make_last(name, self._ids["our_run"][theirs])
        self._copy(schema.quantity_parts)
        self._copy(schema.queries)
        if self.changed:
            mark_outdated(self._connection, self._ids["our_cell"].values())
            self._install_views()

    def _drop_stale(self) -> None:
        """Stale results stay behind, so what they rested on need not agree. A shard renews all its probes."""
        stale = f"SELECT run_id FROM part.robfw_revisions WHERE {_STALE}"
        runs = self._connection.exec_driver_sql(f"SELECT * FROM part.robfw_runs WHERE id IN ({stale})").all()
        for run in filter(shard_of, runs):
            self._driver.execute("DELETE FROM part.robfw_probes WHERE run_id = ?", (run.id,))
        for table in schema.inputs, schema.revisions:
            self._driver.execute(f"DELETE FROM part.{table.name} WHERE {_STALE}")

    def _match(self, table: Table, key: str, function: str, where: str = "1") -> None:
        self._copy(table, f"{where} ORDER BY id", id="NULL")
        self._ids[function].update(
            self._rows(
                f"SELECT p.id, o.id FROM (SELECT * FROM part.{table.name} WHERE {where}) AS p "
                f"JOIN main.{table.name} AS o USING ({key})"
            )
        )

    def _drop_failures(self, store: str, query: str) -> None:
        """Those that the other store has retried with success, and whatever was combined without them."""
        retried = self._rows(query)
        cells = [(each,) for each in {cell_id for cell_id, replicate in retried}]
        combined = f"SELECT id FROM {store}.robfw_cells WHERE combines_id = ?"
        for table in _RESULTS:
            deletion = f"DELETE FROM {store}.{table.name} WHERE cell_id"
            self._driver.executemany(f"{deletion} = ? AND replicate = ?", retried)
            self._driver.executemany(f"{deletion} IN ({combined})", cells)
        if store == "main":
            mark_outdated(self._connection, (id_ for each in cells for (id_,) in self._rows(combined, *each)))

    def _copy_runs(self) -> set[int]:
        """Returns the part's ids of the runs that are new here."""
        ours, theirs = self._runs("main"), self._runs("part")
        new = {id_: key for key, id_ in theirs.items() if key not in ours}
        ours |= {key: id_ for id_, key in enumerate(new.values(), self._last_id(schema.runs) + 1)}
        self._ids["our_run"].update((id_, ours[key]) for key, id_ in theirs.items())
        self._copy(schema.runs, id="our_run(id)")
        self._write(
            "UPDATE main.robfw_runs SET finished = (SELECT finished FROM part.robfw_runs AS p "
            "WHERE our_run(p.id) = robfw_runs.id) WHERE finished IS NULL "
            "AND id IN (SELECT our_run(id) FROM part.robfw_runs WHERE finished NOT NULL)"
        )
        if new:  # or files that `prune` has erased would come back
            self._copy(schema.blobs)
            self._copy(schema.excerpts, f"run_id IN ({', '.join(map(str, new))})")
        for table in schema.origins, schema.revisions, schema.inputs, schema.lethal, schema.environments:
            self._copy(table)
        self._copy(schema.probes, since="coalesce(our_run(since), our_run(run_id))")
        self._write(
            "INSERT INTO main.robfw_recomputed SELECT * FROM part.robfw_recomputed WHERE times "
            "ON CONFLICT (subject) DO UPDATE SET times = excluded.times WHERE excluded.times > times"
        )
        return set(new)

    def _runs(self, store: str) -> dict[tuple[Any, ...], int]:
        """Ids by what tells a run from any other. Equal ones within a second are counted off."""
        seen: Counter[tuple[Any, ...]] = Counter()
        runs = {}
        for id_, *columns in self._rows(_RUNS.format(store)):
            seen[key := tuple(columns)] += 1
            runs[*key, seen[key]] = id_
        return runs

    def _adopt_design(self, name: str) -> None:
        [(id_, *header)] = self._rows(
            "SELECT id, seed, baseline FROM part.robfw_experiments WHERE name = ?", name
        )
        forget_design(self._connection, ours := self._ids["our_experiment"][id_])
        self._write("UPDATE main.robfw_experiments SET seed = ?, baseline = ? WHERE id = ?", *header, ours)
        own, levels, slots = f"experiment_id = {id_}", *map(self._last_id, (schema.levels, schema.slots))
        self._copy(schema.levels, own, id=f"id + {levels}")
        own_levels = f"level_id IN (SELECT id FROM part.robfw_levels WHERE {own})"
        self._copy(schema.declarations, own_levels, level_id=f"level_id + {levels}")
        kinds = "data_id", "contamination_id", "estimator_id", "measure_id"
        self._copy(schema.slots, own, id=f"id + {slots}", **{each: f"{each} + {levels}" for each in kinds})
        self._copy(schema.goals, f"{own} ORDER BY id", id="NULL", slot_id=f"slot_id + {slots}")
        self._copy(schema.tallies, "our_cell(cell_id) NOT NULL")
        drop_unshown_summaries(self._connection)
        self._write("DELETE FROM main.robfw_variants WHERE experiment = ?", name)
        self._write(
            "INSERT INTO main.robfw_variants SELECT * FROM part.robfw_variants WHERE experiment = ?", name
        )

    def _make_last(self, name: str, run_id: int) -> None:
        """Replays and reports take the experiment's file from its last run, so that must be the design's."""
        [(text,)] = self._rows("SELECT text FROM main.robfw_runs WHERE id = ?", run_id)
        if (last := last_run(self._connection, name)) and last.text != text:
            new_id = self._last_id(schema.runs) + 1
            for table in schema.runs, schema.origins, schema.excerpts, schema.revisions:
                key, *others = table.columns.keys()
                repeated = f"SELECT {new_id}, {', '.join(others)} FROM main.{table.name} WHERE {key} = ?"
                self._write(f"INSERT INTO main.{table.name} {repeated}", run_id)

    def _install_views(self) -> None:
        """The installed ones, and those that the part has from its own plugins."""
        views = self._registry.views()
        known = {*CORE_VIEWS, *map(str.lower, views)}
        lacking = "SELECT * FROM part.robfw_views WHERE name NOT IN (SELECT name FROM main.robfw_views)"
        own = {name: sql.partition('" AS ')[2] for name, sql in self._rows(lacking) if name not in known}
        install_views(self._connection, views | own)

    def _copy(self, table: Table, where: str = "1", **expressions: str) -> None:
        """The part's rows whose keys we lack. They get our ids, and any other `expressions` by column."""
        names = table.columns.keys()
        values = (expressions.get(name, f"{_IDS.get(name, '')}({name})") for name in names)
        self._write(
            f"INSERT OR IGNORE INTO main.{table.name} ({', '.join(names)}) "
            f"SELECT {', '.join(values)} FROM part.{table.name} WHERE {where}"
        )

    def _last_id(self, table: Table) -> int:
        return int(self._rows(f"SELECT coalesce(max(id), 0) FROM main.{table.name}")[0][0])

    def _write(self, statement: str, *parameters: object) -> None:
        self.changed |= self._driver.execute(statement, parameters).rowcount > 0

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        return self._driver.execute(query, parameters).fetchall()
