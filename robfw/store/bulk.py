"""Statements over many rows."""

import functools
import itertools
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from sqlalchemy import Connection, Table
from sqlalchemy.dialects import sqlite

Item = TypeVar("Item")

_BATCH = 10_000  # well below any build's limit on bound variables
_JOINED = 50  # rows in one statement, which then takes half as long for each


def batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    iterator = iter(items)
    while batch := list(itertools.islice(iterator, _BATCH)):
        yield batch


def insert_new(connection: Connection, table: Table, rows: Iterable[dict[str, Any]]) -> None:
    """Insert the rows whose keys are not there yet."""
    for batch in batches(rows):
        connection.execute(sqlite.insert(table).on_conflict_do_nothing(), batch)


def insert_tuples(connection: Connection, table: Table, rows: Iterable[tuple[Any, ...]]) -> None:
    """Like `insert_new` and several times as quick, for rows with every column in the table's order."""
    for batch in batches(rows):
        rest = len(batch) - len(batch) % _JOINED
        joined = [
            tuple(itertools.chain(*batch[first : first + _JOINED])) for first in range(0, rest, _JOINED)
        ]
        for count, parameters in (_JOINED, joined), (1, batch[rest:]):
            if parameters:
                connection.exec_driver_sql(_insertion(table, count), parameters)


def replace_tuples(connection: Connection, table: Table, rows: Iterable[tuple[Any, ...]]) -> None:
    """Like `insert_tuples`, but a row takes the place of any with its key."""
    statement = f"INSERT OR REPLACE INTO {table.name} VALUES ({', '.join('?' * len(table.c))})"
    for batch in batches(rows):
        connection.exec_driver_sql(statement, batch)


def driver_of(connection: Connection) -> sqlite3.Connection:
    driver: sqlite3.Connection | None = connection.connection.driver_connection
    assert driver is not None
    return driver


@functools.cache
def _insertion(table: Table, rows: int) -> str:
    places = f"({', '.join('?' * len(table.c))})"
    single = str(sqlite.insert(table).on_conflict_do_nothing().compile(dialect=sqlite.dialect()))
    return single.replace(places, ", ".join([places] * rows))
