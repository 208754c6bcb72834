"""The location and scatter of one sample."""

import math
from collections.abc import Callable

import numpy as np

import robfw
from robfw import Floats, Parameters, Placement
from robfw_builtin.problems.divergence import Divergence, data_radius, narrowed
from robfw_builtin.problems.examples import contaminated_factors, normal_rows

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
        return {"parameter": _CenterAndSpread, "center": _Center, "scale": _Spread}

    def placements(
        self, x: Floats, fit: robfw.Fit, aims: robfw.Ints, rng: np.random.Generator
    ) -> dict[str, Placement]:
        """Rows that tie with a central one, wholly or in one column, which can make a scale implode."""
        central = np.quantile(x, 0.5, axis=0, method="nearest")

        def flat(count: int) -> Floats:
            rows, column = x[rng.integers(len(x), size=count)], rng.integers(x.shape[1])
            rows[:, column] = central[column]
            return rows

        return {
            "ties": Placement(0.25, lambda count: np.tile(central, (count, 1))),
            "flat": Placement(0.15, flat),
        }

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
                follows(SHIFT, 1.0), "the fit did not move with the rows. Take differences before squares."
            ),
            "scaled by 1e-9": rescaled,
        }

    def example_factors(self) -> dict[str, dict[str, robfw.Plugin]]:
        data = robfw.data_source("normal", n=60, means=[[0, 0]])
        return contaminated_factors(data, _Median()) | {"shifted by 1e9": {"data": data.replace(means=[1e9])}}


class _CenterAndSpread(Divergence):
    diverged = "the centre exploded"

    def __init__(self, clean: robfw.Sample, clean_fit: robfw.Fit, **options: object) -> None:
        super().__init__(Location(), clean, clean_fit, **options)

    def _explosions(self, parameters: Parameters) -> dict[str, float]:
        return super()._explosions(parameters) if "centers" in parameters else {}


class _Center(_CenterAndSpread):
    def __init__(self, clean: robfw.Sample, clean_fit: robfw.Fit, **options: object) -> None:
        super().__init__(clean, narrowed(clean_fit, ["centers"]), **options)


class _Spread(_CenterAndSpread):
    def __init__(self, clean: robfw.Sample, clean_fit: robfw.Fit, **options: object) -> None:
        super().__init__(clean, narrowed(clean_fit, ["scatters", "scale"]), **options)


class _Median(robfw.Estimator):
    name = "example_median"
    problem = Location()

    def fit(self, x: Floats, rng: np.random.Generator) -> robfw.Fit:
        center = np.median(x, axis=0, keepdims=True)
        return robfw.Fit(centers=center, parameters={"scale": np.median(np.abs(x - center), axis=0)})


def _log_ratio(scatter: Floats, reference: Floats) -> float:
    if np.array_equal(scatter, reference):
        return 0.0
    try:
        whitening = np.linalg.inv(np.linalg.cholesky(reference))
    except np.linalg.LinAlgError:
        raise robfw.NotApplicable("the scale to compare with is 0, so it has no ratio") from None
    with np.errstate(over="ignore", invalid="ignore"):
        whitened = whitening @ scatter @ whitening.T
    if not np.isfinite(whitened).all() or (values := np.linalg.eigvalsh(whitened))[0] <= 0:
        return math.inf
    return float(np.abs(np.log(values)).max() / 2)
