"""The exact count for the sign where the coefficient is a sum of means, as with two groups.

That covers a difference in differences by whole units (Freund and Hopkins 2023). The test of whether it
applies, in docs/deletion.md, needs no knowledge of the design.
"""

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.deletion.bound import best_sums
from robfw_builtin.deletion.linear import LinearModel

_ALIKE = 1e-11  # relative difference between units of one type, which rounding alone must explain


def count_by_sorting(model: LinearModel) -> tuple[int, list[int] | None] | None:
    """A lower bound for the sign, and the smallest set that changes it, if there is one.

    None if the coefficient is no sum of means.
    """
    fit = model.whole
    z = fit.u[0] / fit.uu[0]
    if not np.isfinite(fit.rounding[0]) or (types := _types(model, z)) is None:
        return None
    for members in types:
        part = z * np.isin(model.units, members)
        if np.linalg.norm(part - fit.projected(part[None])[0]) > _ALIKE * np.linalg.norm(z):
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


def _types(model: LinearModel, z: Floats) -> list[Ints] | None:
    """The units, sorted by their sum of z times the carriers. None if there are more sorts than can be."""
    in_levels = model.by_unit.multiply(z * model.loadings) @ model.by_level.T
    carriers = model.columns[:-1]
    moments = model.by_unit @ (z * carriers).T
    sizes = np.linalg.norm(carriers, axis=1) * np.abs(z).max()
    types, left = list[Ints](), np.unique(model.units)
    while len(left):
        if len(types) > len(carriers) + in_levels.shape[1]:
            return None
        gaps = np.abs(moments[left] - moments[left[0]]) / np.where(sizes > 0, sizes, 1.0)
        is_alike = gaps.max(axis=1) * len(z) ** 0.5 <= _ALIKE
        alike = left[is_alike]
        level_gaps = abs(in_levels[alike] - in_levels[np.full(len(alike), left[0])]).sum(axis=1)
        is_alike[is_alike] = level_gaps <= _ALIKE * np.abs(z).max()
        types, left = [*types, left[is_alike]], left[~is_alike]
    return types
