"""Recognising a sample that another cluster's search has already tried."""

import hashlib
from weakref import WeakKeyDictionary

import robfw

_keys: WeakKeyDictionary[robfw.Sample, bytes] = WeakKeyDictionary()


def key_of(sample: robfw.Sample) -> bytes:
    """The same for equal samples. A sample is read-only, so it is hashed once for all who ask."""
    if sample not in _keys:
        _keys[sample] = hashlib.sha256(sample.x.tobytes() + sample.origin.tobytes()).digest()
    return _keys[sample]
