"""The experiment that an audit runs, as a file for the user to edit."""

import contextlib
import os
from pathlib import Path
from typing import Any

import tomli_w

from robfw_builtin.data.csv_source import Csv

NAME = "audit"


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
    path = path_from(folder, source)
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
    return "\n".join([head, *tables])


def path_from(folder: Path, source: Csv) -> str:
    """The way from the audit's folder to its data."""
    path = Path(source.path.path).expanduser().resolve()
    with contextlib.suppress(ValueError):  # on Windows, no relative path leads to another drive
        path = Path(os.path.relpath(path, folder.resolve()))
    return path.as_posix()


def _table(kind: str, use: str, settings: dict[str, Any]) -> str:
    return f"[[{kind}]]\n{tomli_w.dumps({'use': use} | settings)}"
