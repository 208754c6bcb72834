"""Plugin classes from a notebook or script, which no worker can import, packed into a local module."""

import base64
import functools
import io
import pickle
from collections.abc import Sequence
from typing import Any

import cloudpickle

from robfw.plugin.base import PINNED_CODE, Plugin
from robfw.plugin.code import Source
from robfw.plugin.errors import InputError, describe
from robfw.registry.essence import class_fingerprint, is_importable
from robfw.registry.local import LocalCode
from robfw.registry.registry import KINDS

_PACKAGE, _SHOWN_AS = "_robfw_local_packed", "the classes given in Python"


class _Copier(cloudpickle.Pickler):  # type: ignore[misc]
    """Loading a class where it was defined would overwrite its methods, so each load makes a new class."""

    def reducer_override(self, value: Any) -> Any:
        if hasattr(type(value), "cache_info") and not is_importable(value):  # pickle would send only its name
            return _cached, (value.__wrapped__, value.cache_parameters())
        reduced = super().reducer_override(value)
        if isinstance(value, type) and isinstance(reduced, tuple) and len(reduced) > 2:
            make, (*arguments, _tracking_id, extra), *rest = reduced
            return make, (*arguments, None, extra), *rest
        return reduced


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def with_classes(local: LocalCode, classes: Sequence[type[Plugin]]) -> LocalCode:
    lines = ["import robfw", "from robfw.registry.packed import unpack"]
    for kind, (hook, _) in KINDS.items():
        packed = ", ".join(_packed(cls) for cls in classes if cls.plugin_kind == kind)
        lines += ["@robfw.hookimpl", f"def {hook}():", f"    return [{packed}]"]
    source = Source("\n".join(lines), f"<{_SHOWN_AS}>", is_package=False)
    return LocalCode(
        {**local.files, _SHOWN_AS: f"{_PACKAGE}.classes"}, {**local.folders, _PACKAGE: {"classes": source}}
    )


def unpack(pickled: str, fingerprint: str | None) -> type[Plugin]:
    cls: type[Plugin] = pickle.loads(base64.b64decode(pickled))
    if fingerprint:
        setattr(cls, PINNED_CODE, fingerprint)
    return cls


def _packed(cls: type[Plugin]) -> str:
    try:
        _Copier(pickled := io.BytesIO()).dump(cls)
        fingerprint = None if is_importable(cls) else class_fingerprint(cls)
    except Exception as error:
        raise InputError(
            f"{cls.__name__} uses something that cannot be sent to a worker: {describe(error)}"
        ) from error
    return f"unpack({base64.b64encode(pickled.getvalue()).decode()!r}, {fingerprint!r})"
