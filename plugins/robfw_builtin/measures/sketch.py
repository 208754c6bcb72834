"""Enough of a sample to draw a result over it, stored with the result so that a report need rerun nothing."""

from typing import Any

import numpy as np

import robfw

_MAX_ROWS = 500


def sketch(
    data: robfw.DataSource,
    x: robfw.Floats,
    labels: robfw.Ints,
    *,
    has_response: bool = False,
    columns: robfw.Columns | None = None,
) -> dict[str, Any]:
    """Evenly chosen rows, in a carrier and the response, or in the columns that part clusters best."""
    carrier = 0 if columns is None else int(columns.bounded.argmin())  # a dummy would show two stripes
    shown = (
        sorted({carrier % max(x.shape[1] - 1, 1), x.shape[1] - 1})
        if has_response
        else _parting_columns(x, labels)
    )
    names = (columns and columns.names) or [f"column {column}" for column in range(x.shape[1])]
    rows = np.unique(np.linspace(0, len(x) - 1, _MAX_ROWS).astype(np.int64))
    axes = data.axes() or [(name, 1.0) for name in names]
    return {
        "columns": shown,
        "axes": [axes[column] for column in shown],
        "x": x[rows][:, shown],
        "labels": labels[rows],
        "unseen": [
            (column, *axes[column], *np.quantile(x[:, column], [0.02, 0.98]).tolist())
            for column in range(x.shape[1])
            if column not in shown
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
