"""The plugins, views, queries, figures and commands on offer."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from enum import IntEnum
from importlib.metadata import entry_points
from types import ModuleType
from typing import Any

import pluggy

from robfw.plugin import hooks
from robfw.plugin.base import Plugin
from robfw.plugin.errors import InputError, describe, suggest
from robfw.plugin.factors import Contamination, DataSource, Estimator
from robfw.plugin.measures import AggregateMeasure, Measure, PopulationMeasure
from robfw.plugin.problem import Problem
from robfw.registry.local import NO_LOCAL_CODE, LocalCode, import_local_code

KINDS: dict[str, tuple[str, tuple[type[Plugin], ...]]] = {
    "data": ("robfw_data_sources", (DataSource,)),
    "contamination": ("robfw_contaminations", (Contamination,)),
    "estimator": ("robfw_estimators", (Estimator,)),
    "measure": ("robfw_measures", (Measure, PopulationMeasure, AggregateMeasure)),
}
# An experiment has no table of problems: its estimators declare them.
_CLASS_HOOKS = KINDS | {"problem": ("robfw_problems", (Problem,))}
BUILT_IN = "robfw"  # the provider of the plugins that come with it
RESERVED_KEYS = ("use", "label", "vary", "link")
_SQL_HOOKS = {"view": "robfw_views", "query": "robfw_queries"}
_FUNCTION_HOOKS = {"figure": "robfw_figures", "command": "robfw_commands"}  # slow, so called on demand

local_plugins: dict[tuple[str, str], type[Plugin]] = {}
"""By kind and name, those of the local files that were loaded last. A plugin has no registry to ask."""


class Origin(IntEnum):
    """Where an offer comes from, nearest to the user first. Stores keep these numbers."""

    LOCAL = 0
    PACKAGE = 1
    BUILT_IN = 2


class Registry:
    """Everything that installed distributions and these local files offer.

    A fault in a local file is an error. An installed plugin that is at fault goes into `broken`,
    and stops only what asks for it.

    Of offers with one name, a local one hides an installed one, and any other hides a built-in. So no
    new built-in or newly installed package can change what a name means in a user's study.
    """

    def __init__(self, local: LocalCode = NO_LOCAL_CODE, *, installed: bool = True) -> None:
        self.broken: dict[str, str] = {}
        self.versions: dict[str, str] = {}
        self._offers: dict[str, dict[str, dict[str, Any]]] = {
            kind: {} for kind in [*_CLASS_HOOKS, *_SQL_HOOKS]
        }
        self._managers: list[tuple[str, pluggy.PluginManager]] = []
        self._local = set(local.files)

        for point in sorted(entry_points(group="robfw") if installed else (), key=lambda point: point.value):
            provider = point.dist.name if point.dist else point.name
            try:
                self._add(provider, point.load())
            except (Exception, SystemExit) as error:
                self.broken[f"{provider} ({point.value})"] = describe(error)
            else:
                self.versions[provider] = point.dist.version if point.dist else ""
        for path, module in import_local_code(local).items():
            try:
                added = self._add(path, module)
            except Exception as error:
                cause = error if isinstance(error, InputError) else describe(error)
                raise InputError(f"{path}: {cause}") from error
            if not self._managers[-1][1].get_hookcallers(module):
                raise InputError(f"{path} offers nothing. Mark its robfw_* functions with @robfw.hookimpl.")
            for kind, name in added:
                self._only(kind, name)
        if local is not NO_LOCAL_CODE:
            offered = ((kind, name) for kind in _CLASS_HOOKS for name in self._offers[kind])
            local_plugins.clear()
            local_plugins.update(
                {key: self._only(*key) for key in offered if self.origin(*key) == Origin.LOCAL}
            )

    def plugin(self, kind: str, name: str) -> type[Plugin]:
        if name not in self._offers[kind]:
            other_kinds = [other for other in KINDS if name in self._offers[other]]
            hint = (
                f"It belongs in [[{other_kinds[0]}]]." if other_kinds else suggest(name, self._offers[kind])
            )
            raise InputError(f"there is no {kind} plugin named {name!r}. {hint}{self.faults()}")
        plugin: type[Plugin] = self._only(kind, name)
        return plugin

    def faults(self) -> str:
        """Sentences to end a message about a plugin that was not found."""
        return "".join(f" {provider} failed to load: {why}." for provider, why in self.broken.items())

    def listing(self) -> Iterator[tuple[type[Plugin], str]]:
        """Every plugin class that is not hidden, with its provider."""
        for kind in _CLASS_HOOKS:
            for name in sorted(self._offers[kind]):
                yield from ((plugin, provider) for provider, plugin in self._nearest(kind, name).items())

    def hidden(self, kind: str, name: str) -> list[str]:
        """The providers whose offer of this name gives way to another."""
        return [each for each in self._offers[kind][name] if each not in self._nearest(kind, name)]

    def origin(self, kind: str, name: str) -> Origin:
        """That of the offer in use."""
        return min(map(self._origin_of, self._offers[kind][name]))

    def stands_for(self, kind: str, name: str, origin: Origin) -> bool:
        """Whether it offers what a store has under this name, and not just a namesake that would yield."""
        return name in self._offers[kind] and self.origin(kind, name) <= origin

    def views(self) -> dict[str, str]:
        return {name: self._only("view", name) for name in self._offers["view"]}

    def queries(self) -> dict[str, str]:
        return {name: self._only("query", name) for name in self._offers["query"]}

    def functions(self, kind: str) -> dict[str, Callable[..., None]]:
        """The figures or the commands. A provider whose hook is at fault goes into `broken`."""
        hook = _FUNCTION_HOOKS[kind]
        self._offers[kind] = {}
        for provider, manager in self._managers:
            try:
                for named in getattr(manager.hook, hook)():
                    if not isinstance(named, Mapping) or not all(map(callable, named.values())):
                        raise InputError("it must return a dict from names to functions")
                    for name, function in named.items():
                        self._offers[kind].setdefault(name, {})[provider] = function
            except (Exception, SystemExit) as error:
                self.broken[f"{provider} ({hook})"] = describe(error)
        for name in list(self._offers[kind]):
            if len(offers := self._nearest(kind, name)) > 1:
                self.broken[f"the {kind} {name!r}"] = f"both {' and '.join(offers)} use that name"
                del self._offers[kind][name]
        return {name: self._only(kind, name) for name in self._offers[kind]}

    def _origin_of(self, provider: str) -> Origin:
        if provider in self._local:
            return Origin.LOCAL
        return Origin.BUILT_IN if provider == BUILT_IN else Origin.PACKAGE

    def _nearest(self, kind: str, name: str) -> dict[str, Any]:
        offers, nearest = self._offers[kind][name], self.origin(kind, name)
        return {provider: offer for provider, offer in offers.items() if self._origin_of(provider) == nearest}

    def _only(self, kind: str, name: str) -> Any:
        offers = self._nearest(kind, name)
        if len(offers) > 1:
            raise InputError(f"the {kind} name {name!r} is used by both {' and '.join(offers)}. Rename one.")
        return next(iter(offers.values()))

    def _add(self, provider: str, module: ModuleType) -> list[tuple[str, str]]:
        manager = _manager_of(module)
        offers = _offers_of(manager)
        self._managers.append((provider, manager))
        for (kind, name), offer in offers.items():
            by_provider = self._offers[kind].setdefault(name, {})
            if not any(offer is known for known in by_provider.values()):
                known_as = f"{provider} ({module.__name__})" if provider in by_provider else provider
                by_provider[known_as] = offer
        return list(offers)


def _manager_of(module: ModuleType) -> pluggy.PluginManager:
    """A manager for each module tells whose offer or fault it is."""
    manager = pluggy.PluginManager("robfw")
    manager.add_hookspecs(hooks)
    manager.register(module)
    known = [hook for hook, _ in _CLASS_HOOKS.values()] + [*_SQL_HOOKS.values(), *_FUNCTION_HOOKS.values()]
    for caller in manager.get_hookcallers(module) or []:
        if not caller.has_spec() and not all(impl.optionalhook for impl in caller.get_hookimpls()):
            raise InputError(f"{caller.name} is not a hook. {suggest(caller.name, known)}")
    return manager


def _offers_of(manager: pluggy.PluginManager) -> dict[tuple[str, str], Any]:
    offers: dict[tuple[str, str], Any] = {}
    for kind, (hook, bases) in _CLASS_HOOKS.items():
        for classes in getattr(manager.hook, hook)():
            if isinstance(classes, type | Plugin):
                raise InputError(f"{hook} must return a list of classes")
            for plugin in classes:
                _check_class(plugin, hook, bases)
                if offers.setdefault((kind, plugin.name), plugin) is not plugin:
                    raise InputError(f"two {kind} classes have the name {plugin.name!r}. Rename one.")
    for kind, hook in _SQL_HOOKS.items():
        for named in getattr(manager.hook, hook)():
            if not isinstance(named, Mapping) or not all(isinstance(sql, str) for sql in named.values()):
                raise InputError(f"{hook} must return a dict from names to SQL")
            offers |= {(kind, name): sql for name, sql in named.items()}
    return offers


def _check_class(plugin: Any, hook: str, bases: tuple[type[Plugin], ...]) -> None:
    if not (isinstance(plugin, type) and issubclass(plugin, bases)):
        wanted = " or ".join(f"robfw.{base.__name__}" for base in bases)
        raise InputError(f"{hook} must return subclasses of {wanted}, not {plugin!r}")
    if not isinstance(getattr(plugin, "name", None), str):
        raise InputError(f'{plugin.__name__} has no name. Give it one: name = "...", with no annotation.')
    if inspect.isabstract(plugin):
        raise InputError(f"{plugin.__name__} must define {', '.join(sorted(plugin.__abstractmethods__))}")
    taken = [*RESERVED_KEYS, *(name for base in bases if issubclass(plugin, base) for name in dir(base))]
    settings = (key for key in plugin.model_fields if key != "problem")  # which an adapter's user may choose
    if reserved := [key for key in settings if key in taken or key == "plugin_kind"]:
        raise InputError(
            f"{plugin.__name__} has a setting named {reserved[0]}, a name that robfw uses itself"
        )
