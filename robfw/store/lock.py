"""One writer at a time. The system releases the lock however its holder ends, so none is ever stale.

It is SQLite's own lock, on an empty database. That works wherever the store does, which `flock` does not.
"""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from robfw.plugin.errors import InputError
from robfw.store.connect import open_database
from robfw.store.log import companion

_PATIENCE_SECONDS = 0.5  # outlasts `is_locked`


@contextlib.contextmanager
def locked(store: Path) -> Iterator[None]:
    with contextlib.ExitStack() as held:
        try:
            _make_empty(file := companion(store, "lock"))
            lock = held.enter_context(contextlib.closing(open_database(file, "mode=rw", _PATIENCE_SECONDS)))
            # A write that is never committed. BEGIN alone would pass on a read-only file, with no lock.
            lock.executescript("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE; PRAGMA user_version = 1")
        except OSError as error:
            raise InputError(f"cannot write beside the store {store}: {error.strerror}") from None
        except sqlite3.Error as error:
            raise InputError(
                f"another robfw command is writing to {store}. Wait for it to end, or name another --store."
                if _is_busy(error)
                else f"cannot lock {file}: {error}. It must be writable, on a file system that has locks."
            ) from None
        yield


def is_locked(store: Path) -> bool:
    try:
        with contextlib.closing(open_database(companion(store, "lock"), "mode=ro", 0)) as lock:
            lock.execute("PRAGMA user_version")
    except sqlite3.Error as error:
        return _is_busy(error)
    return False


def _make_empty(file: Path) -> None:
    """Without opening one that exists, since closing it would release this process's lock."""
    with contextlib.suppress(FileExistsError):
        file.touch(exist_ok=False)
    if file.stat().st_size:  # robfw 0.2 left its host's name there
        os.truncate(file, 0)


def _is_busy(error: sqlite3.Error) -> bool:
    return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
