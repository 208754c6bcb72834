"""An experiment as a store has it: its levels in the file's order, and the means of its quantities."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from robfw.definition.experiment import FACTORS
from robfw.plugin.errors import InputError, suggest
from robfw.plugin.measures import AnyMeasure
from robfw.registry.registry import KINDS, Origin, Registry
from robfw.store.contents import list_experiments
from robfw.store.origins import stored_origin
from robfw.store.query import run_query


@dataclass(frozen=True, eq=False)
class StoredLevel:
    name: str
    label: str
    plugin: str
    params: Mapping[str, Any]
    origin: Origin = Origin.BUILT_IN
    short_names: Mapping[str, str | None] | None = None  # by varied setting. Format 1 did not keep them.

    @cached_property
    def varied(self) -> dict[str, Any]:
        """The settings that the name shows, in its order. A short name stands for its value."""
        if self.short_names is not None:
            return {key: name or self.params[key] for key, name in self.short_names.items()}
        shown = re.findall(r"(?:^\(|, )(\w+)=", self.name[len(self.label) :])
        return {key: self.params[key] for key in shown if key in self.params}

    def name_without(self, *settings: str) -> str:
        if not self.varied.keys() & settings:
            return self.name
        rest = ", ".join(f"{key}={shown(value)}" for key, value in self.varied.items() if key not in settings)
        return f"{self.label}({rest})" if rest else self.label


@dataclass(frozen=True)
class Mean:
    """A row of `summary`. `quantity` is None where the measure gave no value at all."""

    levels: Mapping[str, StoredLevel]
    quantity: str | None
    n: int | None
    mean: float | None
    mcse: float | None
    replicates: int
    failed: int
    missing: int


class StoredExperiment:
    def __init__(self, store: Path, name: str) -> None:
        self.store, self.name = store, name
        self.levels: dict[str, dict[str, StoredLevel]] = {kind: {} for kind in KINDS}
        for kind, level, label, plugin, params, origin, varied in self.rows(
            """SELECT kind, l.name, label, plugin, params, origin, varied FROM robfw_levels AS l
            JOIN robfw_experiments AS x ON x.id = l.experiment_id WHERE x.name = ? ORDER BY l.id"""
        ):
            origin, short_names = stored_origin(kind, plugin, origin), json.loads(varied or "null")
            stored = StoredLevel(level, label, plugin, json.loads(params), origin, short_names)
            self.levels[kind].setdefault(level, stored)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """The rows of a query whose one parameter is the experiment's name."""
        return run_query(self.store, sql, [self.name]).rows

    @cached_property
    def progress(self) -> dict[str, Any]:
        """Its row of `robfw experiments`."""
        columns, rows = list_experiments(self.store)
        return next(dict(zip(columns, row, strict=True)) for row in rows if row[0] == self.name)

    @property
    def unsettled_kinds(self) -> list[str]:
        """The factors that vary in the file, if the results so far may not show it."""
        is_finished = self.progress["state"] == "finished"
        return [] if is_finished else [kind for kind in FACTORS if len(self.levels[kind]) > 1]

    @cached_property
    def means(self) -> list[Mean]:
        """In the file's order."""
        ranks = [{name: rank for rank, name in enumerate(self.levels[kind])} for kind in KINDS]
        rows = self.rows(
            f"""SELECT {", ".join(KINDS)}, quantity, n, mean, mcse, replicates, failed, missing
            FROM summary WHERE experiment = ? ORDER BY quantity"""
        )
        rows.sort(key=lambda row: [rank[name] for rank, name in zip(ranks, row, strict=False)])
        return [
            Mean({kind: self.levels[kind][name] for kind, name in zip(KINDS, row, strict=False)}, *row[4:])
            for row in rows
        ]

    @cached_property
    def by_quantity(self) -> dict[tuple[str, str], list[Mean]]:
        """The means of each measure's label and quantity, with the combinations where it gave nothing."""
        grouped: dict[str, dict[str, list[Mean]]] = {
            each.label: {} for each in self.levels["measure"].values()
        }
        for each in self.means:
            if each.quantity is not None:
                grouped[each.levels["measure"].label][each.quantity] = []
        for each in self.means:
            lists = grouped[each.levels["measure"].label]
            for quantity in lists if each.quantity is None else [each.quantity]:
                lists[quantity].append(each)
        return {(label, name): lists[name] for label, lists in grouped.items() for name in sorted(lists)}


def stored_experiments(store: Path, only: str | None = None) -> list[StoredExperiment]:
    names = [name for (name,) in run_query(store, "SELECT name FROM robfw_experiments ORDER BY id").rows]
    if only is not None and only not in names:
        raise InputError(f"{store} has no experiment named {only!r}. {suggest(only, names)}")
    if not names:
        raise InputError(f"{store} holds no experiment")
    return [StoredExperiment(store, name) for name in names if only in (None, name)]


def measure_class(registry: Registry, level: StoredLevel) -> type[AnyMeasure]:
    """The base class stands in for a plugin that is not installed."""
    classes = {cls.name: cls for cls, _ in registry.listing() if issubclass(cls, AnyMeasure)}
    return classes[level.plugin] if registry.stands_for("measure", level.plugin, level.origin) else AnyMeasure


def shown(value: Any) -> str:
    """A setting's value, as in a level's name."""
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
