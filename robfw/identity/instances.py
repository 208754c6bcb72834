"""What a plugin instance holds beside its settings. A worker makes its own from those alone."""

import contextlib
import functools
from typing import Any

from robfw.identity.objects import shallow_fingerprint


def private_changes(plugin: Any) -> list[str]:
    """The attributes in which it differs from a new instance of its settings, prepared or not."""
    if not (held := _private_state(plugin)):
        return []
    fresh = plugin.replace()
    first, second = _private_state(fresh), _private_state(plugin.replace())
    # Of one that differs in every instance, as a clock's time does, only an assignment tells.
    unsteady = {name for name in held if first.get(name) != second.get(name)}
    changed = [
        name
        for name in held
        if (_is_assigned(plugin, name) if name in unsteady else held[name] != first.get(name))
    ]
    if changed:
        with contextlib.suppress(Exception):  # a worker will report it
            fresh.prepare()
    prepared = _private_state(fresh)
    return [
        name
        for name in changed
        if not (_is_assigned(fresh, name) if name in unsteady else held[name] == prepared.get(name))
    ]


def _is_assigned(plugin: Any, name: str) -> bool:
    """Since it was made. A copy has no record of that, so any of its attributes may have been."""
    return getattr(plugin, name, None) is not getattr(plugin, "__made_with__", {}).get(name)


def _private_state(plugin: Any) -> dict[str, str]:
    cls = type(plugin)
    declared = (name for name in cls.__private_attributes__ if hasattr(plugin, name))
    return {
        name: shallow_fingerprint(getattr(plugin, name))
        for name in (*declared, *vars(plugin))
        if name not in cls.model_fields
        and not isinstance(getattr(cls, name, None), functools.cached_property)
    }
