"""The plugins on offer, with their settings."""

import inspect
from typing import Any

from pydantic.fields import FieldInfo

from robfw.plugin.base import Plugin
from robfw.plugin.errors import InputError, suggest
from robfw.registry.configure import show
from robfw.registry.registry import BUILT_IN, KINDS, Registry
from robfw.report.formats import as_table


def list_plugins(registry: Registry) -> str:
    lines = []
    for kind in (*KINDS, "problem"):
        lines.append(_heading(kind))
        for plugin, provider in registry.listing():
            if plugin.plugin_kind == kind:
                origin = "" if provider == BUILT_IN else f" (from {origin_of(registry, plugin, provider)})"
                lines.append(f"  {plugin.name}{origin}: {_about(plugin).partition(chr(10))[0]}")
                if settings := [_brief(key, field) for key, field in plugin.model_fields.items()]:
                    lines.append(f"      {', '.join(settings)}")
        lines.append("")
    lines.append(f"Named queries: {', '.join(registry.queries())}")
    lines += [
        f"{kind.capitalize()}s: {', '.join(registry.functions(kind))}" for kind in ("figure", "command")
    ]
    lines += [f"Failed to load {provider}: {why}" for provider, why in registry.broken.items()]
    return "\n".join([*lines, "`robfw plugins NAME` explains one plugin's settings.\n"])


def describe_plugin(registry: Registry, name: str) -> str:
    blocks = []
    for plugin, provider in registry.listing():
        if plugin.name == name:
            rows = [
                (key, "required" if field.is_required() else default_of(field), field.description)
                for key, field in plugin.model_fields.items()
            ]
            settings = as_table(["setting", "default", "meaning"], rows) if rows else "It has no settings.\n"
            title = f"{_heading(plugin.plugin_kind)} {name}, from {origin_of(registry, plugin, provider)}"
            blocks.append(f"{title}\n\n{_about(plugin)}\n\n{settings}")
    if not blocks:
        names = (plugin.name for plugin, _ in registry.listing())
        raise InputError(f"there is no plugin named {name!r}. {suggest(name, names)}")
    return "\n".join(blocks)


def origin_of(registry: Registry, plugin: type[Plugin], provider: str) -> str:
    """Its provider, with those whose plugin of that name it hides."""
    hidden = registry.hidden(plugin.plugin_kind, plugin.name)
    others = ("the built-in one" if each == BUILT_IN else f"that of {each}" for each in hidden)
    return f"{provider}, in place of {' and '.join(others)}" if hidden else provider


def _heading(kind: str) -> str:
    return f"[[{kind}]]" if kind in KINDS else kind


def _about(plugin: type[Plugin]) -> str:
    return inspect.cleandoc(plugin.__doc__ or "")


def _brief(key: str, field: FieldInfo) -> str:
    if field.is_required():
        return key
    return f"[{key}]" if field.default is None else f"[{key} = {default_of(field)}]"


def default_of(field: FieldInfo) -> str:
    default: Any = field.default
    return "unset" if default is None else "computed" if field.default_factory else show(default)
