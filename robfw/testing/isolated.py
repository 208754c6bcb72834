"""Running checks in another process, so that a hang or a crash is one more failed check."""

import contextlib
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor, TimeoutError

from robfw.registry.configure import configure
from robfw.registry.local import LocalCode
from robfw.registry.registry import Registry
from robfw.testing import Check, Verdict, checks_of

_checks: list[Check] = []  # in the other process


def isolated_verdicts(
    code: LocalCode, kind: str, name: str, settings: Mapping[str, Any], names: list[str], timeout: float
) -> Iterator[Verdict]:
    """`names` are those of the plugin's checks."""
    pending = list(enumerate(names))
    while pending:
        executor = ProcessPoolExecutor(1)
        check = "prepare"
        try:
            ready = executor.submit(_load, code, kind, name, settings).result()  # compiling has no time limit
            if ready.status == "failed":
                yield ready
                return
            while pending:
                index, check = pending.pop(0)
                yield executor.submit(_run, index).result(timeout)
        except TimeoutError:
            yield Verdict(check, "failed", f"it was still running after {timeout:g} seconds")
        except BrokenProcessPool:
            yield Verdict(check, "failed", "it ended its process")
            if check == "prepare":
                return
        finally:
            executor.shutdown(kill_workers=True)


def _load(code: LocalCode, kind: str, name: str, settings: Mapping[str, Any]) -> Verdict:
    with contextlib.redirect_stdout(sys.stderr):
        plugin = configure(Registry(code).plugin(kind, name), settings)
        _checks[:] = checks_of(plugin)
        return Check(plugin, "prepare", plugin.prepare).verdict()


def _run(index: int) -> Verdict:
    with contextlib.redirect_stdout(sys.stderr):
        return _checks[index].verdict()
