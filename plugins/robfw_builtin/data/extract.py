"""What a study uses of a data file. The store keeps this in the file's place, since stores get published."""

import io
from typing import NamedTuple

import numpy as np

import robfw

_SIGNATURE = b"\x89robfw extract 1\n"  # no text can begin so. Four arrays in NumPy's own format follow.

Axes = list[tuple[str, float]]


class Extract(NamedTuple):
    sample: robfw.Sample
    axes: Axes


def pack(extract: Extract) -> bytes:
    sample, (names, units) = extract.sample, zip(*extract.axes, strict=True)
    packed = io.BytesIO()
    packed.write(_SIGNATURE)
    labels = np.empty(0, np.int64) if sample.labels is None else sample.labels
    for array in sample.x, labels, np.array(names), np.array(units):
        np.save(packed, array, allow_pickle=False)
    return packed.getvalue()


def is_packed(content: bytes) -> bool:
    return content.startswith(_SIGNATURE)


def unpack(content: bytes) -> tuple[robfw.Floats, robfw.Ints | None, Axes]:
    packed = io.BytesIO(content)
    packed.seek(len(_SIGNATURE))
    x, labels, names, units = (np.load(packed, allow_pickle=False) for _ in range(4))
    return x, labels if len(labels) else None, list(zip(names.tolist(), units.tolist(), strict=True))
