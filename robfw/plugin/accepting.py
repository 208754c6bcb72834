"""What a sample may have beyond complete rows that count alike, and which plugins can honour it."""

from collections.abc import Collection, Iterable

from robfw.plugin.base import Plugin

_WORDS = {"missing": "missing cells", "weights": "weights", "groups": "groups of rows"}


def accepted_by(plugin: Plugin) -> Collection[str]:
    """Its `accepts`. That is read from the class, where pydantic leaves no setting of the same name."""
    declared = getattr(type(plugin), "accepts", ())
    if isinstance(declared, tuple):
        return declared
    if isinstance(declared, property):
        declared = plugin.accepts  # type: ignore[attr-defined]
    if isinstance(declared, str):
        return (declared,)
    return declared if isinstance(declared, set | frozenset | tuple | list) else ()


def refusal(plugin: Plugin, features: Iterable[str]) -> str | None:
    """Why the plugin cannot be handed a sample with these features, or None if it can."""
    # A contamination needs to know nothing of weights and groups, which `Sample.traced_to` carries over.
    accepted = (*accepted_by(plugin), *("weights", "groups") * (plugin.plugin_kind == "contamination"))
    if not (refused := [_WORDS[each] for each in features if each not in accepted]):
        return None
    who = f"the {plugin.plugin_kind} {getattr(plugin, 'name', type(plugin).__name__)}"
    return f"the sample has {' and '.join(refused)}, which {who} does not accept"
