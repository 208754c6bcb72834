"""An audit's folder. An audit replaces only what an audit of the same data wrote and nobody has edited."""

import contextlib
import hashlib
import itertools
import tomllib
from pathlib import Path

import robfw
from robfw_builtin.audit.experiment import NAME
from robfw_builtin.data.csv_source import Csv

EXPERIMENT, ROWS, REPORT = f"{NAME}.toml", "labelled.csv", "report.html"

_SEAL = "# As written by robfw audit, this file's checksum is "
_ROWS_SEAL = f".{ROWS}.checksum"  # a file of its own, since CSV has no comments
_ELSEWHERE = "Choose another folder with --output"


def default_folder(source: Csv) -> Path:
    """DATA_audit, with a number after it if other data of the same name have been audited there."""
    name = f"{Path(source.path.path.removesuffix('.gz')).stem}_audit"
    numbered = (Path(f"{name}_{number}") for number in itertools.count(2))
    folders = itertools.chain([Path(name)], numbered)
    return next(folder for folder in folders if not _other_data(folder, source))


def require_free(folder: Path, source: Csv) -> None:
    file = folder / EXPERIMENT
    if other := _other_data(folder, source):
        raise robfw.InputError(f"{folder} holds the audit of {other}. {_ELSEWHERE}.")
    if file.exists():
        body, _, checksum = _text(file).replace("\r\n", "\n").rpartition(f"\n{_SEAL}")
        if checksum.strip() != _checksum(body.encode()):
            raise robfw.InputError(
                f"{file} has been edited, and an audit would overwrite it. "
                f"{_ELSEWHERE}, or run the file with robfw run."
            )
    elif (folder / REPORT).exists():
        raise robfw.InputError(f"an audit would overwrite {folder / REPORT}. {_ELSEWHERE}.")
    if (folder / ROWS).resolve() == Path(source.path.path).expanduser().resolve():
        raise robfw.InputError(f"an audit would overwrite {folder / ROWS}. {_ELSEWHERE}.")
    _require_unedited_rows(folder)


def write_experiment(folder: Path, text: str) -> None:
    _write(folder / EXPERIMENT, f"{text}\n{_SEAL}{_checksum(text.encode())}\n")


def write_rows(folder: Path, text: str) -> None:
    _require_unedited_rows(folder)  # again, since an audit takes long enough for an edit
    _write(folder / ROWS, text)
    _write(folder / _ROWS_SEAL, _checksum(text.encode()))


def _other_data(folder: Path, source: Csv) -> str | None:
    """The file or sheet that was audited in this folder, if it is not the source's."""
    try:
        data = tomllib.loads(_text(folder / EXPERIMENT))["data"][0]
        path, sheet = (folder / data["path"]).resolve(), data.get("sheet")
    except (ValueError, LookupError, TypeError):  # there is no audit, or an edited one that is refused anyway
        return None
    if (path, sheet) == (Path(source.path.path).expanduser().resolve(), source.sheet):
        return None
    return str(path) if sheet is None else f"the sheet {sheet!r} of {path}"


def _require_unedited_rows(folder: Path) -> None:
    rows, seal = folder / ROWS, folder / _ROWS_SEAL
    if rows.exists() and not (seal.exists() and _text(seal) == _checksum(robfw.File.read(str(rows)).content)):
        raise robfw.InputError(
            f"{rows} may hold your edits, and an audit would overwrite it. {_ELSEWHERE}, or move that file."
        )


def _text(path: Path) -> str:
    return robfw.File.read(str(path)).text()


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _write(path: Path, text: str) -> None:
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
