"""The user's private state: a key to sign runs with, and the folders and data that stores know by a hash.

Losing it loses no result. A replay then asks for trust, or for a new run of a notebook, and a file in a
forgotten folder counts as changed.
"""

import contextlib
import hashlib
import hmac
import os
import secrets
import tempfile
from pathlib import Path

_folders: dict[str, Path] = {}  # serves this process, should the state not be writable


def signature(message: str) -> str | None:
    """Text that only this user can make for this message, or None if no key can be kept."""
    key = _read("key") or _create("key", secrets.token_bytes(32))
    return hmac.new(key, message.encode(), "sha256").hexdigest() if key else None


def folder_tag(folder: Path) -> str:
    return hashlib.sha256(os.fsencode(folder)).hexdigest()[:12]


def remember_folder(folder: Path) -> str:
    tag = folder_tag(folder)
    _folders[tag] = folder
    if not _read(f"folders/{tag}"):
        _create(f"folders/{tag}", os.fsencode(folder))
    return tag


def recall_folder(tag: str) -> Path | None:
    kept = _read(f"folders/{tag}") if tag.isalnum() else None
    return Path(os.fsdecode(kept)) if kept else _folders.get(tag)


def content_key(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def keep_privately(content: bytes) -> None:
    if recall_private(key := content_key(content)) is None:
        _create(f"data/{key}", content)


def recall_private(key: str) -> bytes | None:
    kept = _read(f"data/{key}") if key.isalnum() else None
    return kept if kept and content_key(kept) == key else None


def _state_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "robfw"


def _read(name: str) -> bytes | None:
    try:
        return (_state_folder() / name).read_bytes()
    except (OSError, RuntimeError):  # the latter if there is no home
        return None


def _create(name: str, content: bytes) -> bytes | None:
    """Returns what the file then holds, which is None if it cannot be written."""
    with contextlib.suppress(OSError, RuntimeError):
        path = _state_folder() / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:  # only its owner reads it
            draft.write(content)
        Path(draft.name).replace(path)
    return _read(name)
