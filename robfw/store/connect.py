"""Opening a store, and refusing untouched any file that is not one."""

import contextlib
import functools
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import cast
from urllib.parse import quote

from sqlalchemy import Connection, Engine, NullPool, create_engine, event
from sqlalchemy.exc import DBAPIError

from robfw.plugin.errors import InputError, RunError
from robfw.store.bulk import driver_of
from robfw.store.log import companion, set_aside_foreign_log
from robfw.store.migrate import present_as_current
from robfw.store.schema import APPLICATION_ID, FORMAT
from robfw.store.watch import Watch, file_state

_LEAST_SQLITE = (3, 30)  # for FILTER on an aggregate
_BUSY_SECONDS = 60
SYNCHRONOUS = "FULL"  # a commit waits for the disk, so that it outlasts a power cut
_TROUBLES = {
    sqlite3.SQLITE_FULL: "Make room on its disk.",
    sqlite3.SQLITE_IOERR: "Is its disk full, or a quota used up?",
    sqlite3.SQLITE_BUSY: "Another program has been writing to it for a minute.",
}


class _Driver(sqlite3.Connection):
    """A writer's has a watch. SQLAlchemy has no event for the moment after a commit."""

    watch: Watch | None = None

    def commit(self) -> None:
        if self.watch:
            self.watch.commit(super().commit)
        else:
            super().commit()


def holds_store(path: Path) -> bool:
    """True for a store, False where one can be made. Anything else is an error."""
    if sqlite3.sqlite_version_info < _LEAST_SQLITE:
        raise InputError(
            f"the store needs SQLite {'.'.join(map(str, _LEAST_SQLITE))} or later, and this Python has "
            f"{sqlite3.sqlite_version}. Use a Python with a newer one, such as python.org's or conda's."
        )
    try:
        is_folder = path.is_dir()
    except OSError as error:
        raise InputError(f"cannot use the store {path}: {error.strerror}") from None
    if is_folder:
        raise InputError(f"the store {path} is a folder. Name a file, such as {path / 'results.sqlite'}.")
    if not path.parent.is_dir():
        raise InputError(f"cannot use the store {path}: there is no folder {path.parent}")
    if not path.exists() or path.stat().st_size == 0:
        return False
    with _store_errors(path):
        set_aside_foreign_log(path, functools.partial(open_database, path.absolute()))
    try:
        with _engine(path, writing=False).connect() as connection:
            application, version, objects = connection.exec_driver_sql(
                "SELECT *, (SELECT count(*) FROM sqlite_master) "
                "FROM pragma_application_id, pragma_user_version"
            ).one()
            pages = connection.exec_driver_sql("PRAGMA page_count").scalar_one()
    except DBAPIError as error:
        raise _trouble(path, error) or InputError(f"{path} is not a robfw store: {error.orig}") from None
    if pages and (application, version, objects) == (0, 0, 0):
        return False
    if application != APPLICATION_ID:
        what = "another program's SQLite database" if pages else "some other file"
        raise InputError(f"{path} is not a robfw store: it is {what}")
    if version > FORMAT:
        raise InputError(f"{path} has store format {version}, and this robfw knows {FORMAT}. Upgrade robfw.")
    return True


@contextlib.contextmanager
def reading(path: Path) -> Iterator[Connection]:
    require_store(path)
    unlocked = file_state(path) if _is_read_only(path) else None
    with _store_errors(path), _engine(path, writing=False).connect() as connection:
        present_as_current(connection)
        yield connection
    if unlocked and unlocked != file_state(path):
        raise InputError(f"the store {path} was written to while it was being read. Try again.")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[Connection]:
    """A connection on which each transaction takes SQLite's write lock. The file is made if there is none."""
    is_new = not holds_store(path)
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"the store {path} is read-only. Make it writable, or name another --store.")
    with _store_errors(path), _engine(path, writing=True, is_new=is_new).connect() as connection:
        driver = cast(_Driver, driver_of(connection))
        watch = Watch(path, driver, functools.partial(open_database, path.absolute()))
        connection.info[Watch] = driver.watch = watch
        try:
            yield connection
        finally:
            watch.close(connection.close)


def require_in_place(connection: Connection) -> None:
    """Raise if this writer's store has been deleted or replaced. A writer that goes on must call it often."""
    connection.info[Watch].check()


def require_store(path: Path) -> None:
    if not holds_store(path):
        raise InputError(f"there is no store at {path}. `robfw run` makes one, and --store names another.")


def open_database(path: PurePath, options: str, patience: float = _BUSY_SECONDS) -> sqlite3.Connection:
    uri = uri_of(path, options)
    return sqlite3.connect(uri, uri=True, timeout=patience, isolation_level=None, factory=_Driver)


def uri_of(path: PurePath, options: str) -> str:
    # `as_uri` would make the server of a Windows share the URI's host, which SQLite refuses.
    location = quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file://{location if location.startswith('/') else '/' + location}?{options}"


@contextlib.contextmanager
def _store_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (DBAPIError, sqlite3.Error) as error:
        raise _trouble(path, error) or InputError(f"cannot use the store {path}: {_cause(error)}") from error


def _trouble(path: Path, error: Exception) -> RunError | None:
    """An error that lies with the machine, and not with the file."""
    cause = _cause(error)
    advice = _TROUBLES.get(getattr(cause, "sqlite_errorcode", 0) & 0xFF)  # the low byte is the primary code
    return RunError(f"cannot use the store {path}: {cause}. {advice}") if advice else None


def _cause(error: Exception) -> BaseException | None:
    return error.orig if isinstance(error, DBAPIError) else error


def _is_read_only(path: Path) -> bool:
    """Whether there is no write-ahead log, and a reader could not make one or could not remove it again."""
    file = path.resolve()
    is_writable = os.access(file, os.W_OK) and os.access(file.parent, os.W_OK)
    return not is_writable and not companion(file, "wal").exists()


def _engine(path: Path, *, writing: bool, is_new: bool = False) -> Engine:
    # A reader opens the file as writable too, so that the last one out removes the write-ahead log.
    options = "mode=rwc" if writing else "immutable=1" if _is_read_only(path) else "mode=rw"
    return _engine_for(path.absolute(), options, writing, is_new)


@functools.lru_cache(maxsize=8)  # an engine holds no connection, only its compiled statements
def _engine_for(path: Path, options: str, writing: bool, is_new: bool) -> Engine:
    def connect() -> sqlite3.Connection:
        connection = open_database(path, options)
        try:
            for setting in _settings_to_write(connection, is_new) if writing else ["query_only = ON"]:
                connection.execute(f"PRAGMA {setting}")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def begin(connection: Connection) -> None:
        """The driver would start no transaction for a read or a CREATE."""
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
        if writing:
            connection.info[Watch].begin()

    engine = create_engine("sqlite://", creator=connect, poolclass=NullPool)
    event.listen(engine, "begin", begin)
    return engine


def _settings_to_write(connection: sqlite3.Connection, is_new: bool) -> Iterator[str]:
    if connection.execute("PRAGMA journal_mode").fetchall() != [("wal",)]:
        # The switch writes one page. A killed run's journal of that would be rolled back into a backup.
        yield "journal_mode = MEMORY"
    if is_new:  # deleting then shrinks the file with no VACUUM, which could renumber users' own rows
        yield "auto_vacuum = FULL"
    yield from (
        "journal_mode = WAL",
        f"synchronous = {SYNCHRONOUS}",
        "foreign_keys = ON",
        "secure_delete = ON",
    )
