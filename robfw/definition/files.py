"""Data files for plugins that open a path for themselves."""

import atexit
import contextlib
import functools
import tempfile
from pathlib import Path

from pydantic.fields import FieldInfo

from robfw.plugin.file import File


def is_path(field: FieldInfo) -> bool:
    return field.annotation in (Path, Path | None)


def on_disk(file: File) -> str:
    """The file's own path if this machine has the same content there, or else that of a temporary copy."""
    with contextlib.suppress(OSError):
        if Path(file.path).read_bytes() == file.content:
            return file.path
    copy = Path(_copies().name) / file.digest / Path(file.path).name
    copy.parent.mkdir(exist_ok=True)
    copy.write_bytes(file.content)
    return str(copy)


@functools.cache
def _copies() -> "tempfile.TemporaryDirectory[str]":
    folder = tempfile.TemporaryDirectory(prefix="robfw-")
    atexit.register(folder.cleanup)
    return folder
