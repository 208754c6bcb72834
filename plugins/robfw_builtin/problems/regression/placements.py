"""Where rows do a regression most harm (Rousseeuw and Leroy 1987)."""

import numpy as np

import robfw
from robfw import Floats, Placement
from robfw_builtin.problems.divergence import REACH
from robfw_builtin.problems.regression.criteria import Extent

# In heights. Just past breakdown, since the steeper a hyperplane, the more rounding its residuals have.
_STEEP = 30 * REACH
_GROSS = 1e20
_HIGH = 1e3  # in heights: rows on a steep hyperplane stay about so near, where rounding does no harm


class Attacks:
    """Patterns of rows against a fit of x."""

    def __init__(self, x: Floats, fit: robfw.Fit, rng: np.random.Generator) -> None:
        self._x, self._rng, self._extent = x, rng, Extent.of(x, fit.parameters)
        self._has_intercept = "intercept" in fit.parameters or x.shape[1] == 1
        self._count = x.shape[1] - 1 + self._has_intercept  # of coefficients
        self._anchors = rng.permutation(len(x))[: self._count]

    def by_name(self) -> dict[str, Placement]:
        anchors = tuple(self._anchors.tolist())
        patterns = {
            "vertical": Placement(0.15, self._vertical),
            "rival hyperplane": Placement(0.25, self._rival, spared=anchors[1:]),
            "exact fit": Placement(0.1, self._exact, spared=anchors),
        }
        return patterns | ({"leverage": Placement(0.2, self._leverage)} if self._x.shape[1] > 1 else {})

    def _vertical(self, count: int) -> Floats:
        """Ordinary carriers, with responses far off on one side."""
        rows = self._x[self._rng.integers(len(self._x), size=count)]
        rows[:, -1] += self._rng.choice([-1, 1]) * self._far() * self._extent.height
        return rows

    def _leverage(self, count: int) -> Floats:
        """Copies of a point far out among the carriers, through which a hyperplane must be steep."""
        extent, direction = self._extent, self._rng.standard_normal(self._x.shape[1] - 1)
        distance = self._far()
        carriers = extent.pivot + distance * extent.levers * direction / np.linalg.norm(direction)
        return np.tile([*carriers, distance * self._far() * extent.height], (count, 1))

    def _rival(self, count: int) -> Floats:
        """On a steep hyperplane through one clean row less than there are coefficients.

        Those rows fit it exactly too, so that many fewer bad ones outvote the rest.
        """
        anchors = self._x[self._anchors[1:]]
        free = np.linalg.svd(np.vstack([self._design(anchors[:, :-1]), np.zeros(self._count)]))[2][-1]
        rows = self._on(self._through(anchors) + _STEEP * self._extent.height * free, count)
        hinge = anchors[0] if len(anchors) else np.zeros(self._x.shape[1])
        return rows if self._x.shape[1] == 1 else hinge + _HIGH / _STEEP * (rows - hinge)

    def _exact(self, count: int) -> Floats:
        """On the hyperplane through as many clean rows as there are coefficients, to make a scale implode."""
        return self._on(self._through(self._x[self._anchors]), count)

    def _through(self, rows: Floats) -> Floats:
        return np.asarray(np.linalg.pinv(self._design(rows[:, :-1])) @ rows[:, -1])

    def _on(self, coefficients: Floats, count: int) -> Floats:
        """Each row's carriers lie between those of two clean rows, so that no two rows tie."""
        one, other = self._x[self._rng.integers(len(self._x), size=(2, count)), :-1]
        carriers = one + self._rng.random((count, 1)) * (other - one)
        return np.column_stack([carriers, self._design(carriers) @ coefficients])

    def _design(self, carriers: Floats) -> Floats:
        standard = (carriers - self._extent.pivot) / np.where(self._extent.levers, self._extent.levers, 1.0)
        return np.column_stack([standard, np.ones((len(carriers), int(self._has_intercept)))])

    def _far(self) -> float:
        """Uniform on a log scale."""
        return float(_STEEP * (_GROSS / _STEEP) ** self._rng.random())


def outlying_directions(x: Floats, fit: robfw.Fit) -> list[Floats]:
    """Straight up, and up a slope that is past breakdown in the first carrier."""
    if x.shape[1] == 1:
        return []
    extent, up = Extent.of(x, fit.parameters), np.eye(x.shape[1])[-1]
    return [up, up + np.eye(x.shape[1])[0] * extent.levers[0] / (REACH * _STEEP * extent.height)]
