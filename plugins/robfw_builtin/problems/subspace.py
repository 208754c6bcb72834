"""The principal subspace of one sample."""

import math
from collections.abc import Callable

import numpy as np

import robfw
from robfw import Floats, Parameters, Placement
from robfw_builtin.distributions import principal_axes
from robfw_builtin.problems.divergence import REACH, Divergence, watching
from robfw_builtin.problems.examples import contaminated_factors, normal_rows

# In radians. A robust fit gives way by swapping two axes, and then misses the right angle by a little
# that depends on every row, and that no search would steer to 0.
_NEARLY_RIGHT = 0.01
_TIED = 1e-9  # of an eigenvalue: a smaller gap after it leaves the true subspace undefined
_FAR = 30.0  # in the rows' standard deviations along their first axis
_EQUIVARIANT = 1e-3  # the angle within which a fit must follow


class Subspace(robfw.Problem):
    """The span of the rows of `basis`, perhaps with its `centers` and `eigenvalues`.

    Only the span is of interest, so neither a sign nor a rotation within it is an error.
    """

    name = "subspace"

    def of_interest(self, parameters: Parameters) -> list[str]:
        count, columns, *more = np.atleast_2d(parameters.get("basis", np.eye(1, 2))).shape
        if more or not 0 < count <= columns:
            raise robfw.InputError(
                "a basis has a row for each component, and a column for each of the data's"
            )
        if count == columns:
            raise robfw.NotApplicable(f"the basis spans all {columns} columns. Ask for fewer components.")
        return ["basis"]

    def discrepancy(self, parameters: Parameters, reference: Parameters) -> float:
        """The greatest principal angle, in radians. Spans of different dimensions are at a right angle."""
        own, other = _orthonormal(parameters["basis"]), _orthonormal(reference["basis"])
        if own.shape != other.shape:
            return math.pi / 2
        cosines = own @ other.T
        return math.atan2(np.linalg.norm(own - cosines @ other, 2), np.linalg.norm(cosines, -2))

    def greatest_discrepancy(self, reference: Parameters) -> float:
        return math.pi / 2

    def align(self, parameters: Parameters, reference: Parameters) -> Parameters:
        if "basis" not in parameters or "basis" not in reference:
            return parameters
        own, other = _orthonormal(parameters["basis"]), _orthonormal(reference["basis"])
        if own.shape != other.shape or own.size != np.size(parameters["basis"]):
            return parameters
        left, _, right = np.linalg.svd(other @ own.T)  # the orthogonal Procrustes rotation
        return {**parameters, "basis": (left @ right @ own).reshape(np.shape(parameters["basis"]))}

    def true_parameters(self, sample: robfw.Sample, fit: robfw.Fit) -> Parameters:
        """The principal subspace of the sample's true scatter, with as many components as the fit has."""
        scatters, basis = sample.parameters.get("scatters", np.empty(0)), fit.parameters.get("basis")
        if basis is None or len(scatters) != 1 or basis.shape[-1] != sample.x.shape[1]:
            return {}
        (values, axes), count = principal_axes(scatters[0]), len(np.atleast_2d(basis))
        if count >= len(values) or values[count] >= (1 - _TIED) * values[count - 1]:
            return {}
        return {"basis": axes[:count].reshape(basis.shape), "eigenvalues": values[:count]}

    def criteria(self) -> dict[str, type[robfw.Criterion]]:
        return {"parameter": watching(_Turn, self, "basis")}

    def placements(
        self, x: Floats, fit: robfw.Fit, aims: robfw.Ints, rng: np.random.Generator
    ) -> dict[str, Placement]:
        """Along the next axis, which then has the least to gain before it displaces one of the basis."""
        middle, basis = np.median(x, axis=0), _orthonormal(fit.parameters["basis"])
        inside = (x - middle) @ basis.T
        line = (
            np.linalg.svd(x - middle - inside @ basis, full_matrices=False)[2][0] * inside.std(axis=0).max()
        )

        def orthogonal(count: int) -> Floats:
            sides = rng.choice([-1, 1]) ** np.arange(count)  # all on one side, or on both in turn
            return np.asarray(middle + _FAR ** rng.random() * sides[:, None] * line)

        return {"orthogonal": Placement(0.5, orthogonal)}

    def influence_line(self, clean: robfw.Sample) -> tuple[Floats, Floats]:
        """A point and a direction between the first and last axes. On an axis, a row turns no subspace."""
        axes = principal_axes(clean.parameters.get("scatters", [np.atleast_2d(np.cov(clean.x.T))])[0])[1]
        origin = np.median(clean.x, axis=0) if clean.centers is None else clean.centers[0]
        return origin, (axes[0] + axes[-1]) / math.sqrt(2)

    def example_sample(self, columns: int) -> robfw.Sample:
        """With two more columns than are asked for, so that there is room for that many components."""
        x = normal_rows(np.zeros(60), columns + 2) * 2.0 ** -np.arange(columns + 2)
        return robfw.Sample(x=x, parameters={"basis": np.eye(1, columns + 2)})

    def estimator_checks(
        self, fit: robfw.Fitter, plain: Callable[[], Floats]
    ) -> dict[str, Callable[[], object]]:
        from robfw.testing import SHIFT, Remark

        def follows(rotation: Floats, shift: float, excuse: str) -> None:
            turned = {"basis": fit(plain() @ rotation + shift).parameters["basis"] @ rotation.T}
            if self.discrepancy(turned, fit(plain()).parameters) > _EQUIVARIANT:
                raise Remark(f"the subspace did not follow, which is right only if {excuse}")

        def rotated() -> None:
            follows(np.linalg.qr(plain()[: plain().shape[1]])[0], 0.0, "the method favours the columns")

        return {
            "shifted by 1e9": lambda: follows(np.eye(plain().shape[1]), SHIFT, "the rows are not centred"),
            "rotated": rotated,
        }

    def example_factors(self) -> dict[str, dict[str, robfw.Plugin]]:
        return contaminated_factors(robfw.data_source("spiked_model", n=60), robfw.estimator("pca"))


class _Turn(Divergence):
    """Some direction of the subspace has come to a right angle with the clean one."""

    def _explosions(self, parameters: Parameters) -> dict[str, float]:
        angle = self._problem.discrepancy(parameters, self._reference)
        # Cubed, so that the growth at small angles is small too.
        return {"the subspace turned by a right angle": REACH * (math.tan(angle) * _NEARLY_RIGHT) ** 3}


def _orthonormal(basis: Floats) -> Floats:
    """Orthonormal rows with the same span. They are the nearest such, unless the rows are dependent."""
    rows = np.atleast_2d(basis)
    rows = rows / np.hypot.reduce(rows, axis=1, keepdims=True).clip(min=np.finfo(float).tiny)
    left, sizes, right = np.linalg.svd(rows, full_matrices=False)
    return left @ right if sizes[-1] > _TIED else right[sizes > _TIED]
