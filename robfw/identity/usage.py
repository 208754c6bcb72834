"""A worker's account of the inputs that each plugin has used."""

import sys
import tempfile
import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from robfw.identity.classes import defining_modules, plugin_key, sent_class
from robfw.identity.code import Source, module_sources, source_fingerprint
from robfw.identity.commands import sourced_files
from robfw.identity.inputs import WORKING_FOLDER, Input, Kind, Use, file_hash, listing_hash, time_stamp
from robfw.identity.modules import find_module
from robfw.identity.ownership import SHIPPED, is_tracked, tracked_file
from robfw.identity.reach import Dependant, Reach
from robfw.machine.paths import locate

EVERY_PLUGIN = "<every plugin>"

_LARGEST_HASHED_BYTES = 2**28  # since hashing counts against the time limit of a trial
_CLOCK_SLACK = 20_000_000  # nanoseconds by which a file's time may lag the clock


class Submodules(NamedTuple):
    package: str


class _Stamp(NamedTuple):
    """While it stays the same, a worker need not hash the file again."""

    size: int
    modified: int
    changed: int  # which no program can set back


class Usage:
    """Sends a `Use` as soon as it is known, since the trial may crash, and the input be what is then mended.

    In the graph a module is its file, a definition sent by value is its name, and the rest is an `Input`.
    """

    def __init__(
        self, local: Iterable[Source], values: Mapping[str, str], send: Callable[[Use], None]
    ) -> None:
        self.reach = Reach(self._report)
        self.definitions: set[str] = set()
        self.settings_files: frozenset[Path] = frozenset()  # the running task's, which count as settings
        self.levels: dict[int, Dependant] = {}  # by the id of the configured plugin
        self._send = send
        self._values = values  # by module, a hash of what the session has set on it
        self._local = {Path(each.path): each for each in local}
        self._search_path, self._working_folder = list(sys.path), Path.cwd()
        self._scratch = Path(tempfile.gettempdir())
        self._module_names: dict[Path, str] = {}
        self._module_hashes: dict[Path, str] = {}
        self._own_code: dict[str, set[Path]] = {}
        self._files: dict[Input, tuple[object, str]] = {}  # each with its `_Stamp` and its hash
        self._products: set[Path] = set()
        self._last_start: int | None = None

    def begin_trial(self) -> None:
        self._last_start = None

    def plugin(self, cls: type) -> None:
        key, sent = plugin_key(cls), sent_class(cls)
        modules = sent.modules if sent else defining_modules(cls)
        hashed = () if sent else (each for name in modules for each in module_sources(name).values())
        self._own_code[key] = {Path(source.path) for source in hashed}
        self.reach.add_root(Dependant(key), EVERY_PLUGIN)
        self.reach.add_root(Dependant(key), key)
        for name in modules:
            self.module(key, sys.modules.get(name))
            if sent and name.partition(".")[0] not in SHIPPED:
                self.reach.add_use(key, Submodules(name))
        for definition in sent.definitions if sent else ():
            self.definitions.add(definition)
            self.reach.add_use(key, definition)

    def level(self, plugin: object, revision: str) -> None:
        """The files that it reports itself concern its revision alone, as one R script's concern no other."""
        self.levels[id(plugin)] = dependant = Dependant(plugin_key(type(plugin)), revision)
        self.reach.add_root(dependant, dependant)

    def module(self, user: Hashable, module: ModuleType | None) -> None:
        while module:
            if file := tracked_file(module):
                self.code(user, module.__name__, file)
            module = sys.modules.get(module.__name__.rpartition(".")[0])

    def code(self, user: Hashable | None, name: str, file: Path) -> None:
        if file not in self._module_names:
            self._module_names[file] = name
            if name.partition(".")[0] not in SHIPPED:  # now, since it may be edited while it is loaded
                self._module_hash(file)
            if file not in self._local:  # whose imports are all known
                self.reach.add_use(Submodules(name.partition(".")[0]), file)
        if user:
            self.reach.add_use(user, file)

    def read(self, user: Hashable, path: str, kind: Kind = "file") -> None:
        used, location = self._input(kind, path)
        if not self._counts(location) or location.is_dir():
            return
        stamp = _stamp(location)
        if used not in self._files and self._is_output(stamp):
            self.written(path)
            return
        if used not in self._files or self._files[used][0] != stamp:
            is_large = stamp and stamp.size > _LARGEST_HASHED_BYTES
            self._files[used] = (stamp, time_stamp(location) if is_large else file_hash(location))
            for plugin in self.reach.plugins_of(used):
                self._report(plugin, used)
        self.reach.add_use(user, used)

    def listed(self, user: Hashable, pattern: str) -> None:
        used, location = self._input("listing", pattern)
        if self._counts(location):
            if used not in self._files:
                self._files[used] = (None, listing_hash(location))
            self.reach.add_use(user, used)

    def started(self, user: Hashable, files: Iterable[str], folder: str) -> None:
        """The program and its script come first. They may well write to any of the other files."""
        self._last_start = None
        counting = [each for each in files if self._counts(self._input("file", each)[1])]
        code = next((number for number, each in enumerate(counting, 1) if Path(each).suffix), len(counting))
        for script in counting[:code]:
            for each in script, *map(str, sourced_files(Path(script), Path(folder))):
                self.read(user, each)
        for each in counting[code:]:
            self.read(user, each, "writable")
        self._last_start = time.time_ns()

    def written(self, path: str) -> None:
        """What a plugin makes for itself, such as a log or a cache, is no input."""
        used, location = self._input("file", path)
        if self._counts(location):
            self._products.add(location)
            for each in used, used._replace(kind="writable"):
                if self._files.pop(each, None):
                    self._send(Use("", each, None))

    def _counts(self, location: Path) -> bool:
        is_known = location in self._products or location in self.settings_files
        return not is_known and not location.is_relative_to(self._scratch) and is_tracked(location)

    def _is_output(self, stamp: _Stamp | None) -> bool:
        """Whether the program that this trial started last has written the file.

        Only its time can tell. By content, an output looks like an input that is edited during the run.
        """
        if not stamp or self._last_start is None:
            return False
        return self._last_start - _CLOCK_SLACK <= stamp.modified <= time.time_ns() + _CLOCK_SLACK

    def _input(self, kind: Kind, path: str) -> tuple[Input, Path]:
        location = locate(str(Path(path).absolute()), self._working_folder)
        name = str(location)
        if not Path(path).is_absolute() and location.is_relative_to(self._working_folder):
            name = WORKING_FOLDER + location.relative_to(self._working_folder).as_posix()
        return Input(kind, name), location

    def _module_hash(self, file: Path) -> str:
        if file not in self._module_hashes:
            local = self._local.get(file)
            self._module_hashes[file] = source_fingerprint(local) if local else file_hash(file)
        return self._module_hashes[file]

    def _report(self, dependant: Dependant, node: Hashable) -> None:
        plugin, revision = dependant
        if isinstance(node, Input) and node in self._files:
            self._send(Use(plugin, node, self._files[node][1], revision))
        elif isinstance(node, Path):
            name = self._module_names[node]
            is_shipped, is_own = name.partition(".")[0] in SHIPPED, node in self._own_code[plugin]
            is_importable = is_shipped or (
                node not in self._local and find_module(name, self._search_path) == node
            )
            if is_importable and not is_shipped:
                self._send(Use(plugin, Input("values", name), self._values.get(name, "")))
            if not is_own:  # which the plugin's fingerprint stands for
                used = Input("module", name) if is_importable else Input("file", str(node))
                self._send(Use(plugin, used, self._module_hash(node)))


def _stamp(location: Path) -> _Stamp | None:
    try:
        status = location.stat()
    except OSError:
        return None
    return _Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)
