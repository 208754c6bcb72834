"""Enough of a sample to draw a result over it, stored with the result so that a report need rerun nothing."""

from typing import Any

import numpy as np

import robfw

_MAX_ROWS = 500


def sketch(
    data: robfw.DataSource, x: robfw.Floats, labels: robfw.Ints, *, has_response: bool = False
) -> dict[str, Any]:
    """Evenly chosen rows, in the first carrier and the response, or the columns that part clusters best."""
    columns = sorted({0, x.shape[1] - 1}) if has_response else _parting_columns(x, labels)
    rows = np.unique(np.linspace(0, len(x) - 1, _MAX_ROWS).astype(np.int64))
    axes = data.axes() or [(f"column {column}", 1.0) for column in range(x.shape[1])]
    return {
        "columns": columns,
        "axes": [axes[column] for column in columns],
        "x": x[rows][:, columns],
        "labels": labels[rows],
        "unseen": [
            (column, *axes[column], *np.quantile(x[:, column], [0.02, 0.98]).tolist())
            for column in range(x.shape[1])
            if column not in columns
        ],
    }


def _parting_columns(x: robfw.Floats, labels: robfw.Ints) -> list[int]:
    middle = np.median(x, axis=0)
    within = x - middle
    for label in np.unique(labels):
        within[labels == label] = x[labels == label] - np.median(x[labels == label], axis=0)
    whole = np.quantile(np.abs(x - middle), 0.75, axis=0)
    blur = np.divide(
        np.quantile(np.abs(within), 0.75, axis=0), whole, out=np.full(len(whole), np.inf), where=whole > 0
    )
    return sorted(np.argsort(blur, kind="stable")[:2].tolist())
