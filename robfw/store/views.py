"""The public views. They use plain SQL only, so that any SQLite client can read them."""

from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, NullPool, create_engine, select
from sqlalchemy.exc import DBAPIError

from robfw.definition.experiment import FACTORS
from robfw.plugin.errors import InputError
from robfw.registry.registry import Origin, Registry
from robfw.store import schema
from robfw.store.bulk import replace_tuples

_KINDS = (*FACTORS, "measure")
_LEVELS = "\nJOIN robfw_experiments AS x ON x.id = s.experiment_id" + "".join(
    f"\nJOIN robfw_levels AS {kind}_level ON {kind}_level.id = s.{kind}_id" for kind in _KINDS
)
_REPLICATE = "nullif(o.replicate, -1) AS replicate"
_TRIAL = "substr(s.combination_hash, 1, 12) || coalesce('-' || nullif(o.replicate, -1), '') AS trial"
_DECLARED = "d.role AS measure_role, d.criterion AS measure_criterion"
_PARTS = ", ".join(
    f"p.{name} AS {name if name.startswith('index') else 'quantity_' + name}"
    for name in schema.quantity_parts.columns.keys()[1:]
)
_OF_TRIALS = "robfw_outcomes AS o ON o.cell_id IN (s.cell_id, s.collected_id) AND o.replicate < s.span"

# Users may have taken these names before robfw did. Theirs then stay, since no other view needs ours.
_YIELDING = ("paired", "timings")


def _select(n: str, columns: str, kinds: Sequence[str] = _KINDS) -> str:
    """The columns of a view, between those that all views begin and end with."""
    names = ", ".join(f"{kind}_level.name AS {kind}" for kind in kinds[1:])
    plugins = ", ".join(f"{kind}_level.plugin AS {kind}_plugin" for kind in kinds)
    settings = (f"{kind}_level.label AS {kind}_label, {kind}_level.params AS {kind}_params" for kind in kinds)
    return f"""x.name AS experiment, data_level.name AS data, coalesce({n}, data_level.n) AS n, {names},
{columns},
{plugins},
{", ".join(settings)}"""


def _view(n: str, columns: str, joins: str, kinds: Sequence[str] = _KINDS) -> str:
    return f"""SELECT {_select(n, columns, kinds)}
FROM robfw_slots AS s{_LEVELS}
LEFT JOIN robfw_declarations AS d ON d.level_id = s.measure_id
{joins}"""


# Some builds of SQLite have no sqrt, so the root is Newton's, which falls until rounding stops it.
_PAIRED_COLUMNS = f"""q.name AS quantity, other_level.name AS other, o.difference AS difference,
o.unit * CASE WHEN o.square = 0 THEN 0.0 ELSE (
    WITH RECURSIVE newton(root) AS (
        SELECT max(o.square, 1.0)
        UNION ALL SELECT (root + o.square / root) / 2 FROM newton WHERE (root + o.square / root) / 2 < root
    ) SELECT min(root) FROM newton
) END AS se, o.pairs AS pairs,
max(t.succeeded + t.failed + t.skipped, u.succeeded + u.failed + u.skipped, o.pairs) - o.pairs AS unpaired,
{_PARTS}, other_level.plugin AS other_plugin, other_level.label AS other_label,
other_level.params AS other_params"""
# CROSS JOIN fixes the order of the loops: each slot finds its rivals by an index, and each value its partner
# by the primary key. Differences are divided by the largest, so that their squares cannot overflow.
_PAIRED = f"""WITH differences AS (
    SELECT s.id AS slot_id, rival.id AS rival_id, a.quantity_id, a.value - b.value AS difference,
        avg(a.value - b.value) OVER pair AS mean, max(abs(a.value - b.value)) OVER pair AS unit
    FROM robfw_slots AS s
    CROSS JOIN robfw_slots AS rival
        ON rival.data_id = s.data_id AND rival.contamination_id = s.contamination_id
    CROSS JOIN robfw_values AS a ON a.cell_id = s.cell_id AND a.replicate < min(s.span, rival.span)
    CROSS JOIN robfw_values AS b
        ON b.cell_id = rival.cell_id AND b.replicate = a.replicate AND b.quantity_id = a.quantity_id
    WHERE NOT s.once AND abs(a.value) < 9e999 AND abs(b.value) < 9e999
        AND (SELECT name FROM robfw_levels WHERE id = s.measure_id)
            = (SELECT name FROM robfw_levels WHERE id = rival.measure_id)
        AND (SELECT name FROM robfw_levels WHERE id = s.estimator_id)
            < (SELECT name FROM robfw_levels WHERE id = rival.estimator_id)
    WINDOW pair AS (PARTITION BY s.id, rival.id, a.quantity_id)
),
pairs AS (
    SELECT slot_id, rival_id, quantity_id, count(*) AS pairs, min(mean) AS difference, min(unit) AS unit,
        total(((difference - mean) / unit) * ((difference - mean) / unit))
            / (count(*) - 1) / count(*) AS square
    FROM differences
    GROUP BY slot_id, rival_id, quantity_id
)
SELECT {_select("t.n", _PAIRED_COLUMNS)}
FROM pairs AS o
CROSS JOIN robfw_slots AS s ON s.id = o.slot_id
CROSS JOIN robfw_slots AS rival ON rival.id = o.rival_id{_LEVELS}
JOIN robfw_levels AS other_level ON other_level.id = rival.estimator_id
JOIN robfw_tallies AS t ON t.cell_id = s.cell_id AND t.span = s.span
JOIN robfw_tallies AS u ON u.cell_id = rival.cell_id AND u.span = rival.span
JOIN robfw_quantities AS q ON q.id = o.quantity_id
JOIN robfw_quantity_parts AS p ON p.quantity_id = q.id"""

