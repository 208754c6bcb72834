"""The location and scatter of one sample."""

import math
from collections.abc import Callable

import numpy as np

import robfw
from robfw import Floats, Parameters, Placement
from robfw_builtin.problems.divergence import Divergence, data_radius, watching
from robfw_builtin.problems.examples import contaminated_factors, normal_rows
from robfw_builtin.problems.implosion import lie_in_no_hyperplane

_EQUIVARIANT = 1e-3  # how closely a fit must follow a shift, on rows of spread 1


class Location(robfw.Problem):
    """One centre, as `centers` with one row, and perhaps its `scatters` or `scale`.

    The centre is of interest, or for an estimator that gives none, the spread. Labels may flag rows by -1.
    """

    name = "location"
    known_parameters = ("centers", "scatters", "scale")

    def of_interest(self, parameters: Parameters) -> list[str]:
        if len(centers := parameters.get("centers", [None])) != 1:
            raise robfw.InputError(f"a location has one centre, and the fit has {len(centers)}")
        return [next((name for name in ("centers", "scatters", "scale") if name in parameters), "centers")]

    def discrepancy(self, parameters: Parameters, reference: Parameters) -> float:
        """The distance between the centres. For a spread alone, the greatest log ratio of a scale."""
        [name] = self.of_interest(parameters)
        if name == "centers":
            return math.dist(parameters[name][0], reference[name][0])
        pairs = zip(*(self.scatters({name: each[name]}) for each in (parameters, reference)), strict=True)
        return max(_log_ratio(*pair) for pair in pairs)

    def unit(self, x: Floats, parameters: Parameters) -> float:
        return data_radius(x) if "centers" in parameters else 1.0

    def criteria(self) -> dict[str, type[robfw.Criterion]]:
        return {
            "parameter": watching(_Collapse, self),
            "center": watching(_Collapse, self, "centers"),
            "scale": watching(_Collapse, self, "scatters", "scale"),
        }

    def placements(
        self, x: Floats, fit: robfw.Fit, aims: robfw.Ints, rng: np.random.Generator
    ) -> dict[str, Placement]:
        """Rows that make a spread implode: by ties, wholly or in one column, or by lying in a hyperplane."""
        modes = np.array([_mode(column) for column in x.T])
        column = int((x == modes).sum(axis=0).argmax())
        tied = tuple(np.flatnonzero(x[:, column] == modes[column]).tolist())
        anchors = rng.permutation(len(x))[: x.shape[1]]

        def flat(count: int) -> Floats:
            rows = x[rng.integers(len(x), size=count)]
            rows[:, column] = modes[column]
            return rows

        def coplanar(count: int) -> Floats:
            """Any p rows lie in a hyperplane, so that many fewer need be put there."""
            corner, shares = x[anchors[0]], rng.dirichlet(np.ones(len(anchors)), count)
            return np.asarray(corner + shares @ (x[anchors] - corner))

        return {
            "ties": Placement(0.15, lambda count: np.tile(modes, (count, 1)), spared=tied),
            "flat": Placement(0.15, flat, spared=tied),
            "hyperplane": Placement(0.25, coplanar, spared=tuple(anchors.tolist())),
        }

    def outlying_directions(self, x: Floats, fit: robfw.Fit) -> list[Floats]:
        """None but the first axis: a centre follows gross outliers as far in any direction."""
        return []

    def example_sample(self, columns: int) -> robfw.Sample:
        return robfw.Sample(x=normal_rows(np.zeros(60), columns), centers=np.zeros((1, columns)))

    def estimator_checks(
        self, fit: robfw.Fitter, plain: Callable[[], Floats]
    ) -> dict[str, Callable[[], object]]:
        from robfw.testing import SHIFT, Remark, require

        def follows(shift: float, factor: float) -> bool:
            before, after = fit(plain()).parameters, fit(plain() * factor + shift).parameters
            undo = {"centers": (shift, factor), "scatters": (0, factor**2), "scale": (0, factor)}
            return all(
                np.allclose((after[name] - moved) / scaled, before[name], rtol=0, atol=_EQUIVARIANT)
                for name, (moved, scaled) in undo.items()
                if name in before
            )

        def rescaled() -> None:
            if not follows(0.0, 2.0**-30):
                raise Remark("the fit changed, which is right only if a setting is in the data's units")

        return {
            "shifted by 1e9": lambda: require(
                follows(SHIFT, 1.0), "the fit did not move with the rows. Centre the columns first."
            ),
            "scaled by 1e-9": rescaled,
        }

    def example_factors(self) -> dict[str, dict[str, robfw.Plugin]]:
        data = robfw.data_source("normal", n=60, means=[[0, 0]])
        return contaminated_factors(data, _Median()) | {"shifted by 1e9": {"data": data.replace(means=[1e9])}}


class _Collapse(Divergence):
    def _is_held_up(self, sample: robfw.Sample, fit: robfw.Fit) -> bool:
        if (
            fit.centers is None
            or fit.scatters is None
            or len(self._scatters) > 1
            or "scatters" not in self._reference
        ):
            return False
        normal, scale = self._scatters[0].thinnest(fit.scatters[0])
        clean = sample.x[sample.origin >= 0]
        # No row that a covariance is made of lies farther out than this.
        near = np.abs((clean - fit.centers[0]) @ normal) <= scale * math.sqrt(len(sample.x))
        return lie_in_no_hyperplane(clean[near])


class _Median(robfw.Estimator):
    name = "example_median"
    problem = Location()

    def fit(self, x: Floats, rng: np.random.Generator) -> robfw.Fit:
        center = np.median(x, axis=0, keepdims=True)
        return robfw.Fit(centers=center, parameters={"scale": np.median(np.abs(x - center), axis=0)})


def _mode(values: Floats) -> float:
    """The commonest value, and among equals the middle one."""
    distinct, counts = np.unique(values, return_counts=True)
    return float(np.quantile(distinct[counts == counts.max()], 0.5, method="nearest"))


def relative_eigenvalues(scatter: Floats, reference: Floats) -> Floats:
    """Those of a scatter in the reference's units, from the least. If they overflow, just infinity."""
    try:
        whitening = np.linalg.inv(np.linalg.cholesky(reference))
    except np.linalg.LinAlgError:
        raise robfw.NotApplicable("the scale to compare with is 0, so it has no ratio") from None
    with np.errstate(over="ignore", invalid="ignore"):
        whitened = whitening @ scatter @ whitening.T
    return np.asarray(np.linalg.eigvalsh(whitened) if np.isfinite(whitened).all() else [math.inf])


def _log_ratio(scatter: Floats, reference: Floats) -> float:
    if np.array_equal(scatter, reference):
        return 0.0
    values = relative_eigenvalues(scatter, reference)
    return float(np.abs(np.log(values)).max() / 2) if values[0] > 0 else math.inf
