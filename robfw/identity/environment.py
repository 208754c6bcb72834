"""The processor and the libraries of this process. A change to either may alter a number's last digits."""

import contextlib
import functools
import json
import platform
import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from robfw.identity.code import digest
from robfw.identity.ownership import SHIPPED, is_users

PROCESSOR = "the processor"

_PROCESSOR_LINES = ("model name", "CPU part")  # of /proc/cpuinfo, on x86 and on ARM


def present_environment() -> str:
    """As JSON: a hash of the processor, and the versions of Python and of each library that is loaded."""
    return _environment(len(sys.modules))


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """In words. A library that only one has loaded is no difference, since another plugin may be its user."""
    return [
        f"{name} is another" if name == PROCESSOR else f"{name} went from {was} to {after[name]}"
        for name, was in sorted(before.items())
        if after.get(name, was) != was
    ]


@functools.lru_cache(maxsize=1)
def _environment(_modules_loaded: int) -> str:
    found = {PROCESSOR: _processor(), "python": platform.python_version()}
    for name, module in list(sys.modules.items()):
        if "." in name or name in sys.stdlib_module_names or name in SHIPPED or is_users(module):
            continue
        names = getattr(module, "__dict__", {})  # since a lazy module would load for an attribute
        if isinstance(file := names.get("__file__"), str) and name != "__main__":
            site = Path(file).parents["__path__" in names]
            version = _installed_in(site).get(name.lower(), names.get("__version__"))
            if isinstance(version, str):
                found[name] = version
    return json.dumps(found, sort_keys=True)


@functools.cache
def _installed_in(site: Path) -> dict[str, str]:
    """By the names of the folders NAME-VERSION.dist-info. Reading their metadata would take far longer."""
    parts = (folder.stem.partition("-") for folder in site.glob("*.dist-info"))
    return {name.lower(): version for name, _, version in parts}


@functools.cache
def _processor() -> str:
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        model = sorted({line for line in lines if line.startswith(_PROCESSOR_LINES)})
    except OSError:
        model = [platform.processor()]
    instructions = None
    with contextlib.suppress(KeyError):  # NumPy leaves out an empty list
        instructions = np.show_config(mode="dicts")["SIMD Extensions"]["found"]
    return digest(platform.machine(), model, instructions)
