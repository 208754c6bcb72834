"""Loading packed classes. Stores keep them for good, so robfw's objects are found by name, not by module."""

import base64
import functools
import io
import os
import pickle
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import create_model, model_validator

from robfw.identity.classes import SENT_CLASS, SentClass
from robfw.machine.user import recall_private
from robfw.plugin.arrays import as_rows
from robfw.plugin.base import Plugin
from robfw.plugin.factors import checked


def cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


STORED_NAMES = {"cached": cached, "checked": checked, "_cached": cached, "as_rows": as_rows}
"""What pickles may name beside robfw's public names. Only those of format 1 have the last two."""


def unpack(
    paths: Mapping[str, str],
    pickled: str | bytes,
    fingerprint: str | None,
    modules: Sequence[str] = (),
    definitions: Sequence[str] = (),
) -> type[Plugin]:
    """Stores hold the arguments after `paths`, so their order is part of the format."""
    cls: type[Plugin] = _Unpacker(pickled, paths).load()
    if fingerprint:
        setattr(cls, SENT_CLASS, SentClass(fingerprint, modules, definitions))
    return cls


def unpack_withheld(
    sent: Mapping[str, bytes],
    paths: Mapping[str, str],
    key: str,
    outline: tuple[str, str, Sequence[str]],
    *description: Any,
) -> type[Plugin]:
    """A class whose pickle a store knows only by its hash. A run sends it along, and its owner keeps it."""
    if pickled := sent.get(key) or recall_private(key):
        return unpack(paths, pickled, *description)
    return _stand_in(*outline)


def _stand_in(base: str, name: str, settings: Sequence[str]) -> type[Plugin]:
    """A class that refuses to be used, so that the experiment's other levels can still be replayed."""

    def refuse(_: object) -> None:
        raise ValueError(
            f"{name} was given in Python and uses data, which a store does not keep. Whoever has the data "
            "can replay it, after running the experiment again on this machine."
        )

    fields: dict[str, Any] = dict.fromkeys(settings, (Any, None))
    refusal: Any = model_validator(mode="before")(staticmethod(refuse))
    cls: type[Plugin] = create_model(
        "Withheld", __base__=lasting("robfw", base), __validators__={"_refuse": refusal}, **fields
    )
    cls.name, cls.__abstractmethods__ = name, frozenset()
    return cls


def lasting(module: str, name: str) -> Any:
    """The object of robfw's that goes by this name wherever it is defined, or None."""
    if module.partition(".")[0] != "robfw":
        return None
    package = sys.modules["robfw"]  # loaded before any of its rooms
    return getattr(package, name) if name in package.__all__ else STORED_NAMES.get(name)


class _Unpacker(pickle.Unpickler):
    def __init__(self, pickled: str | bytes, paths: Mapping[str, str]) -> None:
        super().__init__(io.BytesIO(base64.b64decode(pickled) if isinstance(pickled, str) else pickled))
        self._paths = paths

    def find_class(self, module: str, name: str) -> Any:
        return lasting(module, name) or super().find_class(module, name)

    def persistent_load(self, reference: tuple[bytes, bool]) -> str | Path:
        name, is_path = reference
        location = self._paths[os.fsdecode(name)]
        return Path(location) if is_path else location
