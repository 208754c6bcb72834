"""Users' SQL, which can read stores and do nothing else."""

import contextlib
import json
import os
import re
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
from robfw.store.connect import reading, uri_of
from robfw.store.functions import add_functions
from robfw.store.lock import is_locked
from robfw.store.origins import stored_origin
from robfw.store.snapshot import snapshot

if TYPE_CHECKING:
    from pandas import DataFrame

Parameters = Sequence[Any] | Mapping[str, Any]

_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_DESCRIBING = {"table_info", "table_xinfo", "table_list", "integrity_check", "quick_check"}
_VIEWS = """SELECT name FROM sqlite_master WHERE type = 'view'
UNION SELECT name FROM sqlite_temp_master WHERE type = 'view'"""
_FORMAT = {"user_version", "application_id"}
_GAP = r"(?:\s|--[^\n]*|/\*.*?\*/)*+"
_ATTACH = re.compile(
    rf"""{_GAP}attach\b{_GAP}(?:database\b{_GAP})?(['"])(?P<file>(?:(?!\1).|\1\1)*)\1"""
    rf"""{_GAP}as\b{_GAP}["'`\[]?(?P<name>\w+)["'`\]]?{_GAP}(?:;|$)""",
    re.IGNORECASE | re.DOTALL,
)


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
    with contextlib.ExitStack() as held:
        others, faults = [], list[str]()
        while found := _ATTACH.match(sql):  # robfw does these itself, since SQLite's own could make a file
            file = found["file"].replace(found[1] * 2, found[1])
            file = Path(os.path.expanduser(file))  # noqa: PTH111 - Path's raises for an unknown user
            others.append((_to_attach(file, held), found["name"]))
            sql = sql[found.end() :]
        connection = held.enter_context(reading(store))
        views = connection.exec_driver_sql(_VIEWS).scalars().all()
        driver = driver_of(connection)
        add_functions(driver, faults)
        for other in others:
            driver.execute("ATTACH ? AS ?", other)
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
            raise _explain(faults[0] if faults else str(error.orig), views) from None
        finally:
            driver.set_authorizer(None)


def _to_attach(store: Path, held: contextlib.ExitStack) -> str:
    """The URI of a copy, which has the current views. A store that a run is writing has them already."""
    if not (file := store.absolute() if is_locked(store) else held.enter_context(snapshot(store))):
        raise InputError(f"{store} holds nothing yet")
    return uri_of(file, "mode=ro")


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
