"""The code that a plugin class consists of, and its hashes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel

from robfw.identity.code import digest, module_fingerprint, module_sources

SENT_CLASS = "__robfw_sent__"  # the attribute that holds a class's `SentClass`


class SentClass(NamedTuple):
    """What stands in for the module of a class that was sent by value."""

    fingerprint: str
    modules: Sequence[str]  # those that its code refers to
    definitions: Sequence[str]  # the functions and classes that came with it


def plugin_key(cls: Any) -> str:
    return f"{cls.plugin_kind} {cls.name}"


def sent_class(cls: type) -> SentClass | None:
    return vars(cls).get(SENT_CLASS)


def defining_modules(cls: type) -> list[str]:
    """The modules of the class and its bases, outside the framework."""
    modules = dict.fromkeys(base.__module__ for base in cls.__mro__ if base not in BaseModel.__mro__)
    return [module for module in modules if module.partition(".")[0] != "robfw"]


def code_fingerprint(cls: type) -> str:
    """A hash of the class's code, which comments do not change."""
    sent = sent_class(cls)
    return sent.fingerprint if sent else digest(list(map(module_fingerprint, defining_modules(cls))))


def text_fingerprint(cls: type) -> str:
    """A hash of the code letter for letter. Stores have results under it, so it must never change."""
    if sent := sent_class(cls):
        return sent.fingerprint
    closures = map(module_sources, defining_modules(cls))
    return digest([digest({name: source.text for name, source in each.items()}) for each in closures])
