"""The distributions that the built-in sources and schemes draw from."""

import math

import numpy as np

import robfw
from robfw import Floats

FARTHEST = 1e30
"""The Mahalanobis distance at which integrals over heavy tails end."""

_PROPOSAL_DF = 3.0  # at most, so that the proposal's tails are heavier than those of most densities


class Elliptical(robfw.Distribution):
    """A Normal, or a multivariate t.

    Parameters
    ----------
    center, scatter
        A row, and a positive definite matrix. For a Normal they are its mean and covariance.
    df
        The degrees of freedom of a t, or None for a Normal.
    """

    def __init__(self, center: Floats, scatter: Floats, df: float | None = None) -> None:
        super().__init__(center=center, scatter=scatter, tail=df or math.inf)
        self.df = df
        self._whitening = np.linalg.inv(self.root).T
        if df is None:
            self.reach = math.sqrt(len(self.center)) + 11

    @classmethod
    def from_root(cls, center: Floats, root: Floats) -> "Elliptical":
        """A Normal with this Cholesky factor, whose small entries its covariance might round away."""
        normal = cls(center, np.eye(len(center)))
        normal.root, normal._whitening = root, np.linalg.inv(root).T
        return normal

    def log_density(self, x: Floats) -> Floats:
        return self.at_squares(np.square((x - self.center) @ self._whitening).sum(axis=1))

    def log_density_along(self, origin: Floats, directions: Floats, distances: Floats) -> Floats:
        """Each direction may have an origin of its own."""
        start, velocity = (origin - self.center) @ self._whitening, directions @ self._whitening
        speed = np.linalg.norm(velocity, axis=1, keepdims=True)
        along = np.vecdot(velocity, start)[:, None] / speed
        missed = np.square(start - along * velocity / speed).sum(axis=1, keepdims=True)
        return self.at_squares(np.square(distances * speed + along) + missed)

    def from_cube(self, uniform: Floats) -> tuple[Floats, Floats]:
        """In opposite pairs. Radii go far deeper into the tail than draws would, and weigh less for it."""
        from scipy import special

        p, share = len(self.center), uniform[:, 0]
        depth = share / (1 - share)
        beyond = np.exp(-np.minimum(depth, 600))
        if self.df is None:
            squares = special.chdtri(p, beyond)
        else:
            # SciPy gives NaN for some shares below 1e-90, which count as being farthest out.
            inverse = np.fmax(special.betaincinv(self.df / 2, p / 2, beyond), FARTHEST**-2)
            squares = self.df * (1 - inverse) / inverse
        weights = np.where((depth < 600) & (squares < FARTHEST**2 / 2), beyond / (1 - share) ** 2, 0.0)
        towards = _directions(uniform[:, 1:], weights * squares.clip(max=10 * p))
        offsets = np.sqrt(squares)[:, None] * towards @ self.root.T
        return self.center + np.concatenate([offsets, -offsets]), np.tile(weights, 2)

    def at_squares(self, squares: Floats) -> Floats:
        if self.df is None:
            return -squares / 2
        return -(self.df + len(self.center)) / 2 * np.log1p(squares / self.df)


def principal_axes(scatter: Floats) -> tuple[Floats, Floats]:
    """Its eigenvalues from the greatest down, and their eigenvectors as `oriented` rows."""
    values, vectors = np.linalg.eigh(scatter)
    return values[::-1], oriented(vectors.T[::-1])


def oriented(axes: Floats) -> Floats:
    """Each row with the sign that makes its largest entry positive."""
    largest = axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)]
    return np.where(largest[:, None] < 0, -axes, axes)


def _directions(uniform: Floats, weights: Floats) -> Floats:
    """Unit vectors that are uniform once their opposites join them."""
    from scipy import special

    p = uniform.shape[1]
    if p <= 2:
        angles = np.pi * uniform[:, 0] * (p - 1)
        return np.column_stack([np.cos(angles), np.sin(angles)])[:, :p]
    directions: Floats = special.ndtri(uniform)
    for _ in range(4):  # towards exactly the second moments of the sphere, which carry most of the error
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        values, axes = np.linalg.eigh(directions.T * weights @ directions)
        directions = directions @ (axes / np.sqrt(values)) @ axes.T
    return np.asarray(directions / np.linalg.norm(directions, axis=1, keepdims=True))


