"""What format 1 did not record, worked out from what it did."""

import contextlib
import json
from dataclasses import astuple
from typing import Any

from sqlalchemy import Connection, select

from robfw.definition.path_settings import path_types
from robfw.plugin.declaration import default_declaration
from robfw.plugin.trust import settings_with_code
from robfw.registry.registry import Registry
from robfw.store import schema
from robfw.store.bulk import insert_tuples
from robfw.store.origins import stored_origin
from robfw.store.quantities import describe_quantities
from robfw.store.register import declared

_BREAKDOWN_SLOTS = """SELECT s.cell_id, m.role, s.contamination_id, c.mode, l.params
FROM robfw_slots AS s
JOIN robfw_declarations AS m ON m.level_id = s.measure_id
JOIN robfw_declarations AS c ON c.level_id = s.contamination_id
JOIN robfw_levels AS l ON l.id = s.contamination_id
WHERE m.criterion IS NOT NULL"""
# A breakdown point is g / n if g rows were replaced, and g / (n + g) if they were added.
_MODES_SHOWN = """SELECT DISTINCT
    CASE p.value WHEN g.value / o.n THEN 'replace' WHEN g.value / (o.n + g.value) THEN 'add' END
FROM robfw_outcomes AS o
JOIN robfw_values AS g USING (cell_id, replicate)
JOIN robfw_values AS p USING (cell_id, replicate)
WHERE o.cell_id = ? AND g.value > 0
    AND g.quantity_id = (SELECT id FROM robfw_quantities WHERE name = 'count')
    AND p.quantity_id = (SELECT id FROM robfw_quantities WHERE name = 'point')"""


def fill_new_tables(connection: Connection, registry: Registry) -> None:
    describe_quantities(connection, connection.execute(select(schema.quantities)).all())
    levels = connection.execute(select(schema.levels)).all()
    insert_tuples(connection, schema.declarations, ((each.id, *_declared(each, registry)) for each in levels))
    insert_tuples(connection, schema.modes, _modes(connection))


def _declared(level: Any, registry: Registry) -> tuple[Any, ...]:
    """Ask the plugin if it is installed. No code that a store holds is run, and no file is read."""
    settings = json.loads(level.params)
    origin = stored_origin(level.kind, level.plugin, None)
    if level.kind in ("contamination", "measure") and registry.stands_for(level.kind, level.plugin, origin):
        with contextlib.suppress(Exception):  # it no longer takes these settings
            cls = registry.plugin(level.kind, level.plugin)
            if not path_types(cls) and not settings_with_code(cls, settings):
                return declared(cls.model_validate(settings))
    return *astuple(default_declaration(settings if level.kind == "measure" else {})), None


def _modes(connection: Connection) -> list[tuple[int, str]]:
    """A scheme that neither declares its mode nor shows it in any result is left without one."""
    modes, undeclared = [], []
    shown: dict[int, set[str | None]] = {}
    for cell_id, role, scheme, mode, params in connection.exec_driver_sql(_BREAKDOWN_SLOTS).all():
        setting = json.loads(params).get("mode")
        if role in ("breakdown_bound", "breakdown_adversary"):  # they answered for this mode, right or not
            modes.append((cell_id, "replace" if setting == "replace" else "add"))
        elif mode is None:
            found = connection.exec_driver_sql(_MODES_SHOWN, (cell_id,)).scalars()
            shown.setdefault(scheme, set()).update(found)
            undeclared.append((cell_id, scheme, [setting] if setting in ("add", "replace") else []))
    for cell_id, scheme, named in undeclared:
        modes += [(cell_id, mode) for mode in list(filter(None, shown[scheme])) or named]
    return modes
