"""Recording a run: where it came from, and the design that the views are to show."""

import hashlib
import itertools
import json
import platform
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, TypeVar

from sqlalchemy import Connection, Table, delete, func, select, update
from sqlalchemy.dialects.sqlite import insert

from robfw.definition.experiment import Experiment
from robfw.design.design import Design
from robfw.design.levels import Level
from robfw.plugin.base import identity_settings, shown_settings
from robfw.plugin.factors import DataSource
from robfw.store import schema

Item = TypeVar("Item")

_BATCH = 10_000  # well below any build's limit on bound variables


def batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    iterator = iter(items)
    while batch := list(itertools.islice(iterator, _BATCH)):
        yield batch


def insert_new(connection: Connection, table: Table, rows: Iterable[dict[str, Any]]) -> None:
    """Insert the rows whose keys are not there yet."""
    for batch in batches(rows):
        connection.execute(insert(table).on_conflict_do_nothing(), batch)


def cell_ids(connection: Connection, hashes: Iterable[str]) -> dict[str, int]:
    ids: dict[str, int] = {}
    for batch in batches(hashes):
        found = select(schema.cells.c.hash, schema.cells.c.id).where(schema.cells.c.hash.in_(batch))
        ids.update(connection.execute(found).all())
    return ids


def cell_hashes(design: Design) -> list[str]:
    named = (each for point in design.points for cell in point.cells for each in (cell.each, cell.once))
    return [each for each in dict.fromkeys(named) if each]


def start_run(connection: Connection, experiment: Experiment) -> int:
    """Keep the file's text, its local code and its data, and return the run's id."""
    contents = {file.digest: file.content for file in experiment.files.values()}

    def keep(text: str) -> str:
        digest = hashlib.sha256(text.encode()).hexdigest()
        contents[digest] = text.encode()
        return digest

    folders = {
        package: {module: source._replace(text=keep(source.text)) for module, source in sources.items()}
        for package, sources in experiment.local.folders.items()
    }
    insert_new(connection, schema.blobs, ({"hash": key, "content": value} for key, value in contents.items()))
    versions = {name: version(name) for name in ("robfw", "numpy", "scipy", "numba")}
    run = insert(schema.runs).values(
        experiment=experiment.name,
        path=str(experiment.path),
        text=experiment.text,
        sources=json.dumps({"files": experiment.local.files, "folders": folders}),
        files=json.dumps({path: file.digest for path, file in experiment.files.items()}),
        versions=json.dumps({"python": platform.python_version()} | versions | experiment.registry.versions),
        started=_now(),
    )
    return connection.execute(run).lastrowid


def keep_queries(connection: Connection, queries: Mapping[str, str]) -> None:
    for name, sql in queries.items():
        connection.execute(insert(schema.queries).prefix_with("OR REPLACE"), {"name": name, "sql": sql})


def finish_run(connection: Connection, run_id: int) -> None:
    connection.execute(update(schema.runs).where(schema.runs.c.id == run_id).values(finished=_now()))


def register_design(connection: Connection, design: Design) -> dict[str, int]:
    """Make this design the experiment's current one, and return its cells' ids by hash."""
    experiment_id = _reset_experiment(connection, design.experiment)
    first_id = (connection.scalar(select(func.max(schema.levels.c.id))) or 0) + 1
    level_ids = {level: number for number, level in enumerate(design.levels(), first_id)}
    rows = (
        {"id": id_, "experiment_id": experiment_id} | level_row(level) for level, id_ in level_ids.items()
    )
    insert_new(connection, schema.levels, rows)

    cells = [cell for point in design.points for cell in point.cells]
    insert_new(connection, schema.cells, ({"hash": cell.each} for cell in cells if cell.each))
    ids = cell_ids(connection, (cell.each for cell in cells if cell.each))
    once = ({"hash": cell.once, "combines_id": ids.get(cell.each or "")} for cell in cells if cell.once)
    insert_new(connection, schema.cells, once)
    ids |= cell_ids(connection, (cell.once for cell in cells if cell.once))

    span = design.experiment.replicates
    slots: Iterator[dict[str, Any]] = (
        {f"{level.plugin.plugin_kind}_id": level_ids[level] for level in (*point.levels, cell.measure)}
        | {
            "experiment_id": experiment_id,
            "combination_hash": point.key,
            "span": span,
            "cell_id": ids[cell.once or cell.each or ""],
            "collected_id": ids[cell.each] if cell.each and cell.once else None,
        }
        for point in design.points
        for cell in point.cells
    )
    insert_new(connection, schema.slots, slots)
    insert_new(
        connection,
        schema.tallies,
        ({"cell_id": each, "span": span, "outdated": True} for each in ids.values()),
    )
    return ids


def level_row(level: Level) -> dict[str, Any]:
    plugin = level.plugin
    shape = plugin.sample_shape() if isinstance(plugin, DataSource) else None
    return {
        "kind": plugin.plugin_kind,
        "name": level.name,
        "label": level.label,
        "plugin": plugin.name,
        "params": json.dumps(shown_settings(plugin) | dict.fromkeys(level.left_out), ensure_ascii=False),
        "settings": json.dumps(identity_settings(plugin), sort_keys=True),
        "fingerprint": level.fingerprint,
        "n": int(shape[0]) if shape else None,
    }


def _reset_experiment(connection: Connection, experiment: Experiment) -> int:
    table = schema.experiments
    settings = {"seed": str(experiment.seed)}
    insert_new(connection, table, [{"name": experiment.name} | settings])
    experiment_id: int = connection.execute(
        select(table.c.id).where(table.c.name == experiment.name)
    ).scalar_one()
    connection.execute(update(table).where(table.c.id == experiment_id).values(settings))
    for part in schema.slots, schema.levels:
        connection.execute(delete(part).where(part.c.experiment_id == experiment_id))
    return experiment_id


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
