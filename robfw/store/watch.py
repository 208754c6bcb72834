"""Keeping a writer's log empty, and harming nothing if its store is deleted, moved or replaced meanwhile.

SQLite finds a store's write-ahead log by its name. Left to itself, it would copy our log into whatever file
has taken the store's place, and so would any other client once we have been killed.
"""

import contextlib
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from robfw.plugin.errors import InputError
from robfw.store.log import (
    Connect,
    companion,
    drop_note,
    file_version,
    logged_stamps,
    note_held_back,
    version_of,
)

_RETRY_SECONDS = 0.05  # between checkpoints that a query holds back
_PATIENCE_SECONDS = 0.3  # for another program's checkpoint to end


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
    """Stamps a writer's commits, and makes a checkpoint after each if the file is still the store."""

    def __init__(self, path: Path, writer: sqlite3.Connection, connect: Connect) -> None:
        self._name, self._path, self._writer, self._connect = path, path.absolute(), writer, connect
        writer.execute("PRAGMA wal_autocheckpoint = 0")
        # The last connection to close makes a checkpoint, unless it is read-only like this one.
        self._reader = connect("mode=ro")
        self._reader.execute("PRAGMA user_version").fetchall()
        self._logs = {log: file_state(log) for log in (companion(path, "wal"), companion(path, "shm"))}
        self._state = file_state(path)
        self._data_version = _pragma(writer, "data_version")
        self._before = version_of(writer), writer.total_changes
        self._stamp: int | None = None
        self._is_logged = True  # a killed run may have left commits
        self._next_checkpoint = 0.0
        self._fate: str | None = None

    def begin(self) -> None:
        """Call it once a transaction has begun."""
        self._before = version_of(self._writer), self._writer.total_changes

    def commit(self, commit: Callable[[], None]) -> None:
        self._require_store()
        writer, stamp = self._writer, None
        if writer.in_transaction and self._before != (version_of(writer), writer.total_changes):
            stamp = self._before[0].next_stamp()
            writer.execute(f"PRAGMA schema_version = {stamp}")
        commit()
        if stamp is not None:
            self._stamp, self._is_logged, self._next_checkpoint = stamp, True, 0.0
        self.check()

    def check(self) -> None:
        self._require_store()
        if self._is_logged and not self._writer.in_transaction and time.monotonic() >= self._next_checkpoint:
            self._is_logged = not self._empty_log()
            self._next_checkpoint = time.monotonic() + _RETRY_SECONDS

    def close(self, close_writer: Callable[[], None]) -> None:
        try:
            self._require_store()
        except InputError:
            with contextlib.suppress(sqlite3.Error):
                self._writer.rollback()
                if self._fate != "overwritten":  # the file that we have open may live on under another name
                    self._empty_log()
            close_writer()
            self._reader.close()
            drop_note(self._path)
            for log, ours in self._logs.items():
                if (state := file_state(log)) and ours and state.identity == ours.identity:
                    log.unlink()
            raise
        self._reader.close()
        close_writer()
        drop_note(self._path)

    def _empty_log(self) -> bool:
        """Waits for no query, and so fails while one needs the file as it was."""
        patience = _pragma(self._writer, "busy_timeout")
        _pragma(self._writer, "busy_timeout = 0")
        drop_note(self._path)
        try:
            [(is_held_back, _, copied)] = self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        finally:
            _pragma(self._writer, f"busy_timeout = {patience}")
        if is_held_back and copied == 0:
            note_held_back(self._path)
        return not is_held_back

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
        if state != self._state:  # by a copy, or by a checkpoint: ours, or that of a user with own tables
            if not self._is_ours():
                time.sleep(_PATIENCE_SECONDS)
                if not self._is_ours():
                    return "overwritten"
            self._state = state
        return None

    def _is_ours(self) -> bool:
        """Whether the file itself, without the log, is where the commits have brought it."""
        with contextlib.suppress(sqlite3.Error):
            file = file_version(self._connect)
            if stamps := logged_stamps(self._path):
                return file.stamp in stamps or file.leads_to(stamps[0])
            if _pragma(self._writer, "data_version") == self._data_version:  # nobody else has committed
                return file.stamp == self._stamp
            return file.stamp in (self._stamp, self._before[0].stamp, version_of(self._writer).stamp)
        return False


def _pragma(connection: sqlite3.Connection, text: str) -> object:
    return connection.execute(f"PRAGMA {text}").fetchall()[0][0]
