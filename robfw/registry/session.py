"""Values that a notebook or script has set on the user's modules. Workers import the files, and lack them."""

import contextlib
import functools
import importlib
import io
import pickle
import sys
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from robfw.identity.classes import sent_class
from robfw.identity.code import Source, closure, imported_by, read_source, source_fingerprint
from robfw.identity.modules import attribute_fingerprints, attributes_of, defines, find_module
from robfw.identity.objects import value_fingerprint
from robfw.identity.ownership import SHIPPED, is_users, tracked_file
from robfw.plugin.base import Plugin
from robfw.plugin.errors import InputError, describe
from robfw.registry.fresh import fresh_fingerprints
from robfw.registry.local import LocalCode
from robfw.registry.packed import Copier


@dataclass
class _Baseline:
    """A module's attributes as its import left them. The file may have been edited since."""

    spec: ModuleSpec | None  # a reload makes a new one
    fingerprints: dict[str, str]
    volatile: set[str] = field(default_factory=set)  # those that differ at every import, as a time does


_baselines: dict[str, _Baseline] = {}


@dataclass(frozen=True)
class SentValues:
    """What workers need in order to have the session's values."""

    pickled: bytes
    fingerprints: Mapping[str, str]  # by module

    def apply(self) -> None:
        values: dict[str, dict[str, Any]] = pickle.loads(self.pickled)
        # All are imported first, so that `from other import value` gets what it got in the session.
        modules = {name: importlib.import_module(name) for name in values}
        for name, attributes in values.items():
            for dotted, value in attributes.items():
                *owners, attribute = dotted.split(".")
                setattr(functools.reduce(getattr, owners, modules[name]), attribute, value)


class Session:
    """Make one before loading an experiment: what the loading imports cannot have been altered."""

    def __init__(self) -> None:
        self._earlier = set(sys.modules)
        self._values: dict[str, dict[str, Any]] = {}

    @property
    def names(self) -> list[str]:
        return [f"{module}.{name}" for module, values in self._values.items() for name in values]

    def examine(self, names: Iterable[str]) -> None:
        """Find the values that have been set on these modules."""
        modules = {
            name: sys.modules[name] for name in sorted(set(names) - set(self._values)) if _is_plain(name)
        }
        current = {name: attribute_fingerprints(module) for name, module in modules.items()}
        unknown = [
            name
            for name, module in modules.items()
            if name not in _baselines or _baselines[name].spec is not module.__spec__
        ]
        _baselines.update(_import_afresh([each for each in unknown if each in self._earlier], current))
        for name, module in modules.items():
            if name in unknown and name not in self._earlier:
                _baselines[name] = _Baseline(module.__spec__, current[name])
            self._values[name] = _altered(module, current[name], _baselines[name])

    def refuse_values_on(self, local: LocalCode) -> None:
        """A local file runs as a private copy, which nothing set on the session's own import would reach."""
        files = {Path(each.path) for each in local.sources}
        loaded = self._earlier if files else ()
        for name in [each for each in loaded if tracked_file(sys.modules.get(each)) in files]:
            apart = Session()
            with contextlib.suppress(InputError):  # an outdated import does no harm here
                apart.examine([name])
            if altered := [each for each in apart.names if "._" not in each]:  # private ones are caches
                raise InputError(
                    f"{altered[0]} is not what its file sets, and a file in plugins runs as it is written. "
                    f"Make the value a setting, or call importlib.reload({name})."
                )

    def fingerprint(self, module: str) -> str:
        """A hash of the values that have been set on it, which is empty if there are none."""
        self.examine([module])
        values = self._values.get(module)
        return _sendable(module, values, value_fingerprint) if values else ""

    def to_send(self) -> SentValues:
        """Call it once the plugins are configured. What they have cached by then was not set by the user."""
        for name, values in self._values.items():
            cached = attribute_fingerprints(sys.modules[name]).items()
            _baselines[name].fingerprints |= {key: each for key, each in cached if key not in values}
        altered = {name: values for name, values in self._values.items() if values}
        for name, values in altered.items():
            _sendable(name, values, _pickled)
        return SentValues(_pickled(altered), {name: self.fingerprint(name) for name in altered})


def modules_behind(classes: Iterable[type[Plugin]], local: LocalCode) -> set[str]:
    """The user's importable modules that these classes and local files import, at any depth."""
    roots = {name for each in local.sources for name in imported_by(each)}
    for cls in classes:
        sent = sent_class(cls)
        roots.update(sent.modules if sent else (base.__module__ for base in cls.__mro__))
    return set(closure(roots, _users_source))


def _users_source(name: str) -> Source | None:
    file = None if name.partition(".")[0] in (*SHIPPED, "__main__") else find_module(name)
    try:
        source = file and read_source(file)
        return source if source and source_fingerprint(source) else None
    except (OSError, SyntaxError, ValueError):  # a worker will report it
        return None


def _is_plain(name: str) -> bool:
    """Whether it is the user's, and was loaded as a worker would load it."""
    module = sys.modules.get(name)
    running = (frame for frame, _ in traceback.walk_stack(None) if frame.f_code.co_name == "<module>")
    if any(frame.f_globals.get("__name__") == name for frame in running):
        return False  # its import started this run, and importing it afresh would start another
    return is_users(module) and type(getattr(module, "__loader__", None)) is SourceFileLoader


def _import_afresh(names: list[str], current: Mapping[str, dict[str, str]]) -> dict[str, _Baseline]:
    first = fresh_fingerprints(names) if names else {}
    second = fresh_fingerprints(names) if any(first[name] != current[name] for name in first) else first
    baselines = {}
    for name in names:
        fresh = first.get(name, current[name])
        volatile = {key for key, each in second.get(name, fresh).items() if fresh.get(key) != each}
        baselines[name] = _Baseline(sys.modules[name].__spec__, dict(fresh), volatile)
    return baselines


def _altered(module: ModuleType, current: Mapping[str, str], baseline: _Baseline) -> dict[str, Any]:
    altered: dict[str, Any] = {}
    passed_over = set(baseline.volatile)
    for name, value in attributes_of(module):
        if baseline.fingerprints.get(name) == current[name] or {name, name.partition(".")[0]} & passed_over:
            continue
        if not defines(module, name, value):
            altered[name] = value
        elif name in baseline.fingerprints:
            raise InputError(
                f"{module.__name__}.{name} is not what its file now defines, and workers import the file. "
                f"Call importlib.reload({module.__name__}), or restart Python."
            )
        else:
            passed_over.add(name)  # a reload keeps what the file no longer defines
    return altered


def _pickled(value: Any) -> bytes:
    Copier(pickled := io.BytesIO()).dump(value)
    return pickled.getvalue()


def _sendable(module: str, values: Mapping[str, Any], convert: Any) -> Any:
    try:
        return convert(values)
    except Exception as error:
        names = ", ".join(f"{module}.{name}" for name in values)
        raise InputError(f"what was set on {names} cannot be sent to a worker: {describe(error)}") from error
