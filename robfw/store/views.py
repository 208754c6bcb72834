"""The public views. They use plain SQL only, so that any SQLite client can read them."""

from collections.abc import Mapping

from sqlalchemy import Connection, create_engine, insert, select
from sqlalchemy.exc import DBAPIError

from robfw.plugin.errors import InputError
from robfw.store import schema

_KINDS = ("data", "contamination", "estimator", "measure")
_SLOTS = "robfw_slots AS s\nJOIN robfw_experiments AS x ON x.id = s.experiment_id" + "".join(
    f"\nJOIN robfw_levels AS {kind}_level ON {kind}_level.id = s.{kind}_id" for kind in _KINDS
)
_SETTINGS = [f"{kind}_level.label AS {kind}_label, {kind}_level.params AS {kind}_params" for kind in _KINDS]
_REPLICATE = "nullif(o.replicate, -1) AS replicate"
_TRIAL = "substr(s.combination_hash, 1, 12) || coalesce('-' || nullif(o.replicate, -1), '') AS trial"


def _view(n: str, columns: str, joins: str) -> str:
    return f"""SELECT x.name AS experiment, data_level.name AS data, coalesce({n}, data_level.n) AS n,
contamination_level.name AS contamination, estimator_level.name AS estimator, measure_level.name AS measure,
{columns},
{", ".join(_SETTINGS)}
FROM {_SLOTS}
{joins}"""


CORE_VIEWS = {
    "results": _view(
        "o.n",
        f"{_REPLICATE}, q.name AS quantity, v.value AS value, o.details AS details, {_TRIAL}",
        """JOIN robfw_outcomes AS o ON o.cell_id = s.cell_id AND o.replicate < s.span
JOIN robfw_values AS v ON v.cell_id = o.cell_id AND v.replicate = o.replicate
JOIN robfw_quantities AS q ON q.id = v.quantity_id""",
    ),
    # For an aggregate measure, `c` counts the trials that its one value was combined from.
    "summary": _view(
        "t.n, c.n",
        """q.name AS quantity,
coalesce(m.defined, 0) * coalesce(c.succeeded, 1) AS replicates,
t.failed * coalesce(c.succeeded, 1) + coalesce(c.failed, 0) AS failed,
(t.succeeded + t.skipped - coalesce(m.defined, 0)) * coalesce(c.succeeded, 1)
    + coalesce(c.skipped, 0) AS missing,
m.mean AS mean, m.sd AS sd, m.mcse AS mcse, m.median AS median""",
        """JOIN robfw_tallies AS t ON t.cell_id = s.cell_id AND t.span = s.span
LEFT JOIN robfw_tallies AS c ON c.cell_id = s.collected_id AND c.span = s.span
LEFT JOIN robfw_statistics AS m ON m.cell_id = t.cell_id AND m.span = t.span
LEFT JOIN robfw_quantities AS q ON q.id = m.quantity_id
WHERE t.succeeded + t.failed + t.skipped > 0""",
    ),
    "failures": _view(
        "o.n",
        f"{_REPLICATE}, {_TRIAL}, o.status AS status, o.message AS message, o.traceback AS traceback",
        """JOIN robfw_outcomes AS o ON o.cell_id IN (s.cell_id, s.collected_id) AND o.replicate < s.span
WHERE o.status <> 'ok'""",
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
    "warnings": f"""SELECT DISTINCT x.name AS experiment, data_level.name AS data, data_level.n AS n,
contamination_level.name AS contamination, estimator_level.name AS estimator,
{_REPLICATE}, {_TRIAL}, o.message AS message,
{", ".join(_SETTINGS[:-1])}
FROM {_SLOTS}
JOIN robfw_warnings AS o ON o.cell_id IN (s.cell_id, s.collected_id) AND o.replicate < s.span""",
    "runs": "SELECT id AS run, experiment, started, finished, path, text, versions FROM robfw_runs",
}


def check_views(plugin_views: Mapping[str, str]) -> None:
    """Try the plugins' views on an empty store in memory, so that a faulty one touches no file."""
    engine = create_engine("sqlite://")
    try:
        with engine.begin() as connection:
            schema.metadata.create_all(connection)
            install_views(connection, plugin_views)
    finally:
        engine.dispose()


def install_views(connection: Connection, plugin_views: Mapping[str, str]) -> None:
    """Create or update our views. Whatever users have made in the store stays as it is."""
    ours = set(connection.scalars(select(schema.views.c.sql)))
    listed = connection.exec_driver_sql("SELECT lower(name), type, sql FROM sqlite_master")
    present = {name: (kind, sql) for name, kind, sql in listed}
    quote = connection.dialect.identifier_preparer.quote_identifier
    for name in plugin_views:
        if name.lower() in CORE_VIEWS:
            raise InputError(f"a plugin's view is named {name!r}, like one of robfw's own. Rename it.")

    changed = []
    try:
        for name, query in {**CORE_VIEWS, **plugin_views}.items():
            statement = f"CREATE VIEW {quote(name)} AS {query.strip().rstrip(';').rstrip()}"
            kind, sql = present.get(name.lower(), (None, None))
            if sql == statement:
                continue
            if kind and sql not in ours:
                raise InputError(
                    f"the store has a {kind} named {name!r}, a name that robfw needs. Rename it."
                )
            connection.exec_driver_sql(f"DROP VIEW IF EXISTS {quote(name)}")
            connection.exec_driver_sql(statement)
            kept = connection.exec_driver_sql("SELECT sql FROM sqlite_master WHERE name = ?", (name,))
            made = {"name": name.lower(), "sql": kept.scalar_one()}  # SQLite may have trimmed the statement
            connection.execute(insert(schema.views).prefix_with("OR REPLACE"), made)
            changed.append(name)
        for name in changed:  # only now, since one view may rest on another
            connection.exec_driver_sql(f"SELECT * FROM {quote(name)} LIMIT 0")
    except DBAPIError as error:
        raise InputError(f"the SQL of the view {name!r} is wrong: {error.orig}") from None
