"""Random streams that depend on the seed, the replicate and one plugin, and on nothing else."""

import contextlib
import hashlib
import random
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

_spare_bit_generators: list[np.random.MT19937] = []


@dataclass(frozen=True)
class Stream:
    seed: int
    replicate: int
    key: str

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self._entropy("generator"))

    @contextlib.contextmanager
    def isolating(self) -> Iterator[None]:
        """Seed NumPy's and Python's global generators for one plugin call, and then put them back.

        A plugin that draws from them is then repeatable, and one that seeds them affects no other.
        NumPy's handling of floating-point errors is likewise the plugin's own.
        """
        # Swapping NumPy's bit generator is ten times as quick as saving its state.
        outer, python_state = get_bit_generator(), random.getstate()
        own = _spare_bit_generators.pop() if _spare_bit_generators else np.random.MT19937()
        set_bit_generator(own)
        entropy = self._entropy("globals")
        np.random.seed(entropy % 2**32)  # noqa: NPY002
        random.seed(entropy)
        try:
            with np.errstate(all="warn", under="ignore"):
                yield
        finally:
            set_bit_generator(outer)
            _spare_bit_generators.append(own)
            random.setstate(python_state)

    def _entropy(self, use: str) -> int:
        text = f"{use} {self.seed} {self.replicate} {self.key}"
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:16], "big")
