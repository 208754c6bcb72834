"""Recording the design that the views are to show."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, astuple
from typing import Any

from sqlalchemy import Connection, delete, exists, func, select, update

from robfw.definition.experiment import COMMON, Experiment, takes_missing
from robfw.design.design import Design
from robfw.design.levels import Level
from robfw.plugin.base import Plugin, identity_settings, shown_settings
from robfw.plugin.declaration import Declaration
from robfw.plugin.errors import InputError
from robfw.plugin.factors import Contamination, DataSource
from robfw.plugin.measures import AnyMeasure
from robfw.plugin.naming import columns_in
from robfw.plugin.quantity import Quantity
from robfw.registry.registry import Origin, Registry
from robfw.store import schema
from robfw.store.bulk import batches, insert_new, insert_tuples, replace_tuples
from robfw.store.origins import stored_origin


def cell_ids(connection: Connection, hashes: Iterable[str]) -> dict[str, int]:
    ids: dict[str, int] = {}
    for batch in batches(hashes):
        found = select(schema.cells.c.hash, schema.cells.c.id).where(schema.cells.c.hash.in_(batch))
        ids.update(connection.execute(found).all())
    return ids


def cell_hashes(design: Design) -> list[str]:
    measurements = (measurement for point in design.points for measurement in point.measurements)
    return list(dict.fromkeys(key for each in measurements for key in (each.each, each.once) if key))


def keep_queries(connection: Connection, registry: Registry) -> None:
    """A query never replaces a namesake from nearer the user, which another experiment may have brought."""
    kept = {
        row.name: stored_origin("query", row.name, row.origin)
        for row in connection.execute(select(schema.queries))
    }
    for name, sql in registry.queries().items():
        if registry.stands_for("query", name, kept.get(name, Origin.BUILT_IN)):
            replace_tuples(connection, schema.queries, [(name, sql, registry.origin("query", name))])


def register_design(connection: Connection, design: Design) -> dict[str, int]:
    """Make this design the experiment's current one, and return its cells' ids by hash."""
    experiment_id = _reset_experiment(connection, design)
    first_id = (connection.scalar(select(func.max(schema.levels.c.id))) or 0) + 1
    level_ids = {level: number for number, level in enumerate(design.levels(), first_id)}
    rows = (
        {"id": id_, "experiment_id": experiment_id} | level_row(level, design.experiment)
        for level, id_ in level_ids.items()
    )
    insert_new(connection, schema.levels, rows)
    insert_tuples(
        connection, schema.declarations, ((id_, *declared(each.plugin)) for each, id_ in level_ids.items())
    )

    measurements = [(point.key, each) for point in design.points for each in point.measurements]
    # The cells of trials come first, since an aggregate's refers to the one that it combines.
    ids = _add_cells(connection, [(m.each, key, None) for key, m in measurements if m.each])
    ids |= _add_cells(connection, [(m.once, key, ids.get(m.each or "")) for key, m in measurements if m.once])
    insert_tuples(connection, schema.uses, ((cell_id, experiment_id) for cell_id in ids.values()))

    slot_id = connection.scalar(select(func.max(schema.slots.c.id))) or 0
    for points in batches(design.points):
        slots, goals, tallies = [], [], []
        for point in points:
            for measurement in point.measurements:
                slot_id += 1
                own = [ids[each] for each in (measurement.once, measurement.each) if each]
                named = (level_ids[level] for level in (*point.levels, measurement.measure))
                span = measurement.replicates
                shown = (own[0], own[1] if len(own) > 1 else None, bool(measurement.once), span)
                slots.append((slot_id, experiment_id, *named, point.key, *shown))
                tallies += [(cell_id, span, True, None, 0, 0, 0) for cell_id in own]
                goals += [
                    (None, experiment_id, slot_id, goal.target.quantity, goal.target.mcse, goal.status)
                    for goal in point.goals
                    if goal.measure is measurement.measure
                ]
        for table, added in (schema.slots, slots), (schema.goals, goals), (schema.tallies, tallies):
            insert_tuples(connection, table, added)
    drop_unshown_summaries(connection)
    return ids


def forget_design(connection: Connection, experiment_id: int) -> None:
    levels = select(schema.levels.c.id).where(schema.levels.c.experiment_id == experiment_id)
    connection.execute(delete(schema.declarations).where(schema.declarations.c.level_id.in_(levels)))
    for part in schema.goals, schema.slots, schema.levels:
        connection.execute(delete(part).where(part.c.experiment_id == experiment_id))


def drop_unshown_summaries(connection: Connection) -> None:
    """They would be kept current for nothing, and are made again when they are shown again."""
    slots = schema.slots
    for table in schema.statistics, schema.tallies:
        shown = (
            exists().where(column == table.c.cell_id, slots.c.span == table.c.span)
            for column in (slots.c.cell_id, slots.c.collected_id)
        )
        connection.execute(delete(table).where(*(~each for each in shown)))


def level_row(level: Level, experiment: Experiment) -> dict[str, Any]:
    plugin, folder = level.plugin, experiment.files.folder
    dropping = {"missing": "drop"} if level.drops_incomplete else {}
    keeping = {"missing": "keep"} if "missing" in level.varied and takes_missing(type(plugin)) else {}
    common = {COMMON: True} if level.shares_stream else {}
    shape = plugin.sample_shape() if isinstance(plugin, DataSource) else None
    return {
        "kind": plugin.plugin_kind,
        "name": level.name,
        "label": level.label,
        "varied": json.dumps(level.varied, ensure_ascii=False),
        "quantities": _declared_quantities(plugin) if isinstance(plugin, AnyMeasure) else None,
        "columns": json.dumps(columns_in(plugin)),
        "plugin": plugin.name,
        "params": json.dumps(
            shown_settings(plugin, folder) | keeping | dropping | dict.fromkeys(level.left_out),
            ensure_ascii=False,
        ),
        "settings": json.dumps(identity_settings(plugin, folder) | dropping | common, sort_keys=True),
        "fingerprint": level.revision.fingerprint,
        "n": int(shape[0]) if shape else None,
        "origin": experiment.registry.origin(plugin.plugin_kind, plugin.name),
    }


def _declared_quantities(measure: AnyMeasure) -> str:
    for name, each in measure.declared_quantities.items():
        if not isinstance(each, Quantity):
            raise InputError(f"measure {measure.name} declares {name} as {each!r}, not as a robfw.Quantity")
    return json.dumps(
        {name: asdict(each) for name, each in measure.declared_quantities.items()}, default=float
    )


def declared(plugin: Plugin) -> tuple[Any, ...]:
    """Its row of the table of declarations, less the level."""
    declaration = plugin.declaration() if isinstance(plugin, AnyMeasure) else Declaration()
    return *astuple(declaration), plugin.declared_mode() if isinstance(plugin, Contamination) else None


def _reset_experiment(connection: Connection, design: Design) -> int:
    table, experiment = schema.experiments, design.experiment
    settings = {"seed": str(experiment.seed), "baseline": design.baseline}
    insert_new(connection, table, [{"name": experiment.name} | settings])
    experiment_id: int = connection.execute(
        select(table.c.id).where(table.c.name == experiment.name)
    ).scalar_one()
    connection.execute(update(table).where(table.c.id == experiment_id).values(settings))
    forget_design(connection, experiment_id)
    return experiment_id


def _add_cells(connection: Connection, cells: Sequence[tuple[str, str, int | None]]) -> dict[str, int]:
    insert_tuples(connection, schema.cells, ((None, *each) for each in cells))
    return cell_ids(connection, (key for key, _, _ in cells))
