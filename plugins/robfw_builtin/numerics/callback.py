"""A function of one float, such as a penalty, as machine code that kernels call by address.

So the search is compiled and cached once for all penalties, and a new penalty compiles only its own lines.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.errors import NumbaError
from numba.extending import intrinsic

import robfw

_POINTER = types.CPointer(types.float64)
_SIGNATURE = types.void(_POINTER, _POINTER, types.int64, types.float64)


class Callback:
    """Applies a function of one float to a whole array."""

    def __init__(self, function: Callable[[float], float], what: str) -> None:
        try:
            scalar = numba.njit("float64(float64)", error_model="numpy")(
                getattr(function, "py_func", function)
            )
        except (NumbaError, TypeError) as error:
            raise robfw.InputError(
                f"Numba cannot compile the penalty's {what}. It must take one float, and use only "
                "arithmetic, math, NumPy and numbers held in local variables (not self)."
            ) from error

        def apply(distances: Any, out: Any, count: int, unit: float) -> None:
            for i in range(count):
                out[i] = scalar(distances[i] * unit)

        self._code = numba.cfunc(_SIGNATURE, error_model="numpy")(apply)
        self.address: int = self._code.address

    def __call__(self, distances: robfw.Floats) -> robfw.Floats:
        distances = np.ascontiguousarray(distances, dtype=np.float64)
        out, pointer = np.empty_like(distances), self._code.ctypes.argtypes[0]
        self._code.ctypes(distances.ctypes.data_as(pointer), out.ctypes.data_as(pointer), out.size, 1.0)
        return out


@intrinsic  # type: ignore[untyped-decorator]
def call(_: Any, address: Any, distances: Any, out: Any, count: Any, unit: Any) -> Any:
    """In a kernel: out[i] = function(distances[i] * unit) for i < count, on contiguous arrays."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        arrays = [context.make_array(signature.args[i])(context, builder, given[i]).data for i in (1, 2)]
        arguments = [*arrays, *given[3:]]
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in arguments])
        builder.call(builder.inttoptr(given[0], kind.as_pointer()), arguments)
        return context.get_dummy_value()

    return types.void(types.int64, distances, out, types.int64, types.float64), generate
