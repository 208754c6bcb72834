"""One writer at a time. The system releases the lock however its holder ends, so none is ever stale."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from robfw.plugin.errors import InputError

_PATIENCE_SECONDS = 0.5  # outlasts `is_locked`


@contextlib.contextmanager
def locked(store: Path) -> Iterator[None]:
    try:
        held = filelock.FileLock(_lock_file(store)).acquire(timeout=_PATIENCE_SECONDS)
    except filelock.Timeout:
        raise InputError(
            f"another robfw command is writing to {store}. Wait for it to end, or name another --store."
        ) from None
    except OSError as error:
        raise InputError(f"cannot write beside the store {store}: {error.strerror}") from None
    with held:
        yield


def is_locked(store: Path) -> bool:
    if not _lock_file(store).exists():
        return False
    try:
        with filelock.FileLock(_lock_file(store), timeout=0):
            return False
    except OSError as error:  # on a read-only disk there is no telling
        return isinstance(error, filelock.Timeout)


def _lock_file(store: Path) -> Path:
    return Path(f"{store.resolve()}-lock")
