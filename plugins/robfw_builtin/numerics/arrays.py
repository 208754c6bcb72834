"""Making and copying the kernels' arrays."""

import numpy as np

from robfw import Floats
from robfw_builtin.numerics.compiled import inlined, shared
from robfw_builtin.numerics.lanes import CACHE_LINE, WIDTH


@shared
def padded_length(n: int) -> int:
    """Of an array for n rows that fills its last lanes, so that no loop ends in a slow remainder."""
    return n + -n % WIDTH


@shared
def on_cache_line(memory: Floats) -> Floats:
    """A view that begins on a cache line, and is a line shorter. A load across two takes twice as long."""
    skipped = -np.int64(memory.ctypes.data) // memory.itemsize % CACHE_LINE
    return memory[skipped : skipped + len(memory) - CACHE_LINE]


@shared
def aligned(size: int) -> Floats:
    """Zeros that begin on a cache line."""
    return on_cache_line(np.zeros(size + CACHE_LINE))


@inlined
def copy_into(target: np.ndarray, source: np.ndarray) -> None:
    """For contiguous arrays of one shape. Assigning to a slice takes Numba seconds to compile."""
    for i in range(source.size):
        target.flat[i] = source.flat[i]
