"""One check, and what counts as passing it."""

import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np

from robfw.identity.probes import output_hash
from robfw.isolation.streams import Isolation, Stream
from robfw.plugin import values
from robfw.plugin.base import Plugin
from robfw.plugin.errors import ExactFitWarning, NotApplicable, PluginError, describe

Made = TypeVar("Made")


class Remark(Exception):
    """Ends a check with something that the plugin's author should know, but that may be by design."""


@dataclass(frozen=True)
class Verdict:
    check: str
    status: Literal["passed", "noted", "failed"]
    message: str = ""


@dataclass(frozen=True)
class Check:
    """Calling it raises if the plugin fails."""

    plugin: Plugin
    name: str
    run: Callable[[], object]

    def __call__(self) -> Verdict:
        with warnings.catch_warnings(record=True, action="always") as caught:
            warnings.simplefilter("ignore", ExactFitWarning)  # the hard inputs have ties on purpose
            try:
                self.run()
            except (Remark, NotApplicable) as remark:
                return Verdict(self.name, "noted", str(remark))
        if caught:
            return Verdict(self.name, "noted", f"it warns: {caught[0].message}")
        return Verdict(self.name, "passed")

    def verdict(self) -> Verdict:
        try:
            return self()
        except _Fault as fault:
            return Verdict(self.name, "failed", str(fault))
        except (Exception, SystemExit) as error:
            return Verdict(self.name, "failed", describe(error) + _place(error))


class _Fault(AssertionError):
    pass


def require(condition: object, fault: str) -> None:
    """Fail the check that is running, with these words, unless the condition holds."""
    if not condition:
        raise _Fault(fault)


def or_refusal(make: Callable[[], Made]) -> Made:
    """A hard input may be refused, with a ValueError that is meant and is no accident of the arithmetic."""
    try:
        return make()
    except (ValueError, PluginError) as raised:
        error = raised.__cause__ if isinstance(raised, PluginError) else raised
        if not isinstance(error, ValueError) or isinstance(error, np.linalg.LinAlgError):
            raise
        frame = traceback.extract_tb(error.__traceback__)[-1]
        is_invalid_result = Path(frame.filename).parent == Path(values.__file__).parent
        if is_invalid_result or not (frame.line or "raise").startswith("raise"):
            raise
        raise Remark(f"it refuses: {error}") from error


def require_repeatable(make: Callable[[np.random.Generator], object]) -> None:
    """The same `rng` must give the same result, whatever was called before and whatever the globals hold."""
    results = []
    for call, seed in enumerate([0, 1, 0, 0]):
        with Isolation() as isolation:
            made = isolation.call(Stream(0, call, "check"), make, np.random.default_rng(seed))
        results.append(output_hash(made))
    require(
        results[0] == results[2] == results[3],
        "the same rng gave different results. Draw only from rng, and keep nothing between calls.",
    )


def _place(error: BaseException) -> str:
    """The last line of the plugin's own code that was running."""
    frames = traceback.extract_tb(
        (error.__cause__ if isinstance(error, PluginError) and error.__cause__ else error).__traceback__
    )
    framework = Path(values.__file__).parents[1]
    outside = [frame for frame in frames if not Path(frame.filename).is_relative_to(framework)]
    own = [frame for frame in outside if frame.filename == outside[0].filename]
    return f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
