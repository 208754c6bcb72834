"""What a plugin uses besides its own code and settings: other modules, files, and folders' listings."""

import contextlib
import hashlib
import os
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from robfw.identity.code import digest, read_source, source_fingerprint
from robfw.identity.modules import find_module
from robfw.machine.paths import locate, stored_name

Kind = Literal["module", "values", "file", "writable", "listing"]

ABSENT = "absent"
WORKING_FOLDER = "./"  # begins the name of a file that the plugin gave as a relative path

_STORE_COMPANIONS = ("-wal", "-shm", "-lock", "-journal")


class Input(NamedTuple):
    """`values` are those that a session has set on a module. A `listing` is named by a folder and a pattern.

    A `writable` file may be the plugin's output as well, as one that it names in a command may.
    """

    kind: Kind
    name: str

    def stored(self, folder: Path) -> "Input":
        """As a store may have it, for an experiment in `folder`."""
        path = Path(self.name)
        name = stored_name(path, folder) if path.is_absolute() else self.name
        return self._replace(name=name.encode(errors="replace").decode())  # SQLite takes only valid text

    def __str__(self) -> str:
        if self.kind == "listing":
            return f"the list of the files {self.name}"
        what = {"module": "the module", "values": "a value set on the module"}.get(self.kind, "the file")
        return f"{what} {self.name}"


class Use(NamedTuple):
    """A plugin depends on an input with this hash. With None, the file turned out to be its own product."""

    plugin: str
    input: Input
    hash: str | None
    revision: str | None = None  # the token of the only one that it concerns, if not all of the plugin's


class Session(Protocol):
    """The notebook or script that starts a run, which may have set values on the user's modules."""

    def examine(self, names: Iterable[str]) -> None: ...

    def fingerprint(self, module: str) -> str: ...


class Present:
    """The hashes that inputs have now, on this machine."""

    def __init__(self, folder: Path, session: Session) -> None:
        self.folder = folder
        self._session = session
        self._stamps: dict[tuple[Input, Path], str] = {}
        self._hashes: dict[tuple[Input, Path], str] = {}

    def expect(self, inputs: Iterable[Input]) -> None:
        """Examining modules together is far quicker than one at a time."""
        self._session.examine(each.name for each in inputs if each.kind == "values")

    def hash(self, used: Input, folder: Path | None = None) -> str:
        """With `folder`, as if the experiment were there."""
        key = (used, folder or self.folder)
        if key not in self._hashes:
            self.stamp(*key)  # now, so that it goes with this content
            self._hashes[key] = self._hash(*key)
        return self._hashes[key]

    def stamp(self, used: Input, folder: Path | None = None) -> str:
        """A file's `time_stamp`, as it was when this run first looked at it."""
        key = (used, folder or self.folder)
        if key not in self._stamps:
            self._stamps[key] = time_stamp(_location(*key))
        return self._stamps[key]

    def matches(self, used: Input, recorded: str, folder: Path | None = None) -> bool:
        """Format 2 has a large file's stamp in place of its hash."""
        return recorded == self.stamp(used, folder) != ABSENT or recorded == self.hash(used, folder)

    def _hash(self, used: Input, folder: Path) -> str:
        if used.kind == "values":
            return self._session.fingerprint(used.name)
        if used.kind == "module":
            file = find_module(used.name)
            return file_hash(file) if file else ABSENT
        path = _location(used, folder)
        return listing_hash(path) if used.kind == "listing" else file_hash(path)


def _location(used: Input, folder: Path) -> Path:
    return locate(used.name, Path.cwd() if used.name.startswith(WORKING_FOLDER) else folder)


def time_stamp(path: Path) -> str:
    """What a worker reports of a file that would take it too long to hash. The parent hashes it, once."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return ABSENT
    return digest(status.st_size, status.st_mtime_ns)


def file_hash(path: Path) -> str:
    try:
        if not path.is_file():  # reading a pipe would never end
            return ABSENT
        if path.suffix == ".py":
            with contextlib.suppress(SyntaxError, ValueError):
                return source_fingerprint(read_source(path))
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError:
        return ABSENT


def listing_hash(pattern: Path) -> str:
    try:
        names = os.listdir(pattern.parent)  # noqa: PTH208
    except OSError:
        return ABSENT
    lasting = (name for name in names if name != "__pycache__" and not name.endswith(_STORE_COMPANIONS))
    return digest(sorted(name for name in lasting if fnmatch(name, pattern.name)))
