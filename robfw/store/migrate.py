"""Bringing a store to the current format. Only a command that writes does so, and readers take any format."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Executable

from robfw.store import schema


def upgrade(connection: Connection) -> None:
    """Make an empty file a store, or an older store current. It is part of the caller's transaction."""
    if _format(connection) < schema.FORMAT:
        schema.metadata.create_all(connection)  # format 2 has only added tables
        connection.exec_driver_sql(f"PRAGMA application_id = {schema.APPLICATION_ID}")
        connection.exec_driver_sql(f"PRAGMA user_version = {schema.FORMAT}")


def rows_since_format_2(connection: Connection, query: Executable) -> Sequence[Any]:
    """The rows of a query on tables that an older store lacks."""
    return connection.execute(query).all() if _format(connection) >= 2 else []


def _format(connection: Connection) -> int:
    number: int = connection.exec_driver_sql("PRAGMA user_version").scalar_one()
    return number
