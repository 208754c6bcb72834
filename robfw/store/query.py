"""Users' SQL, which can read the store and do nothing else."""

import json
import math
import sqlite3
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy.exc import DBAPIError

from robfw.plugin.errors import InputError, suggest
from robfw.plugin.file import File
from robfw.plugin.naming import with_names
from robfw.registry.registry import Registry
from robfw.store.bulk import driver_of
from robfw.store.connect import reading
from robfw.store.origins import stored_origin

if TYPE_CHECKING:
    from pandas import DataFrame

Parameters = Sequence[Any] | Mapping[str, Any]

_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_DESCRIBING = {"table_info", "table_xinfo", "table_list", "integrity_check", "quick_check"}
_VIEWS = """SELECT name FROM sqlite_master WHERE type = 'view'
UNION SELECT name FROM sqlite_temp_master WHERE type = 'view'"""
_FORMAT = {"user_version", "application_id"}


class Rows(NamedTuple):
    columns: list[str]
    rows: list[tuple[Any, ...]]

    def as_frame(self) -> "DataFrame":
        from pandas import DataFrame

        return DataFrame.from_records(self.rows, columns=self.columns)


def resolve_query(store: Path, query: str) -> str:
    """The SQL that `query` stands for: a named query's, a file's, or itself."""
    word = query.strip()
    if len(word.split()) == 1 and word.replace("-", "_").isidentifier():
        named = _named_queries(store)
        if word in named:
            return str(named[word])
        if not Path(word).is_file():
            raise InputError(f"{word!r} is not SQL, a file or a named query. {suggest(word, named)}")
        return File.read(word).text()
    if "\n" not in word and word.lower().endswith(".sql"):
        return File.read(word).text()
    return query


def with_column_names(store: Path, found: Rows) -> Rows:
    """With `slope[income]` for `slope[2]`, in rows that say which data and estimator they are of."""
    levels = """SELECT x.name, kind, l.name, columns FROM robfw_levels AS l
    JOIN robfw_experiments AS x ON x.id = experiment_id WHERE columns NOT NULL"""
    known, shown = {row[:3]: json.loads(row[3]) for row in run_query(store, levels).rows}, []
    for row in found.rows:
        cells = dict(zip(found.columns, row, strict=True))
        own = [known.get((cells.get("experiment"), kind, cells.get(kind))) for kind in ("data", "estimator")]
        shown.append(
            tuple(
                with_names(cell, *own) if key in ("quantity", "parameter") and isinstance(cell, str) else cell
                for key, cell in zip(found.columns, row, strict=True)
            )
        )
    return Rows(found.columns, shown)


def _named_queries(store: Path) -> dict[str, str]:
    """Those installed, which are the more recent, and the user's own that the store keeps."""
    registry = Registry()
    return registry.queries() | {
        name: sql
        for name, sql, origin in run_query(store, "SELECT name, sql, origin FROM robfw_queries").rows
        if not registry.stands_for("query", name, stored_origin("query", name, origin))
    }


def run_query(store: Path, sql: str, parameters: Parameters = ()) -> Rows:
    with reading(store) as connection:
        views = connection.exec_driver_sql(_VIEWS).scalars().all()
        driver = driver_of(connection)
        driver.create_function("sqrt", 1, _square_root, deterministic=True)  # some builds lack it
        driver.set_authorizer(_authorize)
        driver.set_progress_handler(lambda: 0, 100_000)  # lets Python see an interrupt
        try:
            bound = dict(parameters) if isinstance(parameters, Mapping) else tuple(parameters)
            result = connection.exec_driver_sql(sql, bound)
            if not result.returns_rows:
                raise InputError("the query holds no statement that returns rows")
            return Rows(list(result.keys()), [tuple(row) for row in result])
        except OverflowError:
            raise InputError("a parameter of the query is too large for SQLite's 64-bit integers") from None
        except DBAPIError as error:
            raise _explain(str(error.orig), views) from None
        finally:
            driver.set_authorizer(None)


def _square_root(value: object) -> float | None:
    return math.sqrt(value) if isinstance(value, int | float) and value >= 0 else None


def _authorize(action: int, first: str | None, second: str | None, *_: object) -> int:
    # `query_only` alone would let ATTACH and VACUUM INTO make files.
    if action == sqlite3.SQLITE_PRAGMA:
        allowed = str(first).lower() in (_DESCRIBING | _FORMAT if second is None else _DESCRIBING)
    else:
        # SQLite asks to update its schema table, and does not, when it first sets up json_each and its like.
        allowed = action in _READING or (action, first) == (sqlite3.SQLITE_UPDATE, "sqlite_master")
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _explain(message: str, views: Sequence[str]) -> BaseException:
    if message == "interrupted":
        return KeyboardInterrupt()
    if any(words in message for words in ("not authorized", "authorization denied", "cannot modify")):
        return InputError("queries are read-only, and this one would change something")
    if message.startswith("no such table: "):
        message += f". {suggest(message.removeprefix('no such table: '), views)}"
    return InputError(f"the query failed: {message}")
