"""Local plugin files: read once with the helpers that they import, and then run from that text.

The text travels with each task, so a worker runs exactly what was hashed and needs no shared disk.
The modules live in a private package, where their names cannot collide with installed modules.
"""

import builtins
import linecache
import sys
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from robfw.identity.code import Source, closure, digest, find_in_folder
from robfw.identity.numba_cache import guard_numba_cache
from robfw.identity.ownership import SHIPPED
from robfw.isolation.forks import call_plugin
from robfw.machine.paths import locate, portable_name
from robfw.plugin.errors import InputError, describe
from robfw.registry.unpacking import unpack, unpack_withheld

_PREFIX = "_robfw_local_"


@dataclass(frozen=True)
class LocalCode:
    """`files` maps each listed path to its module, and `folders` each private package to its sources."""

    files: Mapping[str, str]
    folders: Mapping[str, Mapping[str, Source]]
    paths: Mapping[str, str] = field(default_factory=dict)  # the absolute paths that packed classes hold
    withheld: Mapping[str, bytes] = field(default_factory=dict)  # by hash, classes that no store may hold

    @property
    def sources(self) -> list[Source]:
        return [source for folder in self.folders.values() for source in folder.values()]


NO_LOCAL_CODE = LocalCode({}, {})


def read_local_code(paths: Sequence[str], base: Path) -> LocalCode:
    files: dict[str, str] = {}
    folders: dict[str, dict[str, Source]] = {}
    for path in paths:
        location = locate(path, base.resolve()).resolve()
        if not location.is_file():
            raise InputError(f"there is no plugin file {base / path}")
        if location.suffix != ".py" or "." in location.stem:
            raise InputError(f"the plugin file {path} must be named NAME.py, with no other dot")
        package = _PREFIX + digest(portable_name(location.parent, base.resolve()))[:8]
        try:
            sources = closure([location.stem], partial(_find_beside, location))
        except SyntaxError as error:
            raise InputError(f"{error.filename or path}, line {error.lineno}: {error.msg}") from None
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read the plugin file {path}: {error}") from None
        folders.setdefault(package, {}).update(sources)
        if (module := f"{package}.{location.stem}") not in files.values():
            files[path] = module
    return LocalCode(files, folders)


def _find_beside(plugin_file: Path, module: str) -> Source | None:
    if module == plugin_file.stem or module.partition(".")[0] not in SHIPPED:
        source = find_in_folder(plugin_file.parent, module)
        return source if source and source.path.endswith(".py") else None
    return None


def import_file(path: Path, text: str) -> ModuleType:
    """Run the text of a user's Python file as a private module, which may import helpers beside `path`."""
    module, own = path.stem.replace(".", "_"), Source(text, str(path), is_package=False)
    try:
        sources = closure([module], lambda name: own if name == module else _find_beside(path, name))
    except SyntaxError as error:
        raise InputError(f"{error.filename or path}, line {error.lineno}: {error.msg}") from None
    package = _PREFIX + digest(sources)[:16]
    code = LocalCode(
        {path.name: f"{package}.{module}"}, {package: sources}, _importer.paths, _importer.withheld
    )
    return sys.modules.get(code.files[path.name]) or import_local_code(code)[path.name]


def import_local_code(code: LocalCode) -> dict[str, ModuleType]:
    """Run the listed files afresh, and return their modules by path."""
    for name in [name for name in sys.modules if name.partition(".")[0] in code.folders]:
        del sys.modules[name]
    _importer.folders.update(code.folders)
    _importer.paths, _importer.withheld = code.paths, code.withheld
    if code.files and _importer not in sys.meta_path:
        guard_numba_cache()
        sys.meta_path.insert(0, _importer)

    modules = {}
    for path, module in code.files.items():
        search_path = list(sys.path)
        try:
            modules[path] = call_plugin(import_module, module)
        except (Exception, SystemExit) as error:
            own = {source.path for source in code.sources}
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in own]
            where = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else path
            raise InputError(f"{where}: {describe(error)}") from error
        finally:
            added, sys.path[:] = [entry for entry in sys.path if entry not in search_path], search_path
        own_folder = Path(modules[path].__file__ or "").parent
        if any(Path(entry).resolve() != own_folder for entry in added):
            raise InputError(
                f"{path} adds {added[0]} to sys.path, where edits to a helper would go unnoticed. "
                "Keep helpers in or below the plugin's folder (`from lib import helper`), or install them."
            )
    return modules


class _Importer(MetaPathFinder, Loader):
    def __init__(self) -> None:
        self.folders: dict[str, Mapping[str, Source]] = {}
        self.paths: Mapping[str, str] = {}
        self.withheld: Mapping[str, bytes] = {}

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, module = fullname.partition(".")
        if package not in self.folders or (module and not self._holds(package, module)):
            return None
        source = self._source(fullname)
        if source is None:  # the private package itself, or a folder with no __init__.py
            return ModuleSpec(fullname, self, is_package=True)
        spec = ModuleSpec(fullname, self, origin=source.path, is_package=source.is_package)
        spec.has_location = True
        return spec

    def exec_module(self, module: ModuleType) -> None:
        if source := self._source(module.__name__):
            own_import = partial(self._import, module.__name__.partition(".")[0])
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": own_import}
            # Tracebacks and debuggers must show this text, whatever the disk now holds.
            lines = [f"{line}\n" for line in source.text.split("\n")]
            linecache.cache[source.path] = (len(source.text), None, lines, source.path)
            exec(compile(source.text, source.path, "exec", dont_inherit=True), vars(module))

    def get_source(self, fullname: str) -> str | None:
        source = self._source(fullname)
        return source.text if source else None

    def unpack(self, *arguments: Any) -> type:
        """Stored code calls this as `__loader__.unpack`, so its name is part of the format."""
        return unpack(self.paths, *arguments)

    def unpack_withheld(self, *arguments: Any) -> type:
        """Its name is part of the format too."""
        return unpack_withheld(self.withheld, self.paths, *arguments)

    def sources_of(self, fullname: str) -> dict[str, Source]:
        """What `module_fingerprint` hashes for a local module."""
        package, _, module = fullname.partition(".")
        return closure([module], self.folders[package].get)

    def _source(self, fullname: str) -> Source | None:
        package, _, module = fullname.partition(".")
        return self.folders[package].get(module)

    def _holds(self, package: str, module: str) -> bool:
        return any(f"{name}.".startswith(f"{module}.") for name in self.folders[package])

    def _import(
        self,
        package: str,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        """`import helper` in a local file means the helper beside it."""
        top = name.partition(".")[0]
        is_itself = globals is not None and globals.get("__name__") == f"{package}.{top}"
        shadows_itself = is_itself and "__path__" not in globals  # as in a sklearn.py that imports sklearn
        if level or shadows_itself or not self._holds(package, top):
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{package}.{top}"]


_importer = _Importer()
