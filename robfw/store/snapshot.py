"""Reading a store through a copy, since even a reader folds a killed run's log into the file."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from robfw.plugin.errors import NO_ROOM, InputError
from robfw.store.connect import holds_store, writing
from robfw.store.lock import is_locked
from robfw.store.log import companion
from robfw.store.migrate import upgrade
from robfw.store.watch import file_state


@contextlib.contextmanager
def scratch_store() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="robfw-") as folder:
        yield Path(folder, "store.sqlite")


@contextlib.contextmanager
def snapshot(store: Path) -> Iterator[Path | None]:
    """A temporary copy in the current format, or None if the store's first run ended before it wrote."""
    with scratch_store() as copy:
        _copy_files(store, copy)
        try:
            if has_begun := holds_store(copy):
                with writing(copy) as connection, connection.begin():
                    upgrade(connection)
        except InputError as error:
            raise InputError(str(error).replace(str(copy), str(store))) from None
        yield copy if has_begun else None


def _copy_files(store: Path, copy: Path) -> None:
    try:
        if not store.is_file():
            raise InputError(f"there is no store at {store}")
        files = {store: copy, companion(store, "wal"): companion(copy, "wal")}
        before = {file: file_state(file) for file in files}
        for file in filter(before.get, files):
            shutil.copyfile(file, files[file])
    except OSError as error:
        if error.errno in NO_ROOM:
            raise
        raise InputError(f"cannot read the store {store}: {error.strerror}") from None
    if is_locked(store) or any(file_state(file) != state for file, state in before.items()):
        raise InputError(f"a robfw command is still writing to {store}. Wait for it to end, or leave it out.")
