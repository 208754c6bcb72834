"""Compiling kernels with Numba."""

import contextlib
import gc
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from filelock import FileLock, Timeout
from numba.core import codegen, compiler, event
from numba.extending import register_jitable

import robfw

Function = TypeVar("Function", bound=Callable[..., Any])

_LONGEST_WAIT = 300  # seconds

if numba.config.DISABLE_JIT:
    raise robfw.RunError(
        "NUMBA_DISABLE_JIT is set, and this built-in plugin has no form that runs uncompiled. Unset it. "
        "To step through a compiled function of your own, call its py_func."
    )


class _LinkOnlyLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A helper's code, which is optimised and turned into machine code only as part of a kernel.

    Numba would do both at every level of calls, for all the levels below, and that is half of its time.
    """

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for own, shared in zip(self._final_module.functions, self._shared_module.functions, strict=True):
            if not own.is_declaration and own.linkage.name not in ("internal", "private"):
                own.linkage, shared.linkage = "available_externally", "linkonce_odr"


class _HelperCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        library = _LinkOnlyLibrary(self.state.targetctx.codegen(), function.__qualname__)
        if {"_final_module", "_shared_module"} <= vars(library).keys():  # or else compiling is only slower
            self.state.library = library
        return super().compile_extra(function)


_INNER = {
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": _HelperCompiler,
    "forceinline": False,  # or a helper would inherit it from whichever caller was compiled first
}
# Counting references to arrays costs more than the arithmetic on small samples, and makes threads collide.
_BORROWING = _INNER | {"_nrt": False}


def allocating(function: Function) -> Function:
    """A function that only kernels call, and that makes arrays or calls one that does."""
    return cast(Function, numba.njit(_nrt=True, **_INNER)(function))


def shared(function: Function) -> Function:
    """Such a function that Python calls too, uncompiled."""
    return cast(Function, register_jitable(_nrt=True, **_INNER)(function))


def helper(function: Function) -> Function:
    """A function that only kernels call, with strict floating point. It neither makes nor returns arrays."""
    return cast(Function, numba.njit(**_BORROWING)(function))


def vectorised(function: Function) -> Function:
    """A helper that may fuse a product with a sum."""
    return cast(Function, numba.njit(fastmath={"nsz", "contract"}, **_BORROWING)(function))


def inlined(function: Function) -> Function:
    """Such a helper that is always copied into its caller, whose loop can then vectorise."""
    return cast(
        Function, numba.njit(fastmath={"nsz", "contract"}, **_BORROWING | {"forceinline": True})(function)
    )


def reduction(function: Function) -> Function:
    """A helper whose sums may be reordered, and so vectorised. Infinities keep their meaning."""
    return cast(Function, numba.njit(fastmath={"reassoc", "nsz", "contract"}, **_BORROWING)(function))


def kernel(function: Function) -> Function:
    """A function that Python calls. It is compiled on first use and cached on disk."""
    # Numba's cache goes by this name and by this one file, so the name must carry the helpers' code.
    function.__qualname__ += f"_{robfw.module_fingerprint(function.__module__)[:12]}"
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with contextlib.suppress(RuntimeError):  # no folder for a cache can be written
        compiled.enable_caching()
    return cast(Function, compiled)


@contextlib.contextmanager
def compiling(what: str, main_kernel: Any) -> Iterator[None]:
    """Log a notice if anything is compiled inside the block. Other processes wait, and load the cache."""

    class Announcer(event.Listener):  # type: ignore[misc]
        announced = False

        def on_start(self, _: object) -> None:
            if not self.announced:
                self.announced = True
                logging.getLogger("robfw").info("Compiling %s. This is done once, and then cached.", what)

        def on_end(self, _: object) -> None:
            pass

    with contextlib.ExitStack() as stack:
        stack.enter_context(robfw.untimed())
        if folder := main_kernel.stats.cache_path:
            with contextlib.suppress(OSError, NotImplementedError):  # with no lock, the work is only repeated
                lock = FileLock(Path(folder) / f"{main_kernel.__name__}.lock", timeout=_LONGEST_WAIT)
                try:
                    stack.enter_context(lock)
                except Timeout:  # where there is no flock, a killed process leaves its marker behind
                    Path(lock.lock_file).unlink()
        if gc.isenabled():  # its passes over Numba's many new objects would take a tenth of the time
            gc.disable()
            stack.callback(gc.enable)
        stack.enter_context(event.install_listener("numba:compile", Announcer()))
        yield
