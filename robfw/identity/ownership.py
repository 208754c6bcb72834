"""Telling the files that results depend on from those of Python, its libraries and the system."""

import csv
import functools
import os
import sys
import sysconfig
from importlib.metadata import PathDistribution, entry_points
from pathlib import Path
from types import ModuleType

SHIPPED = ("robfw", "robfw_builtin")  # the packages of robfw's own distribution

_FRAMEWORK = Path(__file__).parents[1]
_SITES = ("site-packages", "dist-packages")


def is_tracked(path: Path) -> bool:
    """Whether an absolute path is the user's or a plugin's, so that a change to it makes results stale."""
    parts = path.parts
    if "__pycache__" in parts or (prefix := _as_prefix(path)).startswith(_as_prefix(_FRAMEWORK)):
        return False
    if site := max((index for index, part in enumerate(parts[:-1]) if part in _SITES), default=0):
        return _package(parts[site + 1]) in _tracked_packages(parts[: site + 1])
    return not prefix.startswith(_system_folders())


def tracked_file(module: ModuleType | None) -> Path | None:
    """The module's file, if it is tracked. A script's is not: its classes are sent by value."""
    names = getattr(module, "__dict__", {})  # since a lazy module would load for an attribute that it lacks
    file = names.get("__file__")
    return _tracked_file(file) if isinstance(file, str) and names.get("__name__") != "__main__" else None


def is_users(module: ModuleType | None) -> bool:
    """Whether a module is tracked, and does not come with robfw."""
    return bool(module and tracked_file(module) and module.__name__.partition(".")[0] not in SHIPPED)


@functools.cache
def _tracked_file(file: str) -> Path | None:
    path = Path(file).absolute()
    return path if is_tracked(path) else None


def _as_prefix(path: Path) -> str:
    """Comparing text is ten times as quick as comparing paths, and this is done for every module."""
    return f"{os.path.normcase(path)}{os.sep}"


def _package(name: str) -> str:
    return name.partition(".")[0]


@functools.cache
def _tracked_packages(site: tuple[str, ...]) -> set[str]:
    """Those that offer plugins, and those that pip installed from a folder or a repository of the user's."""
    packages = {_package(point.module) for point in entry_points(group="robfw")}
    for origin in Path(*site).glob("*.dist-info/direct_url.json"):
        distribution = PathDistribution(origin.parent)
        is_conda = (distribution.read_text("INSTALLER") or "").strip() == "conda"  # all its packages have one
        if not is_conda and "archive_info" not in origin.read_text("utf-8"):
            files = csv.reader((distribution.read_text("RECORD") or "").splitlines())
            packages |= {_package(row[0].partition("/")[0]) for row in files if row}
    return packages


@functools.cache
def _system_folders() -> tuple[str, ...]:
    # A prefix as a whole will not do: a project may be its own environment, or live in /usr/src.
    prefixes = {"/", "/usr", "/usr/local", sys.prefix, sys.base_prefix}
    installed = ("bin", "sbin", "lib64", "libexec", "share", "Scripts", "DLLs")
    folders = {
        *(Path(prefix, name) for prefix in prefixes for name in installed),
        *map(Path, ("/dev", "/etc", "/lib", "/proc", "/sys", "/usr/lib", "/usr/local/lib", "/System")),
        *(Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib")),
        Path(sys.base_prefix, "lib"),
    }
    return tuple(map(_as_prefix, folders))
