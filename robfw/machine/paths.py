"""Naming a file in a store without giving away where it is.

A file near the experiment is named by its relative path. Any other is `[TAG]/NAME`, where only the user's own
state says which folder the tag stands for. Every `folder` here is absolute and free of symbolic links.
"""

import os
import re
from pathlib import Path

from robfw.machine.user import folder_tag, recall_folder, remember_folder

_TAGGED = re.compile(r"\[([0-9a-f]{12})\]/(.*)")
_SHARED_PARTS = 3  # as in /home/ada. A path that climbs higher spells out names such as the user's.


def locate(name: str, folder: Path) -> Path:
    """The absolute path that a name stands for. Links stay, since they may be pointed elsewhere later."""
    if (tagged := _TAGGED.fullmatch(name)) and (known := recall_folder(tagged[1])):
        return known / tagged[2]
    parts = (folder / os.path.expanduser(name)).parts  # noqa: PTH111 - Path's raises for an unknown user
    climbed = max((index + 1 for index, part in enumerate(parts) if part == ".."), default=0)
    return Path(*parts[:climbed]).resolve().joinpath(*parts[climbed:]) if climbed else Path(*parts)


def portable_name(location: Path, folder: Path) -> str:
    """The name of an absolute path. It is the same on every machine."""
    shared = max(
        (len(each.parts) for each in (folder, *folder.parents) if location.is_relative_to(each)), default=0
    )
    if shared >= _SHARED_PARTS or 1 < shared == len(folder.parts):
        return Path(os.path.relpath(location, folder)).as_posix()
    return f"[{folder_tag(location.parent)}]/{location.name}"


def stored_name(location: Path, folder: Path) -> str:
    """The portable name, made so that `locate` can find the file again."""
    name = portable_name(location, folder)
    if _TAGGED.fullmatch(name):
        remember_folder(location.parent)
    return name


def reveals_location(name: str, folder: Path) -> bool:
    """Whether a path as a user wrote it starts from the root, or climbs up to it."""
    parts = Path(name).parts
    return Path(name).is_absolute() or parts.count("..") >= max(1, len(folder.parts) - 1)
