"""Noticing that a store was deleted, moved or replaced while it was being written, and harming nothing then.

SQLite finds a store's write-ahead log by its name. Left to itself, it would copy our log into whatever file
has taken the store's place.
"""

import contextlib
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from robfw.plugin.errors import InputError

_CHECKPOINT_SECONDS = 1.0
_PATIENCE_SECONDS = 0.3  # for another program's checkpoint to end
_RUNS = "SELECT id, experiment, started FROM robfw_runs ORDER BY id DESC"


class FileState(NamedTuple):
    identity: tuple[int, int]
    size: int
    modified: int


def file_state(path: Path) -> FileState | None:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return FileState((status.st_dev, status.st_ino), status.st_size, status.st_mtime_ns)


class Watch:
    """Makes a writer's checkpoints, each only once it has seen that the file is still the store."""

    def __init__(
        self, path: Path, writer: sqlite3.Connection, connect: Callable[[str], sqlite3.Connection]
    ) -> None:
        self._name, self._path, self._writer, self._connect = path, path.absolute(), writer, connect
        writer.execute("PRAGMA wal_autocheckpoint = 0")
        # The last connection to close makes a checkpoint, unless it is read-only like this one.
        self._reader = connect("mode=ro")
        self._reader.execute("PRAGMA user_version").fetchall()
        logs = (Path(f"{path.resolve()}-{suffix}") for suffix in ("wal", "shm"))
        self._logs = {log: file_state(log) for log in logs}
        self._state, self._last_run = file_state(path), _last_run(writer)
        self._data_version = _data_version(writer)
        self._changes, self._next_checkpoint = 0, 0.0
        self._fate: str | None = None

    def check(self) -> None:
        self._require_store()
        writer = self._writer
        is_due = writer.total_changes > self._changes and time.monotonic() >= self._next_checkpoint
        if is_due and not writer.in_transaction:
            last_run = _last_run(writer)
            _, logged, copied = writer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
            if logged == copied >= 0:  # a long query may hold some of it back
                self._changes, self._last_run = writer.total_changes, last_run
            if (state := file_state(self._path)) and self._state and state.identity == self._state.identity:
                self._state = state
            self._next_checkpoint = time.monotonic() + _CHECKPOINT_SECONDS

    def close(self, close_writer: Callable[[], None]) -> None:
        try:
            self._require_store()
        except InputError:
            with contextlib.suppress(sqlite3.Error):
                self._writer.rollback()
                if self._fate != "overwritten":  # the file that we have open may live on under another name
                    self._writer.execute("PRAGMA busy_timeout = 0")
                    self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            close_writer()
            self._reader.close()
            for log, ours in self._logs.items():
                if (state := file_state(log)) and ours and state.identity == ours.identity:
                    log.unlink()
            raise
        self._reader.close()
        close_writer()

    def _require_store(self) -> None:
        self._fate = self._fate or self._find_fate()
        if self._fate:
            raise InputError(
                f"the store {self._name} was {self._fate} while robfw was writing to it. "
                "robfw has stopped, and the same command carries on from what is there now."
            )

    def _find_fate(self) -> str | None:
        state = file_state(self._path)
        if state is None or self._state is None:
            return "deleted or moved"
        if state.identity != self._state.identity:
            return "replaced"
        if state != self._state:  # by a copy, or by the checkpoint of a user who adds tables of their own
            if not self._is_ours(self._state.size):
                time.sleep(_PATIENCE_SECONDS)
                if not self._is_ours(self._state.size):
                    return "overwritten"
            self._state = state
        return None

    def _is_ours(self, least_size: int) -> bool:
        """Whether the file itself, without the log, still has what we have put in it."""
        with contextlib.closing(self._connect("immutable=1")) as file, contextlib.suppress(sqlite3.Error):
            # An earlier copy of the store is smaller, and the store shrinks only by a user's own commit.
            has_shrunk = self._path.stat().st_size < least_size
            if not has_shrunk or _data_version(self._writer) != self._data_version:
                return self._last_run in file.execute(_RUNS).fetchall()
        return False


def _last_run(connection: sqlite3.Connection) -> object:
    has_runs = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'robfw_runs'").fetchall()
    return next(iter(connection.execute(f"{_RUNS} LIMIT 1").fetchall()), None) if has_runs else None


def _data_version(connection: sqlite3.Connection) -> object:
    return connection.execute("PRAGMA data_version").fetchall()
