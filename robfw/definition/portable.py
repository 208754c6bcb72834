"""Rewriting an experiment's absolute paths, which its stored text and its levels' names would give away."""

import json
import tomllib
from dataclasses import replace
from typing import Any

from robfw.definition.experiment import Experiment
from robfw.definition.load import parse_experiment
from robfw.definition.path_settings import map_paths
from robfw.definition.text import as_text
from robfw.machine.paths import reveals_location, stored_name


def with_portable_paths(experiment: Experiment) -> Experiment:
    files = experiment.files
    renamed: dict[str, str] = {}

    def rename(path: str, _kind: type = str) -> str:
        if reveals_location(path, files.folder):
            renamed[path] = stored_name(files.location(path), files.folder)
        return renamed.get(path, path)

    document = tomllib.loads(experiment.text)
    if "plugins" in document:
        document["plugins"] = list(map(rename, document["plugins"]))
    for kind, tables in experiment.tables.items():
        for entries, table in zip(document.get(kind, []), tables, strict=False):
            entries |= map_paths(table.plugin, table.settings, rename)
            for key, levels in table.vary.items():
                for index, (name, value) in enumerate(levels):
                    entries["vary"][key][name or index] = map_paths(table.plugin, {key: value}, rename)[key]
    if not renamed:
        return experiment
    for entries in [*document.get("exclude", []), *document.get("precision", [])]:  # they name levels
        entries |= {key: _in_names(each, renamed) for key, each in entries.items()}

    if experiment.baseline:
        document["baseline"] = _in_names(experiment.baseline, renamed)

    text = experiment.text
    for old, new in renamed.items():
        for quoted in json.dumps(old, ensure_ascii=False), f"'{old}'":
            text = text.replace(quoted, json.dumps(new, ensure_ascii=False))
    if tomllib.loads(text) != document:  # the user's comments and layout are kept where that is simple
        text = as_text(document)
    listed = {renamed.get(path, path): module for path, module in experiment.local.files.items()}
    return parse_experiment(experiment.path, text, replace(experiment.local, files=listed))


def _in_names(value: Any, renamed: dict[str, str]) -> Any:
    if isinstance(value, list):
        return [_in_names(each, renamed) for each in value]
    for old in sorted(renamed, key=len, reverse=True) if isinstance(value, str) else ():
        value = value.replace(old, renamed[old])
    return value
