"""The total penalty of rows about centres, in a form that stays within float64."""

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.penalties import Penalty
from robfw_builtin.problems.divergence import lengths


def nearest_distances(x: Floats, centers: Floats) -> Floats:
    return np.asarray(np.min([lengths(x - center) for center in centers], axis=0))


def total_of(penalty: Penalty, distances: Floats) -> float:
    """The sum of the penalties. For a pure power it is that sum's root, which has the data's units."""
    if penalty.degree is None:
        return float(penalty.values(distances).sum())
    farthest = float(distances.max(initial=0.0))
    return farthest and farthest * float(
        np.sum((distances / farthest) ** penalty.degree) ** (1 / penalty.degree)
    )


def is_certifiable(penalty: Penalty) -> bool:
    """Whether a line in the squared distance is known to stay below it: a chord or a tangent."""
    return penalty.degree is not None or penalty.concave_in_square
