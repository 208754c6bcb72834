"""A sample in the one order of rows and columns that is searched, and its fits in the user's order."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

import robfw
from robfw import Floats, Ints
from robfw_builtin.numerics.ordering import arranged
from robfw_builtin.numerics.threads import by_parts


class Arrangement:
    """`x` holds the user's rows `rows` and columns `columns`. Its rows are sorted."""

    def __init__(self, x: Floats) -> None:
        transposed, self.rows, self.columns = arranged(x)
        self.x: Floats = transposed.T

    def by_column(self, values: Floats) -> Floats:
        """One number for each of the columns here, in the user's order."""
        return np.asarray(values[np.argsort(self.columns)])

    def start_from(self, fit: robfw.Fit) -> robfw.Fit:
        """The parameters of a user's fit, in the columns here."""
        assert fit.centers is not None and fit.scatters is not None
        scatters = fit.scatters[:, self.columns[:, None], self.columns]
        centers = fit.centers[:, self.columns]
        return robfw.Fit(centers=centers, scatters=scatters, weights=fit.weights, extras=fit.extras)

    def restored(
        self, fit: robfw.Fit, extras: Mapping[str, float | None], labels: Ints | None = None
    ) -> robfw.Fit:
        """In the user's order, with the components sorted by centre, further extras, and any other labels."""
        assert fit.centers is not None and fit.scatters is not None
        assert fit.weights is not None and fit.memberships is not None
        columns, rows = np.argsort(self.columns), np.empty_like(self.rows)
        rows[self.rows] = np.arange(len(rows))
        centers = fit.centers[:, columns]
        order = np.lexsort(centers.T[::-1])
        numbers, memberships = np.argsort(order), fit.memberships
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


def _renumbered(name: str, numbers: Ints) -> str:
    """An extra such as df[0] belongs to a component."""
    return re.sub(r"(?<=\[)\d+", lambda match: str(numbers[int(match[0])]), name) if "[" in name else name
