"""Showing `slope[2]` as `slope[income]`. Stored names keep their numbers, which every source shares."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from robfw.plugin import lookup
from robfw.plugin.base import Plugin
from robfw.plugin.factors import DataSource, Estimator

_ENTRY = re.compile(r"([a-z]+)\[([0-9]+(?:,[0-9]+)*)\]")  # also in raw_slope[0] and bias[slope[0]]


def columns_in(plugin: Plugin) -> Any:
    """A source's names of its columns, or for an estimator's parameters the first index that is a column."""
    with contextlib.suppress(Exception):  # a plugin's fault is reported where a result depends on it
        if isinstance(plugin, DataSource):
            return [str(name) for name, _ in plugin.axes() or ()]
        if isinstance(plugin, Estimator):
            problem = lookup.problem_of(plugin)
            own = {} if problem.has_clusters else {"slope" if problem.has_response else "scale": 0}
            return {"center": 1, "scatter": 1} | own
    return None


def with_names(quantity: str, names: Sequence[str] | None, firsts: Mapping[str, int] | None) -> str:
    """`names` and `firsts` are what `columns_in` gives for the source and the estimator."""

    def named(entry: re.Match[str]) -> str:
        stem, indices = entry[1], entry[2].split(",")
        first = (firsts or {}).get(stem, len(indices))
        if not names or any(int(each) >= len(names) for each in indices[first:]):
            return entry[0]
        return f"{stem}[{','.join([*indices[:first], *(names[int(each)] for each in indices[first:])])}]"

    return _ENTRY.sub(named, quantity)
