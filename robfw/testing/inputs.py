"""The inputs that break numerical code."""

import numpy as np

from robfw.plugin.arrays import Floats

SHIFT, GROSS = 1e9, 1e100


def with_outliers(x: Floats, count: int) -> Floats:
    """These rows, and then so many at `GROSS`."""
    return np.concatenate([x, np.full((count, x.shape[1]), GROSS)])


def awkward(x: Floats) -> dict[str, Floats]:
    """Forms of these rows with no one right answer."""
    columns = x.shape[1]
    return {
        "columns in very different units": x * np.logspace(-6, 6, columns),
        "rounded data with many ties": np.round(x / 2),
        "a point mass": np.concatenate([x, np.full((25, columns), 5.0)]),
        "a constant column": np.column_stack([x, np.full(len(x), 7.0)]),
        "a point exactly on its centre": np.repeat([[-1.0], [0], [1], [19], [20], [21]], columns, axis=1),
        "a density that underflows": np.concatenate([x, np.full((1, columns), 80.0)]),
        "identical rows": np.ones((20, columns)),
        "more columns than rows": np.random.default_rng(0).standard_normal((6, 10)),
        "one row": x[:1],
    }
