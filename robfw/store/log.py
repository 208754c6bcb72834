"""Telling whether a write-ahead log belongs to the file that has the store's name.

SQLite does not ask. It applies a killed run's log to a backup that has taken the store's place. So each
commit stamps the first page with a number that follows from the file's earlier state. A log belongs to a file
if its first stamp follows from the file, or if a checkpoint has brought one of its stamps there.

The stamp is the schema cookie. Every format has it, on the page that a checkpoint writes first, and a new
value only makes other connections read the schema again.
"""

import contextlib
import hashlib
import secrets
import sqlite3
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from robfw.plugin.errors import InputError

Connect = Callable[[str], sqlite3.Connection]
"""Opens the store with these options of SQLite's URI."""

# Of the next stamp, so that copies of a store soon differ. A foreign file passes about once in a million.
_CHOICES = 256
_STAMPS = 2**30  # which leaves SQLite room to count on from any
_MOST_SCHEMA_CHANGES = 1000  # in one transaction of another program. Each adds 1 to the cookie.
_HELD_BACK = "held-lock"  # named as a lock, so that it does not count as a change to its folder
_LOG_HEADER = struct.Struct(">8xI4x8s8x")  # the page size and the salt
_FRAME_HEADER = struct.Struct(">I4x8s8x")  # the page's number and the salt
_COOKIE = struct.Struct(">40xi")  # in the first page


class Version(NamedTuple):
    """A state of the store. Its size counts too, since other programs' commits leave no stamp."""

    stamp: int
    pages: int

    def next_stamp(self) -> int:
        return self._successor(secrets.randbelow(_CHOICES))

    def leads_to(self, stamp: int) -> bool:
        is_unstamped = 0 <= stamp - self.stamp <= _MOST_SCHEMA_CHANGES
        return is_unstamped or stamp in map(self._successor, range(_CHOICES))

    def _successor(self, choice: int) -> int:
        hashed = hashlib.sha256(f"{self.stamp} {self.pages} {choice}".encode()).digest()
        return int.from_bytes(hashed) % _STAMPS


NO_DATABASE = Version(-_STAMPS, 0)


def companion(store: Path, suffix: str) -> Path:
    return Path(f"{store.resolve()}-{suffix}")


def version_of(connection: sqlite3.Connection) -> Version:
    stamp, pages = (
        connection.execute(f"PRAGMA {each}").fetchall() for each in ("schema_version", "page_count")
    )
    return Version(stamp[0][0], pages[0][0])


def file_version(connect: Connect) -> Version:
    """Of the file without its log. SQLite reads it, since closing a file drops a process's locks on it."""
    with contextlib.closing(connect("immutable=1")) as file:
        file.execute("PRAGMA writable_schema = ON")  # or half a checkpoint would count as corruption
        try:
            return version_of(file)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_NOTADB:
                raise
            return NO_DATABASE


def logged_stamps(store: Path) -> list[int]:
    with contextlib.suppress(FileNotFoundError, struct.error):  # a live run empties it at any moment
        return list(_stamps_in(companion(store, "wal")))
    return []


def note_held_back(store: Path) -> None:
    """Note that a query has kept all of the log out of the file.

    A backup from just before may then equal the file byte for byte, and only their times tell them apart.
    """
    with contextlib.suppress(OSError):
        log = companion(store, "wal").stat()
        companion(store, _HELD_BACK).write_text(f"{log.st_ino} {log.st_mtime_ns} {store.stat().st_ctime_ns}")


def drop_note(store: Path) -> None:
    companion(store, _HELD_BACK).unlink(missing_ok=True)


def set_aside_foreign_log(store: Path, connect: Connect) -> None:
    """The log is kept, since its own file may live on under another name."""
    log = companion(store, "wal")
    try:
        with contextlib.suppress(FileNotFoundError):  # another command was quicker
            if _is_foreign(store, connect):
                log.replace(companion(store, "wal.orphaned"))
                drop_note(store)
                companion(store, "shm").unlink()
    except OSError as error:
        raise InputError(
            f"{log} may be the log of another file than {store}, and robfw can neither make sure nor move it "
            f"aside: {error.strerror}. Copy the store to a folder of your own, without that file."
        ) from None


def _is_foreign(store: Path, connect: Connect) -> bool:
    if not (stamps := logged_stamps(store)) or (file := file_version(connect)).stamp in stamps:
        return False
    # If the log has changed meanwhile, a live run is writing it, and minds the file itself.
    return (not file.leads_to(stamps[0]) or _was_put_back(store)) and stamps == logged_stamps(store)


def _was_put_back(store: Path) -> bool:
    """Whether the file has changed since the note and the log has not, as it would if both were moved."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        # The files come first, since a run drops its note before it writes to the store.
        log, changed = companion(store, "wal").stat(), store.stat().st_ctime_ns
        inode, written, noted = map(int, companion(store, _HELD_BACK).read_text().split())
        return (log.st_ino, log.st_mtime_ns) == (inode, written) and changed > max(noted, log.st_ctime_ns)
    return False


def _stamps_in(log: Path) -> Iterator[int]:
    with log.open("rb", buffering=0) as file:
        page_size, salt = _LOG_HEADER.unpack(file.read(_LOG_HEADER.size))
        wanted = _FRAME_HEADER.size + _COOKIE.size
        while len(frame := file.read(wanted)) == wanted:
            page, frame_salt = _FRAME_HEADER.unpack_from(frame)
            if frame_salt != salt:  # the rest is from before the log was last restarted
                return
            if page == 1:
                yield _COOKIE.unpack_from(frame, _FRAME_HEADER.size)[0]
            file.seek(page_size - _COOKIE.size, 1)
