"""Bringing a store to the current format: for good if a command writes, and for one connection if it reads.

Formats have only gained tables and columns, so both ways add what `schema` has and the store lacks.
"""

from collections.abc import Iterator

from sqlalchemy import Column, Connection, Table
from sqlalchemy.schema import CreateColumn, CreateTable

from robfw.registry.registry import Registry
from robfw.store import schema
from robfw.store.format_1 import fill_new_tables
from robfw.store.views import install_views, shadow_views


def upgrade(connection: Connection) -> None:
    """Make an empty file a store, or an older store current. It is part of the caller's transaction."""
    number = _format(connection)
    if number == schema.FORMAT:
        return
    for table, missing in _gaps(connection):
        if len(missing) == len(table.columns):
            table.create(connection)
            continue
        for column in missing:
            definition = CreateColumn(column).compile(connection)
            connection.exec_driver_sql(f"ALTER TABLE {table.name} ADD COLUMN {definition}")
    if number:
        registry = Registry()
        if number == 1:
            fill_new_tables(connection, registry)
        install_views(connection, registry.views())
    connection.exec_driver_sql(f"PRAGMA application_id = {schema.APPLICATION_ID}")
    connection.exec_driver_sql(f"PRAGMA user_version = {schema.FORMAT}")


def present_as_current(connection: Connection) -> None:
    """Let a reader see an older store as if it were upgraded, and leave its file as it is.

    SQLite looks for a name among a connection's temporary tables and views first.
    """
    number = _format(connection)
    if number == schema.FORMAT:
        return
    connection.exec_driver_sql("PRAGMA query_only = OFF")  # it forbids temporary tables too
    for table, missing in _gaps(connection):
        if len(missing) == len(table.columns):
            statement = str(CreateTable(table, include_foreign_key_constraints=[]).compile(connection))
            connection.exec_driver_sql(statement.replace("CREATE TABLE", "CREATE TEMP TABLE", 1))
        else:
            nulls = ", ".join(f"NULL AS {column.name}" for column in missing)
            connection.exec_driver_sql(
                f"CREATE TEMP VIEW {table.name} AS SELECT *, {nulls} FROM main.{table.name}"
            )
    registry = Registry()
    if number == 1:
        fill_new_tables(connection, registry)
    shadow_views(connection, registry.views())
    connection.exec_driver_sql("PRAGMA query_only = ON")


def _gaps(connection: Connection) -> Iterator[tuple[Table, list[Column[object]]]]:
    """The tables that lack columns, with those columns."""
    for table in schema.metadata.sorted_tables:
        described = connection.exec_driver_sql(f"PRAGMA main.table_info({table.name})")
        present = {column.name for column in described}
        if missing := [column for column in table.columns if column.name not in present]:
            yield table, missing


def _format(connection: Connection) -> int:
    number: int = connection.exec_driver_sql("PRAGMA user_version").scalar_one()
    return number
