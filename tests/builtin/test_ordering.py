import numpy as np
import pytest

from robfw_builtin.numerics.ordering import arranged, column_order, row_order
from robfw_builtin.numerics.threads import LARGE_ROWS

KINDS = {
    "continuous": lambda rng, n: rng.normal(size=(n, 4)),
    "rounded": lambda rng, n: rng.normal(size=(n, 4)).round(1),
    "mostly copies": lambda rng, n: rng.integers(3, size=(n, 4)).astype(float),
    "ranks": lambda rng, n: rng.random((n, 4)).argsort(axis=0).astype(float),
    "one gross row": lambda rng, n: np.vstack([rng.normal(size=(n - 1, 4)), np.full(4, 1e100)]),
    "constant and repeated columns": lambda rng, n: (rng.random((n, 3)) * [0, 1, 1])[:, [0, 1, 2, 1]],
}


@pytest.mark.parametrize("n", [1, 9, 700, LARGE_ROWS + 1])
@pytest.mark.parametrize("kind", KINDS)
def test_every_order_gives_one_arrangement_whose_rows_are_as_lexsort_has_them(kind, n):
    rng = np.random.default_rng(n)
    x = KINDS[kind](rng, n)
    result, rows, columns = arranged(x)
    np.testing.assert_array_equal(result, x[rows][:, columns].T)
    np.testing.assert_array_equal(rows, np.lexsort(x[:, columns].T[::-1]))
    np.testing.assert_array_equal(rows, row_order(x[:, column_order(x)]))
    for shuffled in x[::-1, ::-1], x[rng.permutation(n)][:, [1, 3, 0, 2]]:
        np.testing.assert_array_equal(arranged(shuffled)[0], result)


def test_a_change_of_units_leaves_the_order_of_columns():
    x = np.random.default_rng(0).lognormal(size=(50, 6))
    np.testing.assert_array_equal(
        column_order(x * [1e-9, 1, 7, 1e6, 3, 2] + [0, 1e6, 0, 0, 0, -5]), column_order(x)
    )
