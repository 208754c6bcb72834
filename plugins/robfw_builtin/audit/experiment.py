"""The experiment that an audit runs, as a file for the user to edit."""

import hashlib
import os
from pathlib import Path
from typing import Any

import tomli_w

import robfw
from robfw_builtin.data.csv_source import Csv

NAME = "audit"
_SEAL = "# As written by robfw audit, this file's checksum is "


def estimator_settings(k: int, alpha: float) -> dict[str, dict[str, Any]]:
    return {
        "kmeans": {"k": k},
        "trimmed_kmeans": {"k": k, "alpha": alpha},
        "tclust": {"k": k, "alpha": alpha},
        "mixture": {"k": k, "noise": "improper"},
    }


def most_points(rows: int) -> int:
    """The most added points that an audit tries."""
    return min(rows, max(50, rows // 4))


def experiment_text(source: Csv, folder: Path, k: int, alpha: float, seed: int, budget: int | None) -> str:
    n, p = source.sample_shape()
    # Searches shrink as fits grow dearer, to keep an audit near half a minute.
    affordable = 4e6 / ((n + 150) * (p + 2) * k * k)
    data = {key: value for key, value in source if key in source.model_fields_set and key != "path"}
    path = Path(os.path.relpath(Path(source.path.path).expanduser().resolve(), folder.resolve())).as_posix()
    tables = [
        _table("data", "csv", {"label": Path(path).stem.strip() or "data", "path": path} | data),
        *(_table("estimator", name, each) for name, each in estimator_settings(k, alpha).items()),
        _table("measure", "stability", {"resamples": int(min(max(affordable / 5, 10), 50))}),
        _table(
            "measure",
            "worst_case_breakdown",
            {
                "criterion": "classification",
                "cluster": "each",
                "max_count": most_points(n),
                "scan": 10,
                "budget": int(min(max(affordable / 2, 20), 300)) if budget is None else budget,
            },
        ),
    ]
    head = (
        "# Edit this file, and then in its folder: robfw run audit.toml && robfw report\n"
        "# A greater budget can find smaller sets of points that break a cluster.\n"
        f'name = "{NAME}"\nseed = {seed}\nreplicates = 1\n'
    )
    body = "\n".join([head, *tables])
    return f"{body}\n{_SEAL}{_checksum(body)}\n"


def require_unedited(file: Path) -> None:
    if file.exists():
        body, _, checksum = robfw.File.read(str(file)).text().replace("\r\n", "\n").rpartition(f"\n{_SEAL}")
        if checksum.strip() != _checksum(body):
            raise robfw.InputError(
                f"{file} has been edited, and an audit would overwrite it. "
                "Choose another folder with --output, or run the file with robfw run."
            )


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _table(kind: str, use: str, settings: dict[str, Any]) -> str:
    return f"[[{kind}]]\n{tomli_w.dumps({'use': use} | settings)}"
