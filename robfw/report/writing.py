"""Writing a file that the user has named."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from robfw.plugin.errors import InputError


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make the file's folder, and put whatever goes wrong with the disk into one sentence."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(f"cannot write {error.filename or path}: {error.strerror}") from None
