"""Fits between the user's order of rows and columns and the `StandardForm` that is searched."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

import robfw
from robfw import Floats, Ints
from robfw_builtin.numerics.threads import by_parts
from robfw_builtin.search import StandardForm


def standard_start(form: StandardForm, fit: robfw.Fit) -> robfw.Fit:
    """The parameters of a user's fit, in the standard columns."""
    assert fit.centers is not None and fit.scatters is not None
    scatters = form.standard_columns(form.standard_columns(fit.scatters).mT).mT
    centers = form.standard_columns(fit.centers)
    return robfw.Fit(centers=centers, scatters=scatters, weights=fit.weights, extras=fit.extras)


def original_fit(
    form: StandardForm, fit: robfw.Fit, extras: Mapping[str, float | None], labels: Ints | None = None
) -> robfw.Fit:
    """In the user's order, with the components sorted by centre, further extras, and any other labels."""
    assert fit.centers is not None and fit.scatters is not None
    assert fit.weights is not None and fit.memberships is not None
    rows, centers = form.row_places, form.original_columns(fit.centers)
    order, columns = np.lexsort(centers.T[::-1]), form.column_order.argsort()
    numbers, memberships = order.argsort(), fit.memberships
    named: dict[str, Any] = {**fit.extras, **extras}
    return robfw.Fit(
        labels=np.append(numbers, -1)[(fit.labels if labels is None else labels)[rows]],
        centers=centers[order],
        scatters=fit.scatters[order][:, columns[:, None], columns],
        weights=fit.weights[order],
        memberships=by_parts(lambda part: memberships.take(rows[part], axis=0)[:, order], len(rows)),
        objective=fit.objective,
        converged=fit.converged,
        extras={_renumbered(name, numbers): value for name, value in named.items()},
    )


def copies_of_rows(x: Floats) -> Ints:
    """How often each distinct one of these sorted rows occurs, the most frequent first."""
    if (x[1:, 0] != x[:-1, 0]).all():
        return np.ones(len(x), np.int64)
    firsts = np.flatnonzero(np.append(True, (x[1:] != x[:-1]).any(axis=1)))
    return np.sort(np.diff(firsts, append=len(x)))[::-1]


def _renumbered(name: str, numbers: Ints) -> str:
    """An extra such as df[0] belongs to a component."""
    return re.sub(r"(?<=\[)\d+", lambda match: str(numbers[int(match[0])]), name) if "[" in name else name
