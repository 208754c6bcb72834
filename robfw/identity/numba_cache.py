"""A safe cache for the user's functions with `@njit(cache=True)`.

Numba compiles a function's helpers and globals into it, but checks its cache against one file only. The cache
also names the function's module, which for a local file is private, so a direct import must not share it.
"""

import functools
import sys
from types import FunctionType, ModuleType
from typing import Any

from robfw.identity.code import digest, module_fingerprint
from robfw.identity.modules import attribute_fingerprints, attributes_of
from robfw.identity.ownership import is_users
from robfw.machine.numba_import import when_numba_loads
from robfw.machine.scratch import scratch_folder


@functools.cache
def guard_numba_cache() -> None:
    when_numba_loads(_guard)


def _guard(numba: Any) -> None:
    """The guard rests on Numba's private parts. Without them, the cache lasts only as long as the process."""
    try:
        _add_locator(numba)
        is_guarded = numba.config.DISABLE_JIT or _is_guarded(numba)
    except Exception:
        is_guarded = False
    if not is_guarded:
        numba.config.CACHE_DIR, numba.config.CACHE_LOCATOR_CLASSES = str(scratch_folder()), ""


def _is_guarded(numba: Any) -> bool:
    """Whether Numba asks our locator where to cache a function. Nothing is compiled."""
    return bool(numba.njit(cache=True)(_canary).stats.cache_path == str(scratch_folder()))


def _canary() -> None:
    pass


class _Stamp:
    """Numba asks for it as the function is defined, but compares it only when the globals are complete."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __eq__(self, other: object) -> bool:
        return self._value() == other

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (self._value(),)

    def _value(self) -> str:
        """A hash of the code and values in the user's modules that can be reached from this one."""
        reached: dict[str, object] = {}
        pending: list[ModuleType | None] = [self._module]
        while pending:
            if (module := pending.pop()) and is_users(module) and module.__name__ not in reached:
                reached[module.__name__] = module_fingerprint(module.__name__), attribute_fingerprints(module)
                pending += [each for each in vars(module).values() if isinstance(each, ModuleType)]
                homes = (
                    getattr(each, "__module__", "") for _, each in attributes_of(module) if callable(each)
                )
                pending += map(sys.modules.get, homes)
        return digest(reached)


def _add_locator(numba: Any) -> None:
    caching = numba.core.caching
    usual, usual_init = list(caching.CacheImpl._locator_classes), caching.CacheImpl.__init__

    class Locator(caching._CacheLocator):  # type: ignore[misc, name-defined]
        def __init__(self, function: FunctionType, file: str) -> None:
            self._function = function
            self._py_file = file  # which Numba's warnings name
            found = (each.from_function(function, file) for each in usual if function is not _canary)
            self._usual = next(filter(None, found), None)

        @classmethod
        def from_function(cls, function: FunctionType, file: str) -> "Locator":
            return cls(function, file)

        def get_cache_path(self) -> str:
            """A local file need not be on this machine's disk."""
            return str(self._usual.get_cache_path() if self._usual else scratch_folder())

        def get_source_stamp(self) -> _Stamp:
            return _Stamp(sys.modules[self._function.__module__])

        def get_disambiguator(self) -> str:
            return f"{self._function.__code__.co_firstlineno}-{digest(self._function.__module__)[:8]}"

    def init(cache: Any, function: FunctionType) -> None:
        """NUMBA_CACHE_LOCATOR_CLASSES would take the place of our locator, so it holds only elsewhere."""
        chosen = getattr(numba.config, "CACHE_LOCATOR_CLASSES", "")
        if function is _canary or is_users(sys.modules.get(function.__module__)):
            cache._locator_classes, numba.config.CACHE_LOCATOR_CLASSES = [Locator], ""
        try:
            usual_init(cache, function)
        finally:
            numba.config.CACHE_LOCATOR_CLASSES = chosen

    caching.CacheImpl.__init__ = init
