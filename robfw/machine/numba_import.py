"""Acting when Numba is imported, or compiles. robfw does not import it, since every worker would pay."""

import sys
from collections.abc import Callable
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_actions: list[Callable[[Any], None]] = []


def when_numba_loads(action: Callable[[Any], None]) -> None:
    """Call `action` with the module `numba`, now if it is there."""
    if numba := sys.modules.get("numba"):
        action(numba)
        return
    if not _actions:
        sys.meta_path.insert(0, _Finder())
    _actions.append(action)


def when_numba_compiles(action: Callable[[], None]) -> None:
    """Call `action` each time that Numba is about to compile a function, or to load one from its cache."""

    def listen(numba: Any) -> None:
        class Listener(numba.core.event.Listener):  # type: ignore[misc]
            def on_start(self, _: object) -> None:
                action()

            def on_end(self, _: object) -> None:
                pass

        # Numba takes this lock while it makes its target context too, and code that an action compiled then
        # would go to a second context, which is dropped. Decorating a function makes the context now.
        numba.njit(lambda: None)
        numba.core.event.register("numba:compiler_lock", Listener())

    when_numba_loads(listen)


class _Finder(MetaPathFinder):
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if fullname != "numba" or not (spec := PathFinder.find_spec(fullname)) or not spec.loader:
            return None
        execute = spec.loader.exec_module

        def execute_and_act(module: ModuleType) -> None:
            execute(module)
            for action in _actions:
                action(module)

        spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec
