"""The type of a setting that names a data file."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic_core import core_schema

from robfw.plugin.errors import InputError


@dataclass(frozen=True)
class File:
    """A file, read once when the setting is checked.

    Results depend on its content and not on its path, and workers get the content with their task.
    """

    path: str = field(compare=False)
    content: bytes = field(repr=False)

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

    @classmethod
    def read(cls, path: str, folder: Path = Path()) -> "File":
        location = folder / Path(path).expanduser()
        try:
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
