"""The exact count for the sign where the coefficient is a sum of means, as with two groups.

That covers a difference in differences by whole units (Freund and Hopkins 2023).
"""

import numpy as np

from robfw import Ints
from robfw_builtin.deletion.bound import best_sums
from robfw_builtin.deletion.linear import LinearModel


def count_by_sorting(model: LinearModel) -> tuple[int, list[int] | None] | None:
    """A lower bound for the sign, and the smallest set that changes it, if there is one.

    None if the coefficient is no sum of means.
    """
    fit = model.whole
    z = fit.u[0] / fit.uu[0]
    if not np.isfinite(fit.rounding[0]) or (types := _types(model)) is None:
        return None
    scores = model.by_unit @ (z * fit.v[0])
    ranked = [members[np.argsort(-scores[members], kind="stable")] for members in types]
    # Minus each type's part of the coefficient, once its 0, 1, 2, ... greatest scores are deleted
    tables = [
        -len(each) * (np.cumsum(scores[each][::-1]) / np.arange(1, len(each) + 1))[::-1] for each in ranked
    ]
    doubt, most = fit.doubt[0] * max(map(len, types)) ** 0.5, 1
    while (stages := best_sums(tables, most))[-1].max() <= doubt and most < model.question.unit_count:
        most = min(2 * most, model.question.unit_count)
    [reached], [passed] = np.nonzero(stages[-1] >= -doubt), np.nonzero(stages[-1] > doubt)
    lower = int(reached[0]) if len(reached) else most + 1
    if not len(passed):
        return lower, None
    deleted, left = list[int](), passed[0]
    for members, table, earlier in zip(ranked[::-1], tables[::-1], stages[-2::-1], strict=True):
        counts = np.arange(min(left + 1, len(table)))
        count = np.argmax(table[counts] + earlier[left - counts])
        deleted, left = deleted + members[:count].tolist(), left - count
    return lower, deleted


def _types(model: LinearModel) -> list[Ints] | None:
    """The units that have equal carriers, but for a dummy of their own. None unless the model is saturated.

    It compares and counts, with no tolerance: beside a far row, any two others would pass for equal.
    """
    rank = model.whole.rows[0] - model.whole.freedom[0]
    sizes = np.bincount(model.levels)[model.levels], np.bincount(model.units)[model.units]
    has_own_dummy = model.is_nested[model.levels] & np.equal(*sizes) & (model.loadings > 0)
    rows = np.column_stack([*model.columns[:-1], model.loadings, np.where(has_own_dummy, -1, model.levels)])
    distinct, cells = np.unique(rows, axis=0, return_inverse=True)
    if len(distinct) > 2 * rank:
        return None
    units = np.unique(model.units)
    counts = (model.by_unit @ (cells.reshape(-1, 1) == np.arange(len(distinct))))[units]
    patterns, types = np.unique(counts, axis=0, return_inverse=True)
    with_own_dummy = (patterns @ (distinct[:, -1] < 0) > 0).sum()
    if np.count_nonzero(patterns) - with_own_dummy != rank - len(np.unique(model.units[has_own_dummy])):
        return None
    return [units[types.ravel() == each] for each in range(len(patterns))]
