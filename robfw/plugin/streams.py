"""Random streams that depend on the seed, the replicate and one plugin, and on nothing else."""

import contextlib
import hashlib
import random
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Stream:
    seed: int
    replicate: int
    key: str

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self._entropy("generator"))

    @contextlib.contextmanager
    def seeding_globals(self) -> Iterator[None]:
        """Seed NumPy's and Python's global generators for one plugin call, and then put them back.

        A plugin that draws from them is then repeatable, and one that seeds them affects no other.
        """
        numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
        entropy = self._entropy("globals")
        np.random.seed(entropy % 2**32)  # noqa: NPY002
        random.seed(entropy)
        try:
            yield
        finally:
            np.random.set_state(numpy_state)  # noqa: NPY002
            random.setstate(python_state)

    def _entropy(self, use: str) -> int:
        text = f"{use} {self.seed} {self.replicate} {self.key}"
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:16], "big")
