"""Compiling kernels with Numba."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numba
from numba.core import event

import robfw

Function = TypeVar("Function", bound=Callable[..., Any])

_HELPER = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def helper(function: Function) -> Function:
    """A function that only kernels call, with strict floating point."""
    return cast(Function, numba.njit(**_HELPER)(function))


def vectorised(function: Function) -> Function:
    """A helper that may fuse a product with a sum."""
    return cast(Function, numba.njit(fastmath={"nsz", "contract"}, **_HELPER)(function))


def inlined(function: Function) -> Function:
    """Such a helper that is always copied into its caller, whose loop can then vectorise."""
    return cast(Function, numba.njit(fastmath={"nsz", "contract"}, forceinline=True, **_HELPER)(function))


def reduction(function: Function) -> Function:
    """A helper whose sums may be reordered, and so vectorised. Infinities keep their meaning."""
    return cast(Function, numba.njit(fastmath={"reassoc", "nsz", "contract"}, **_HELPER)(function))


def kernel(function: Function) -> Function:
    """A function that Python calls. It is compiled on first use and cached on disk."""
    # Numba's cache goes by this name and by this one file, so the name must carry the helpers' code.
    function.__qualname__ += f"_{robfw.module_fingerprint(function.__module__)[:12]}"
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


@contextlib.contextmanager
def announcing(what: str) -> Iterator[None]:
    """Log a notice if anything has to be compiled inside the block."""

    class Announcer(event.Listener):  # type: ignore[misc]
        announced = False

        def on_start(self, _: object) -> None:
            if not self.announced:
                self.announced = True
                logging.getLogger("robfw").info("Compiling %s. This is done once, and then cached.", what)

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Announcer()):
        yield
