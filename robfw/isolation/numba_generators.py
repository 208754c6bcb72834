"""The two generators behind `np.random` and `random` in compiled code, which NumPy's seed does not reach.

Numba's public way to seed them is a compiled function, which would cost each worker a compilation.
"""

import ctypes
from typing import Any

from robfw.machine.numba_import import when_numba_loads


class _State(ctypes.Structure):
    """Numba's `rnd_state_t`. Its own functions for copying one drop a waiting Normal deviate."""

    _fields_ = (
        ("index", ctypes.c_int),
        ("words", ctypes.c_uint * 624),
        ("has_gauss", ctypes.c_int),
        ("gauss", ctypes.c_double),
        ("is_initialized", ctypes.c_int),
    )


Saved = tuple[int | None, list[_State]]


class NumbaGenerators:
    """A plugin may import Numba in the middle of a call, so the latest seed waits for that."""

    def __init__(self) -> None:
        self._library: Any = None
        self._seed: int | None = None
        when_numba_loads(self._attach)

    def seed(self, seed: int | None) -> None:
        self._seed = seed
        if self._library and seed is not None:
            for number, address in enumerate(self._addresses()):
                self._library.rnd_seed(address, (seed >> 32 * number) % 2**32)

    def save(self) -> Saved:
        return self._seed, [_State.from_buffer_copy(_State.from_address(each)) for each in self._addresses()]

    def restore(self, saved: Saved) -> None:
        self._seed, states = saved
        if not states:
            self.seed(self._seed)
        for address, state in zip(self._addresses(), states, strict=False):
            ctypes.memmove(address, ctypes.byref(state), ctypes.sizeof(state))

    def _attach(self, numba: Any) -> None:
        self._library = numba._helperlib
        self.seed(self._seed)

    def _addresses(self) -> tuple[int, ...]:
        """Each thread has its own."""
        library = self._library
        return (library.rnd_get_np_state_ptr(), library.rnd_get_py_state_ptr()) if library else ()
