"""Which plugins depend on each thing that a worker's code has used.

A use is laid to the module that made it, and not to the plugin that happened to be running. A module may keep
what it has read, and serve it to other plugins with no further sign.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import NamedTuple


class Dependant(NamedTuple):
    """A plugin, or one of its revisions by its token."""

    plugin: str
    revision: str | None = None


class Reach:
    """A growing graph. `on_reached` is told once of each node that a plugin comes to depend on."""

    def __init__(self, on_reached: Callable[[Dependant, Hashable], None]) -> None:
        self._on_reached = on_reached
        self._uses: dict[Hashable, set[Hashable]] = defaultdict(set)
        self._plugins: dict[Hashable, set[Dependant]] = defaultdict(set)

    def plugins_of(self, node: Hashable) -> list[Dependant]:
        return list(self._plugins[node])

    def add_use(self, user: Hashable, used: Hashable) -> None:
        if used not in self._uses[user]:
            self._uses[user].add(used)
            for plugin in self.plugins_of(user):
                self.add_root(plugin, used)

    def add_root(self, plugin: Dependant, root: Hashable) -> None:
        pending = [root]
        while pending:
            if plugin not in self._plugins[node := pending.pop()]:
                self._plugins[node].add(plugin)
                self._on_reached(plugin, node)
                pending += self._uses[node]
