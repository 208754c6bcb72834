"""The data files that settings name. Each is read once, and goes to the workers with its content."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from robfw.definition.path_settings import map_paths
from robfw.machine.paths import locate, reveals_location, stored_name
from robfw.plugin.base import Plugin
from robfw.plugin.file import File
from robfw.registry.configure import configure


class Files:
    """Paths are relative to `folder`. A copy in another process finds the same files with no disk."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.contents: dict[Path, bytes] = {}
        self._locations: dict[str, Path] = {}
        self._files: dict[str, File] = {}

    def location(self, path: str) -> Path:
        if path not in self._locations:
            self._locations[path] = locate(path, self.folder)
        return self._locations[path]

    def stored_names(self, location: Path) -> list[str]:
        """The paths by which a replay will ask for this file."""
        written = (path for path, each in self._locations.items() if each == location)
        return [
            stored_name(location, self.folder) if reveals_location(path, self.folder) else path
            for path in written
        ]

    def configure(self, cls: type[Plugin], given: Mapping[str, Any]) -> tuple[Plugin, frozenset[Path]]:
        """The plugin with these settings, and the files that it names."""
        named = set()

        def read(path: str) -> File:
            named.add(self.location(path))
            return self._read(path)

        def openable(path: str, kind: type) -> str:
            if issubclass(kind, File):
                return path
            location = self.location(path)
            is_file = location in self.contents or os.path.isfile(location)  # noqa: PTH113
            return os.fspath(read(path) if is_file else location)

        return configure(cls, map_paths(cls, given, openable), read), frozenset(named)

    def _read(self, path: str) -> File:
        if path not in self._files:
            location = self.location(path)
            if location not in self.contents:
                short = location.relative_to(Path.cwd()) if location.is_relative_to(Path.cwd()) else location
                self.contents[location] = File.read(str(short)).content
            self._files[path] = File(path, self.contents[location], location)
        return self._files[path]
