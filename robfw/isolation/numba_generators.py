"""The two generators behind `np.random` and `random` in compiled code, which NumPy's seed does not reach.

Numba's public interface can seed them and draw from them, in compiled code only, and cannot copy their state.
"""

import functools
import inspect
import random
import secrets
import sys
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from robfw.identity.ownership import SHIPPED
from robfw.machine.numba_import import when_numba_compiles

_SEEDS = 2**32  # how many each generator takes
_GO_BETWEENS = {"numba", "llvmlite", "robfw", *sys.stdlib_module_names}  # between compiled code and us


class Seeds(NamedTuple):
    numpy: int
    python: int


def _seed(numpy: int, python: int) -> None:
    np.random.seed(numpy)  # noqa: NPY002
    random.seed(python)


def _bookmark(numpy: int, python: int) -> tuple[int, int]:
    """The same seed for a generator that nothing has drawn from, and for any other a seed that it draws."""
    drawn = np.random.random(), random.random()  # noqa: NPY002
    np.random.seed(numpy)  # noqa: NPY002
    random.seed(python)
    return (
        numpy if np.random.random() == drawn[0] else int(drawn[0] * _SEEDS),  # noqa: NPY002
        python if random.random() == drawn[1] else int(drawn[1] * _SEEDS),
    )


class NumbaGenerators:
    """It idles until code that is not built in compiles, since no built-in draws from these generators.

    That may be in the middle of a plugin's call, so the latest seeds wait for it.
    """

    def __init__(self) -> None:
        self._seeds = Seeds(secrets.randbelow(_SEEDS), secrets.randbelow(_SEEDS))
        self._is_needed = "numba" in sys.modules  # then anything may have been compiled
        when_numba_compiles(self._on_compiling)

    def seed(self, entropy: int) -> None:
        self.resume(Seeds(entropy % _SEEDS, entropy // _SEEDS % _SEEDS))

    def pause(self) -> Seeds:
        """Where `resume` should carry on. It spoils the present state."""
        return Seeds(*_compiled(_bookmark)(*self._seeds)) if self._is_compiled else self._seeds

    def resume(self, seeds: Seeds) -> None:
        self._seeds = seeds
        if self._is_compiled:
            _compiled(_seed)(*seeds)

    @property
    def _is_compiled(self) -> bool:
        return self._is_needed and not sys.modules["numba"].config.DISABLE_JIT

    def _on_compiling(self) -> None:
        if not self._is_needed and _package_that_compiles() not in SHIPPED:
            self._is_needed = True
            self.resume(self._seeds)


@functools.cache
def _compiled(function: Callable[[int, int], Any]) -> Any:
    compile_ = functools.partial(sys.modules["numba"].njit, "(int64, int64)")
    try:
        return compile_(cache=True)(function)
    except RuntimeError:  # there is no folder to cache it in
        return compile_()(function)


def _package_that_compiles() -> str | None:
    frames = traceback.walk_stack(inspect.currentframe())
    packages = (frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in frames)
    return next((each for each in packages if each not in _GO_BETWEENS), None)
