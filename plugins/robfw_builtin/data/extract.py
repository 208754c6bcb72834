"""What a study uses of a data file. The store keeps this in the file's place, since stores get published."""

import io
from typing import NamedTuple

import numpy as np

import robfw

_SIGNATURE = b"\x89robfw extract 1\n"  # no text can begin so. Arrays in NumPy's own format follow.

Axes = list[tuple[str, float]]


class Extract(NamedTuple):
    sample: robfw.Sample
    axes: Axes


def pack(extract: Extract) -> bytes:
    sample, (names, units) = extract.sample, zip(*extract.axes, strict=True)
    packed = io.BytesIO()
    packed.write(_SIGNATURE)
    labels = np.empty(0, np.int64) if sample.labels is None else sample.labels
    of_rows = [np.empty(0) if each is None else each for each in (sample.row_weights, sample.groups)]
    for array in sample.x, labels, names, units, sample.columns.kinds, sample.columns.guessed, *of_rows:
        np.save(packed, np.asarray(array), allow_pickle=False)
    return packed.getvalue()


def is_packed(content: bytes) -> bool:
    return content.startswith(_SIGNATURE)


def class_means(x: robfw.Floats, labels: robfw.Ints | None) -> list[robfw.Floats] | None:
    """A file's true centres. It has none unless each class has a value in every column."""
    means = []
    for each in () if labels is None else range(labels.max() + 1):
        if not (gaps := np.isnan(rows := x[labels == each])).any():
            means.append(rows.mean(axis=0))
        elif gaps.all(axis=0).any():
            return None
        else:
            means.append(np.nanmean(rows, axis=0))
    return means or None


def unpack(content: bytes) -> Extract:
    packed = io.BytesIO(content)
    packed.seek(len(_SIGNATURE))
    x, labels, names, units = (np.load(packed, allow_pickle=False) for _ in range(4))
    kinds, guessed, weights, groups = np.full(len(names), "real"), True, (), ()
    if packed.tell() < len(content):  # stores of formats 1 and 2 have only the four above
        kinds, guessed, weights, groups = (np.load(packed, allow_pickle=False) for _ in range(4))
    labels = labels if len(labels) else None
    sample = robfw.Sample(
        x=x,
        labels=labels,
        centers=class_means(x, labels),
        missing=True,
        columns=robfw.Columns(tuple(names.tolist()), tuple(kinds.tolist()), guessed=bool(guessed)),
        row_weights=weights if len(weights) else None,
        groups=groups if len(groups) else None,
    )
    return Extract(sample, list(zip(names.tolist(), units.tolist(), strict=True)))