CORE_VIEWS = {
    "results": _view(
        "o.n",
        f"{_REPLICATE}, q.name AS quantity, v.value AS value, o.details AS details, {_TRIAL},\n"
        f"{_PARTS}, {_DECLARED}",
        """JOIN robfw_outcomes AS o ON o.cell_id = s.cell_id AND o.replicate < s.span
JOIN robfw_values AS v ON v.cell_id = o.cell_id AND v.replicate = o.replicate
JOIN robfw_quantities AS q ON q.id = v.quantity_id
LEFT JOIN robfw_quantity_parts AS p ON p.quantity_id = q.id""",
    ),
    # For an aggregate measure, `c` counts the trials that its one value was combined from.
    "summary": _view(
        "t.n, c.n",
        f"""q.name AS quantity,
coalesce(m.defined, 0) * coalesce(c.succeeded, 1) AS replicates,
t.failed * coalesce(c.succeeded, 1) + coalesce(c.failed, 0) AS failed,
(t.succeeded + t.skipped - coalesce(m.defined, 0)) * coalesce(c.succeeded, 1)
    + coalesce(c.skipped, 0) AS missing,
m.mean AS mean, m.sd AS sd, m.mcse AS mcse, m.median AS median,
{_PARTS}, {_DECLARED}""",
        """JOIN robfw_tallies AS t ON t.cell_id = s.cell_id AND t.span = s.span
LEFT JOIN robfw_tallies AS c ON c.cell_id = s.collected_id AND c.span = s.span
LEFT JOIN robfw_statistics AS m ON m.cell_id = t.cell_id AND m.span = t.span
LEFT JOIN robfw_quantities AS q ON q.id = m.quantity_id
LEFT JOIN robfw_quantity_parts AS p ON p.quantity_id = q.id
WHERE t.succeeded + t.failed + t.skipped > 0""",
    ),
    "failures": _view(
        "o.n",
        f"{_REPLICATE}, {_TRIAL}, o.status AS status, o.message AS message, o.traceback AS traceback,\n"
        + _DECLARED,
        f"JOIN {_OF_TRIALS}\nWHERE o.status <> 'ok'",
    ),
    "precision": _view(
        "t.n",
        """g.quantity AS quantity, g.target AS target, g.status AS status, m.mcse AS mcse,
coalesce(m.defined, 0) AS replicates, t.failed AS failed,
t.succeeded + t.skipped - coalesce(m.defined, 0) AS missing""",
        """JOIN robfw_goals AS g ON g.slot_id = s.id
JOIN robfw_tallies AS t ON t.cell_id = s.cell_id AND t.span = s.span
LEFT JOIN robfw_quantities AS q ON q.name = g.quantity
LEFT JOIN robfw_statistics AS m ON m.cell_id = t.cell_id AND m.span = t.span AND m.quantity_id = q.id""",
    ),
    "paired": _PAIRED,
    # A scheme that was seen to act in two ways has no one mode.
    "measure_declarations": _view(
        "NULL",
        """d.role AS role, d.criterion AS criterion, d.components AS components, d.cluster AS cluster,
d.setting AS setting, d.descending AS descending,
(SELECT CASE count(*) WHEN 0 THEN c.mode WHEN 1 THEN min(mode) END FROM robfw_modes WHERE cell_id = s.cell_id)
    AS mode,
x.baseline AS baseline""",
        "LEFT JOIN robfw_declarations AS c ON c.level_id = s.contamination_id",
    ),
    "measure_contributions": _view(
        "NULL",
        "o.replicate AS replicate, o.value AS value",
        "JOIN robfw_contributions AS o ON o.cell_id = s.cell_id",
    ),
    "timings": _view(
        "max(o.n)",
        f"{_REPLICATE}, {_TRIAL}, min(o.fit_seconds) AS fit_seconds",
        f"""JOIN {_OF_TRIALS}
WHERE o.replicate >= 0
GROUP BY s.data_id, s.contamination_id, s.estimator_id, o.replicate""",
        FACTORS,
    ),
    "warnings": f"""SELECT DISTINCT
{_select("NULL", f"{_REPLICATE}, {_TRIAL}, o.message AS message", FACTORS)}
FROM robfw_slots AS s{_LEVELS}
JOIN robfw_warnings AS o ON o.cell_id IN (s.cell_id, s.collected_id) AND o.replicate < s.span""",
    "runs": "SELECT id AS run, experiment, started, finished, path, text, versions FROM robfw_runs",
}


