"""The type of a setting that names a data file."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from pydantic_core import core_schema

from robfw.machine.scratch import scratch_folder
from robfw.plugin.errors import InputError


@dataclass(frozen=True)
class File:
    """The type of a setting that names a file. The file is read once, when the setting is checked.

    Results depend on its content and not on its path, and workers get the content with their task.
    Use its `content` or `text()`, or give it to whatever takes a path: `open(file)`, `np.load(file)`.
    """

    MAX_BYTES: ClassVar[int] = 1_000_000_000  # SQLite's limit on one value, and a store keeps a file as one

    path: str = field(compare=False)
    content: bytes = field(repr=False)
    location: Path | None = field(default=None, compare=False, repr=False)  # if not `path` itself

    def __fspath__(self) -> str:
        """The file's own place if this machine has the same content there, or else a temporary copy's."""
        location = self.location or Path(self.path).expanduser()
        if self._is_at(location):
            return str(location)
        copy = scratch_folder() / self.digest / location.name
        if not self._is_at(copy):
            copy.parent.mkdir(exist_ok=True)
            copy.write_bytes(self.content)
        return str(copy)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    def text(self) -> str:
        """The content as UTF-8, with or without a byte-order mark."""
        try:
            return self.content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise InputError(f"{self.path} is not UTF-8 text (line {line}). Save it as UTF-8.") from None

    def _is_at(self, place: Path) -> bool:
        try:
            return place.read_bytes() == self.content
        except OSError:
            return False

    @classmethod
    def read(cls, path: str, folder: Path = Path()) -> "File":
        location = folder / Path(path).expanduser()
        try:
            if location.stat().st_size > cls.MAX_BYTES:
                raise InputError(f"{location} holds over {cls.MAX_BYTES:,} bytes, the most that robfw reads")
            return cls(path, location.read_bytes())
        except OSError as error:
            raise InputError(f"cannot read {location}: {error.strerror}") from None

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        def validate(value: object, info: core_schema.ValidationInfo) -> File:
            if isinstance(value, File):
                return value
            if not isinstance(value, str | os.PathLike):
                raise ValueError("must be a path, in quotes")
            read: FileReader = info.context or cls.read
            return read(os.fspath(value))

        return core_schema.with_info_plain_validator_function(validate)


FileReader = Callable[[str], File]
