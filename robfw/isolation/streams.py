"""Random streams that depend on the seed, the replicate and one plugin, and on nothing else."""

import hashlib
import random
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from robfw.isolation.forks import call_plugin
from robfw.isolation.numba_generators import NumbaGenerators

Returned = TypeVar("Returned")

_spare_bit_generators: list[np.random.MT19937] = []
_numba_generators = NumbaGenerators()


class Stream(NamedTuple):
    seed: int
    replicate: int
    key: str

    def generator(self) -> np.random.Generator:
        words = np.frombuffer(self.entropy("generator")[::-1], "<u4")  # as NumPy would cut the number up
        return np.random.Generator(np.random.PCG64(words))

    def entropy(self, use: str) -> bytes:
        return hashlib.sha256(f"{use} {self.seed} {self.replicate} {self.key}".encode()).digest()[:16]


class Isolation:
    """Lends NumPy's, Numba's and Python's global generators to plugin calls, and on exit puts them back.

    A plugin that draws from them is then repeatable, and one that seeds them affects no other. Saving them
    costs more than seeding them, so it waits for the first call and serves all that follow.

    Numba's cannot be saved, so if the caller has drawn from them they go on from a new seed. That happens
    with or without a call, so that a measure's draws do not depend on whether another has made the fit.
    """

    _own: np.random.MT19937 | None = None

    def __enter__(self) -> Self:
        self._numba_seeds = _numba_generators.pause()
        return self

    def __exit__(self, *_: object) -> None:
        _numba_generators.resume(self._numba_seeds)
        if self._own is not None:
            set_bit_generator(self._outer)
            random.setstate(self._python_state)
            _spare_bit_generators.append(self._own)
            self._own = None

    def call(self, stream: Stream, function: Callable[..., Returned], *arguments: Any) -> Returned:
        """Call with the global generators seeded from `stream`, and NumPy's default handling of errors."""
        if self._own is None:
            # Swapping NumPy's bit generator is ten times as quick as saving its state.
            self._outer, self._python_state = get_bit_generator(), random.getstate()
            self._own = _spare_bit_generators.pop() if _spare_bit_generators else np.random.MT19937()
        set_bit_generator(self._own)
        entropy = int.from_bytes(stream.entropy("globals"))
        np.random.seed(entropy % 2**32)  # noqa: NPY002
        random.seed(entropy)
        _numba_generators.seed(entropy)
        with np.errstate(all="warn", under="ignore"):
            return call_plugin(function, *arguments)
