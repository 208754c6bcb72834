"""An experiment built in Python. It becomes a file's text and a local plugin, and runs like any other."""

import os
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from robfw.definition.experiment import NONE, Experiment
from robfw.definition.load import parse_experiment
from robfw.definition.text import as_text
from robfw.identity.instances import private_changes
from robfw.plugin.base import Plugin
from robfw.plugin.errors import InputError
from robfw.plugin.file import File
from robfw.registry.local import read_local_code
from robfw.registry.packed import with_classes
from robfw.registry.registry import KINDS, RESERVED_KEYS, Registry
from robfw.registry.shortcuts import estimator_class

BUILT_PATH = Path("experiment")  # names it in messages, and makes paths relative to the working folder


def built_experiment(definition: Mapping[str, Any]) -> Experiment:
    document, classes = _without_none(definition, definition), dict[type[Plugin], None]()
    for kind in KINDS.keys() & document.keys():
        tables = document[kind] if isinstance(document[kind], list | tuple) else [document[kind]]
        document[kind] = [_as_table(kind, table, classes) for table in tables]
    for key in {"exclude", "precision"} & document.keys():
        if isinstance(tables := document[key], list | tuple):
            document[key] = [
                _without_none(each, each) if isinstance(each, Mapping) else each for each in tables
            ]
    document = _as_toml(document, "")
    paths = document.get("plugins", [])
    if not isinstance(paths, list) or not all(isinstance(path, str) for path in paths):
        raise InputError(f"{BUILT_PATH}: plugins must be a list of files")
    local = read_local_code(paths, BUILT_PATH.parent)
    installed = {cls for cls, _ in Registry().listing()}
    own = sorted(
        (cls for cls in classes if cls not in installed), key=lambda cls: (cls.plugin_kind, cls.name)
    )
    local = with_classes(local, own) if own else local
    return parse_experiment(BUILT_PATH, as_text(document), local, installed.intersection(classes))


def _as_table(kind: str, table: object, classes: dict[type[Plugin], None]) -> dict[str, Any]:
    """Classes are replaced by their names, and gathered in `classes`."""
    entries = dict(table) if isinstance(table, Mapping) else {"use": table}
    use = entries.get("use")
    if kind == "estimator" and use == "python" and callable(entries.get("function")):
        use = entries.pop("function")
    if kind == "estimator" and callable(use) and not isinstance(use, type | Plugin):
        use = estimator_class(use, str(entries.get("label") or ""))
    if isinstance(use, Plugin):
        _refuse_private_state(use)
        entries = {key: value for key, value in use if key in use.model_fields_set} | entries
        use = type(use)
    if isinstance(use, type):
        if not issubclass(use, KINDS[kind][1]) or not isinstance(getattr(use, "name", None), str):
            raise InputError(f'{BUILT_PATH}: {use.__name__} is not a {kind} plugin with a name = "..."')
        classes[use] = None
        entries["use"] = use.name
    return _without_none(entries, RESERVED_KEYS)


def _refuse_private_state(plugin: Plugin) -> None:
    if names := private_changes(plugin):
        raise InputError(
            f"{BUILT_PATH}: this {type(plugin).__name__} has a value in {names[0]} that its settings do not "
            "give it, and a run makes each plugin from its settings. Make the value a setting. If it is only "
            "a cache, pass a new copy, which the plugin's replace() gives."
        )


def _without_none(entries: Mapping[str, Any], keys: Container[str]) -> dict[str, Any]:
    """For robfw's own keys None means unset. For a plugin's settings it is a value like any other."""
    return {key: value for key, value in entries.items() if value is not None or key not in keys}


def _as_toml(value: Any, key: str) -> Any:
    if value is None:
        return NONE
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(name): _as_toml(item, str(name)) for name, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_as_toml(item, key) for item in value]
    if isinstance(value, File | os.PathLike):
        return value.path if isinstance(value, File) else os.fspath(value)
    if not isinstance(value, str | int | float):
        raise InputError(
            f"{BUILT_PATH}: {key} holds {value!r:.60}, and can hold only numbers, text, lists and dicts"
        )
    return value