def by_importance(part: robfw.Distribution, uniform: Floats) -> tuple[Floats, Floats]:
    """For a distribution that gives only its density: the nodes of a t with tails as heavy, reweighted."""
    proposal = Elliptical(part.center, part.root @ part.root.T, min(_PROPOSAL_DF, part.tail))
    points, weights = proposal.from_cube(uniform)
    inside = (weights > 0) & ((points >= part.low) & (points <= part.high)).all(axis=1)
    points, weights = points[inside], weights[inside]
    with np.errstate(over="ignore", divide="ignore"):
        ratios = part.log_density(points) - proposal.log_density(points)
    return points, weights * np.exp(ratios - ratios.max(initial=-np.inf))


class Box(robfw.Distribution):
    """Uniform between two corners."""

    def __init__(self, low: Floats, high: Floats) -> None:
        super().__init__(center=(low + high) / 2, scatter=np.diag((high - low) ** 2 / 12), low=low, high=high)
        self.reach = math.sqrt(3 * len(low)) + 1

    def log_density(self, x: Floats) -> Floats:
        return np.where(((x >= self.low) & (x <= self.high)).all(axis=1), 0.0, -np.inf)

    def log_density_along(self, origin: Floats, directions: Floats, distances: Floats) -> Floats:
        return np.zeros(distances.shape)  # rays are cut to the box beforehand

    def from_cube(self, uniform: Floats) -> tuple[Floats, Floats]:
        offsets = (uniform[:, :-1] - 0.5) * (self.high - self.low)
        return self.center + np.concatenate([offsets, -offsets]), np.ones(2 * len(offsets))


class Singular(robfw.Distribution):
    """One with no density, which gives its points itself."""

    has_density = False

    def log_density(self, x: Floats) -> Floats:
        return np.full(len(x), -np.inf)


class Atoms(Singular):
    """Point masses, in equal and fixed numbers."""

    def __init__(self, rows: Floats) -> None:
        super().__init__(center=rows[0], scatter=np.eye(rows.shape[1]))
        self._rows, self.random = rows, len(rows) == 1

    def atoms(self) -> Floats:
        return self._rows


class Flat(Singular):
    """Uniform on corner + u @ edges for u in the unit cube: a segment, or a box with sides of no width."""

    def __init__(self, corner: Floats, edges: Floats) -> None:
        super().__init__(center=corner + edges.sum(axis=0) / 2, scatter=np.eye(len(corner)))
        self._edges = edges

    def from_cube(self, uniform: Floats) -> tuple[Floats, Floats]:
        offsets = (uniform[:, : len(self._edges)] - 0.5) @ self._edges
        return self.center + np.concatenate([offsets, -offsets]), np.ones(2 * len(offsets))


def uniform_on(corner: Floats, edges: Floats) -> robfw.Distribution:
    """The edges must lie along the axes if there are as many as columns."""
    edges = edges[edges.any(axis=1)]
    if not len(edges):
        return Atoms(corner[None])
    if len(edges) < len(corner):
        return Flat(corner, edges)
    opposite = corner + edges.sum(axis=0)
    return Box(np.minimum(corner, opposite), np.maximum(corner, opposite))


class Shifted(robfw.Distribution):
    """Another distribution, moved."""

    def __init__(self, part: robfw.Distribution, shift: Floats) -> None:
        super().__init__(
            center=part.center + shift,
            scatter=part.root @ part.root.T,
            tail=part.tail,
            low=part.low + shift,
            high=part.high + shift,
        )
        self._part, self._shift, self.reach, self.has_density = part, shift, part.reach, part.has_density

    def log_density(self, x: Floats) -> Floats:
        return self._part.log_density(x - self._shift)

    def log_density_along(self, origin: Floats, directions: Floats, distances: Floats) -> Floats:
        return self._part.log_density_along(origin - self._shift, directions, distances)

    def from_cube(self, uniform: Floats) -> tuple[Floats, Floats] | None:
        made = self._part.from_cube(uniform)
        return None if made is None else (made[0] + self._shift, made[1])

    def atoms(self) -> Floats | None:
        rows = self._part.atoms()
        return None if rows is None else rows + self._shift
