"""A level as plain data, from which a worker rebuilds its plugin."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PluginKey = tuple[str, ...]  # tells one configured plugin from another


@dataclass(frozen=True, eq=False)
class PluginRef:
    """Enough to rebuild a plugin elsewhere, and to tell whether it is the same there."""

    kind: str
    plugin_name: str
    location: str  # of its class, as module:name
    given: Mapping[str, Any]  # its settings
    files: frozenset[Path]  # those that its settings name
    settings_hash: str
    code: str
    token: str  # of its revision
    stem: str  # its identity apart from its variant, which only probes can tell
    variant: str
    identity: str  # a hash of all that matters of it
    is_probed: bool
    left_out: tuple[str, ...]  # required settings that hold a stand-in, since a measure searches over them
    drops_incomplete: bool  # an estimator's `missing = "drop"`, which is no setting of its own
    has_own_problem: bool
    shares_stream: bool  # with its plugin's other levels, under `common_random_numbers`

    @property
    def key(self) -> PluginKey:
        return self.kind, self.plugin_name, self.settings_hash, *self.given


def combination_fields(factors: Sequence[PluginRef], plugins: Sequence[Any]) -> dict[str, Any]:
    """For a `Combination` of these levels' plugins. A probe may need only the first, which then stands in."""
    data, contamination, estimator, *_ = *plugins, plugins[-1], plugins[-1]
    return {
        "data": data,
        "contamination": contamination,
        "estimator": estimator,
        "left_out": tuple(key for each in factors for key in each.left_out),
        "drops_incomplete": any(each.drops_incomplete for each in factors),
        "common_random_numbers": factors[0].shares_stream,
    }