def check_views(registry: Registry) -> None:
    """Try views that are not built in on a store in memory, so that a faulty one touches no file."""
    views = registry.views()
    if any(registry.origin("view", name) is not Origin.BUILT_IN for name in views):
        with create_engine("sqlite://", poolclass=NullPool).begin() as connection:
            schema.metadata.create_all(connection)
            install_views(connection, views)


def install_views(connection: Connection, plugin_views: Mapping[str, str]) -> None:
    """Create or update our views. Whatever users have made in the store stays as it is."""
    for name in plugin_views:
        if name.lower() in CORE_VIEWS and name not in _YIELDING:
            raise InputError(f"a plugin's view is named {name!r}, like one of robfw's own. Rename it.")
    present, users = _objects(connection), _users_objects(connection)
    changed = {}
    try:
        for name, query in {**CORE_VIEWS, **plugin_views}.items():
            quoted, definition = _definition(connection, name, query)
            if present.get(name.lower(), (None, None))[1] == f"CREATE {definition}":
                continue
            if kind := users.get(name.lower()):
                if name in _YIELDING:
                    continue
                raise InputError(
                    f"the store has a {kind} named {name!r}, a name that robfw needs. Rename it."
                )
            connection.exec_driver_sql(f"DROP VIEW IF EXISTS {quoted}")
            connection.exec_driver_sql(f"CREATE {definition}")
            kept = connection.exec_driver_sql("SELECT sql FROM sqlite_master WHERE name = ?", (name,))
            made = name.lower(), kept.scalar_one()  # SQLite may have trimmed the statement
            replace_tuples(connection, schema.views, [made])
            changed[name] = quoted
        for name in changed:  # only now, since one view may rest on another
            connection.exec_driver_sql(f"SELECT * FROM {changed[name]} LIMIT 0")
    except DBAPIError as error:
        raise InputError(f"the SQL of the view {name!r} is wrong: {error.orig}") from None


def shadow_views(connection: Connection, plugin_views: Mapping[str, str]) -> None:
    """Put temporary views before the store's own. Users' views go on reading the store's."""
    users = _users_objects(connection)
    for name, query in {**CORE_VIEWS, **plugin_views}.items():
        if name.lower() not in users:
            connection.exec_driver_sql(f"CREATE TEMP {_definition(connection, name, query)[1]}")


def _definition(connection: Connection, name: str, query: str) -> tuple[str, str]:
    quoted = connection.dialect.identifier_preparer.quote_identifier(name)
    return quoted, f"VIEW {quoted} AS {query.strip().rstrip(';').rstrip()}"


def _objects(connection: Connection) -> dict[str, tuple[str, str]]:
    listed = connection.exec_driver_sql("SELECT lower(name), type, sql FROM sqlite_master")
    return {name: (kind, sql) for name, kind, sql in listed}


def _users_objects(connection: Connection) -> dict[str, str]:
    """The kind of each object that is no view of ours, by name."""
    ours = set(connection.scalars(select(schema.views.c.sql)))
    return {name: kind for name, (kind, sql) in _objects(connection).items() if sql not in ours}
