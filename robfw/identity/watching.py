"""Hearing of each import, opened file and started program in a worker, and of the code that caused it."""

import builtins
import contextlib
import functools
import importlib
import inspect
import os
import sys
import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from types import ModuleType
from typing import Any

from robfw.identity.commands import named_files
from robfw.identity.inputs import Kind
from robfw.identity.objects import definition_name
from robfw.identity.ownership import tracked_file
from robfw.identity.usage import EVERY_PLUGIN, Submodules, Usage

# What these open or list is their own affair, whoever called them.
_BOOKKEEPERS = (
    "importlib._bootstrap",
    "importlib.metadata",
    "linecache",
    "numba.",
    "robfw.machine.",
    "robfw.identity.code",
    "robfw.identity.ownership",
    "shutil._rmtree",
    "zipimport",
)
_DISCOVERY = ("importlib.metadata",)  # it imports all installed plugins, used or not


def watch(usage: Usage) -> None:
    """For the rest of this process. Call it before any plugin is imported."""
    watcher = _Watcher(usage)
    sys.addaudithook(watcher.hook())
    # Python raises no event for importing a module that is loaded already.
    plain_import, import_module = builtins.__import__, importlib.import_module

    @functools.wraps(plain_import)
    def watched_import(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        module = plain_import(name, globals, locals, fromlist, level)
        if _is_watched(module):
            # C code, as in unpickling, gives an empty list, and takes only the module that it names.
            imported = module if fromlist else sys.modules.get(name, module)
            watcher.handle(watcher.imported, imported, fromlist, fromlist in (None, ()))
        return module

    @functools.wraps(import_module)
    def watched_import_module(name: str, package: str | None = None) -> ModuleType:
        if _is_watched(module := import_module(name, package)):
            watcher.handle(watcher.imported, module)
        return module

    builtins.__import__, importlib.import_module = watched_import, watched_import_module


def _is_watched(module: ModuleType) -> bool:
    names = getattr(module, "__dict__", {})
    is_bare_folder = "__path__" in names and not names.get("__file__")
    return bool(tracked_file(module)) or is_bare_folder


class _Watcher:
    def __init__(self, usage: Usage) -> None:
        self._usage = usage
        self._thread = threading.local()
        self._patterns: dict[str, str] = {}  # by folder, from a glob that is about to list it
        self._makers: set[tuple[Hashable, type]] = set()  # code, and a plugin that it is known to make

    def hook(self) -> Callable[[str, tuple[Any, ...]], None]:
        handlers: dict[str, Callable[..., object]] = {
            "open": self._opened,
            # A bare name, such as libc.so.6, is sought among the system's libraries and not in this folder.
            "ctypes.dlopen": lambda name: self._read(name) if Path(name).name != str(name) else None,
            "sqlite3.connect": lambda path: self._read(path, "writable"),
            "os.remove": lambda path, *_: self._written(path),
            "os.rename": lambda _, path, *__: self._written(path),
            "os.listdir": self._listed,
            "os.scandir": self._listed,
            "glob.glob": lambda pattern, *_: self._globbed(pattern),
            "pathlib.Path.glob": lambda folder, pattern: self._globbed(folder / pattern),
            "subprocess.Popen": lambda _, arguments, folder, __: self._started(arguments, folder),
            "os.posix_spawn": lambda _, arguments, __: self._started(arguments),
            "os.system": self._started,
            "robfw.module": self._loaded,
            "robfw.plugin": self._made,
            "robfw.file": self._reported,
        }

        def hear(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers:
                self.handle(handlers[event], *arguments)

        return hear

    def handle(self, handler: Callable[..., object], *arguments: Any) -> None:
        if not getattr(self._thread, "is_busy", False):  # hashing a file opens it too
            self._thread.is_busy = True
            try:
                # An argument that is no path is for the plugin's own call to refuse.
                with contextlib.suppress(OSError, TypeError, ValueError):
                    handler(*arguments)
            finally:
                self._thread.is_busy = False

    def imported(self, module: ModuleType, names: Any = None, binds_package: bool = False) -> None:
        if user := self._user(_DISCOVERY):
            self._usage.module(user, module)
            for name in names or ():
                if isinstance(submodule := vars(module).get(name), ModuleType):
                    self._usage.module(user, submodule)
            if binds_package:  # after `import package`, any loaded part of it can be used
                self._usage.reach.add_use(user, Submodules(module.__name__.partition(".")[0]))

    def _loaded(self, name: str, file: str) -> None:
        self._usage.code(self._user(_DISCOVERY), name, Path(file).absolute())

    def _made(self, cls: type) -> None:
        if (user := self._user(())) and (user, cls) not in self._makers:
            self._makers.add((user, cls))
            for base in cls.__mro__:
                self._usage.module(user, sys.modules.get(base.__module__))

    def _reported(self, plugin: object, path: Any, how: str) -> None:
        """A plugin tells of a file that its program has used, or that the program has "started" on a job."""
        user = self._usage.levels.get(id(plugin)) or self._user()
        if how == "started":
            self._usage.started(user, (), "")
        elif how == "written":
            self._usage.written(os.fsdecode(path))
        elif user and how == "listed":
            self._usage.listed(user, str(Path(os.fsdecode(path), "*")))
        elif user:
            self._usage.read(user, os.fsdecode(path))

    def _opened(self, path: Any, _mode: str | None, flags: int) -> None:
        if flags & (os.O_WRONLY | os.O_APPEND | os.O_TRUNC | os.O_EXCL):
            self._written(path)
        else:
            self._read(path, "writable" if flags & os.O_RDWR else "file")

    def _read(self, path: Any, kind: Kind = "file") -> None:
        if user := self._user():
            self._usage.read(user, os.fsdecode(path), kind)

    def _written(self, path: Any) -> None:
        if self._user():
            self._usage.written(os.fsdecode(path))

    def _globbed(self, pattern: Any) -> None:
        path = Path(os.fsdecode(pattern))
        if "**" not in path.name:
            self._patterns = {str(path.parent): path.name}

    def _listed(self, folder: Any) -> None:
        folder = Path(os.fsdecode(folder or ""))
        pattern = self._patterns.pop(str(folder), "*")
        if user := self._user():
            self._usage.listed(user, str(folder / pattern))

    def _started(self, command: Any, folder: Any = None) -> None:
        if user := self._user():
            arguments = [command] if isinstance(command, str | bytes | os.PathLike) else command
            folder = os.fsdecode(folder or "")
            self._usage.started(user, named_files(list(map(os.fsdecode, arguments)), folder), folder)

    def _user(self, exempt: tuple[str, ...] = _BOOKKEEPERS) -> Hashable | None:
        """The innermost tracked code that is running."""
        frame = inspect.currentframe()
        while frame := frame and frame.f_back:  # `traceback.walk_stack` would work out every line's number
            name = frame.f_globals.get("__name__")
            if f"{name}.{frame.f_code.co_name}".startswith(exempt):
                return None
            module = sys.modules.get(name)  # type: ignore[arg-type]
            if getattr(module, "__dict__", None) is frame.f_globals:
                if file := tracked_file(module):
                    return file
            elif (definition := definition_name(frame.f_code)) in self._usage.definitions:
                return definition
        # A thread that runs only a library's code, such as np.loadtxt, may be working for any plugin.
        return None if threading.current_thread() is threading.main_thread() else EVERY_PLUGIN
