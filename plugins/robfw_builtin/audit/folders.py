"""An audit's folder. An audit replaces only what an audit of the same data wrote and nobody has edited."""

import contextlib
import hashlib
import itertools
import json
import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import robfw

EXPERIMENT, PREPARED, ROWS, REPORT, STORE = (
    "audit.toml",
    "prepared.csv",
    "labelled.csv",
    "report.html",
    "results.sqlite",
)

_SEALED = (EXPERIMENT, PREPARED, ROWS)  # a report is made anew, by `robfw report` too
_RECORD = ".audit.json"  # whose audit it is, and each file's checksum as written
_ELSEWHERE = "Choose another folder as the output"


@dataclass(frozen=True)
class Folder:
    path: Path
    source: Path | None = None  # the data's file, if they come from one
    sheet: str | None = None
    subject: str = "the clusters"  # an audit of a regression must not replace theirs, which took long

    @classmethod
    def beside(cls, source: Path, sheet: str | None, subject: str = subject) -> "Folder":
        """DATA_audit, with a number after it if something else has been audited there."""
        name = f"{Path(source.name.removesuffix('.gz')).stem}_audit"
        names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
        folders = (cls(Path(each), source, sheet, subject) for each in names)
        return next(folder for folder in folders if not folder._other_data())

    def require_free(self) -> None:
        if other := self._other_data():
            raise robfw.InputError(f"{self.path} holds the audit of {other}. {_ELSEWHERE}.")
        for name in _SEALED:
            self._require_unedited(name)
        if (self.path / REPORT).exists() and not self._record():
            raise robfw.InputError(f"an audit would overwrite {self.path / REPORT}. {_ELSEWHERE}.")

    def write(self, name: str, text: str) -> None:
        self._require_unedited(name)  # again, since an audit takes long enough for an edit
        file, record = (
            self.path / name,
            self._record() | {"data": self._own_data(), "subject": [self.subject]},
        )
        if name in _SEALED:  # both count as unedited, in case the audit is stopped between the two writes
            record[name] = [_checksum(text.encode()), *([_checksum(_read(file))] if file.exists() else [])]
        _write_whole(self.path / _RECORD, json.dumps(record))
        _write_whole(file, text)

    def _require_unedited(self, name: str) -> None:
        if not (file := self.path / name).exists() or name not in _SEALED:
            return
        if self.source and file.resolve() == self.source.resolve():
            raise robfw.InputError(f"an audit would overwrite {file}. {_ELSEWHERE}.")
        if _checksum(_read(file)) not in self._record().get(name, []):
            raise robfw.InputError(
                f"{file} may hold your edits, and an audit would overwrite it. "
                f"{_ELSEWHERE}, or move that file."
            )

    def _record(self) -> dict[str, list[str]]:
        """Empty if there is none that can be read, so that every file then counts as edited."""
        try:
            return dict(json.loads((self.path / _RECORD).read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}

    def _own_data(self) -> list[str]:
        if self.source is None:
            return _described("", "")
        path = self.source.resolve()
        with contextlib.suppress(ValueError):  # on Windows, no relative path leads to another drive
            path = Path(os.path.relpath(path, self.path.resolve()))
        return _described(path.as_posix(), self.sheet or "")

    def _other_data(self) -> str | None:
        """What was audited in this folder, if it is not these data."""
        own = self._own_data()
        recorded = self._record().get("data", own)
        way, name, sheet = recorded if len(recorded) == len(own) else _described(*recorded)  # as 0.2 wrote it
        if [way, name, sheet] == own:
            record = self._record()
            subject = "".join(record.get("subject", Folder.subject if record else self.subject))
            return None if subject == self.subject else f"{subject} of these data"
        is_namesake = name == own[1] and way != own[0]
        file = f"another file named {name}" if is_namesake else name or "a table in Python"
        return f"the sheet {sheet!r} of {file}" if sheet else file


def _described(way: str, sheet: str) -> list[str]:
    """The folder may be published, so the way from it to the data's file is kept only as a checksum."""
    return [_checksum(os.fsencode(way)), PurePosixPath(way).name, sheet]


def _write_whole(path: Path, text: str) -> None:
    """Whole or not at all, since half a file would pass for an edited one."""
    draft = path.with_name(f".{path.name}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(text.encode())
        draft.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise robfw.InputError(f"cannot write {path}: {error.strerror}") from None


def _read(path: Path) -> bytes:
    return robfw.File.read(str(path)).content


def _checksum(content: bytes) -> str:
    """Line ends do not count, since git may change them."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:12]
