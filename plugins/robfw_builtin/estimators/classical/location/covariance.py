"""The covariances of locations, scales and scatters, as sums of squares of the rows' influences."""

from collections.abc import Callable

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.estimators.classical.location.equations import moment_names, moment_psi
from robfw_builtin.estimators.classical.losses import FLAG_LEVEL, QUARTILE, Loss, normal_radius
from robfw_builtin.estimators.classical.sandwich import Kernel, centered, in_scales, mad_scores
from robfw_builtin.problems.parameters import entries

Influence = tuple[Floats, float]
"""Each row's influence on a centre, and the degrees of freedom of its variance."""

_TIED = (
    "Over half of this column is one value, so its MAD is 0 and there is no density to give an error. "
    "Use mean or trimmed_mean, or the share of rows with that value."
)
_SINGULAR = (
    "The fit is exact: the rows that it keeps lie on a hyperplane, as when one value fills most of a column. "
    "Leave such columns out, or use mean."
)
_MCD_OVERFITTING = 3.0  # what a variance gains by column per spare row, in Normal samples of 30 to 100 rows
_QUANTILES = 200  # of the distances, which stand for all of them in a smoothed distribution
_RADII = 65  # at which that is taken


def of_mean(x: Floats, fit: robfw.Fit) -> robfw.Covariance:
    influence = moment_psi(x, np.array(list(entries(fit.parameters).values())))
    return _covariance(moment_names(x.shape[1]), centered(influence), len(x) - 1, {})


def of_columns(
    x: Floats, fit: robfw.Fit, has_mad: bool, of_center: Callable[[Floats, float, Floats], Influence | None]
) -> robfw.Covariance:
    """`of_center` takes a column less its centre, its scale, and each row's influence on that scale."""
    (n, p), centers, scales = x.shape, fit.parameters["centers"][0], fit.parameters["scale"]
    names = list(entries(fit.parameters))[: p * (1 + has_mad)]
    influence, freedom, undefined = np.zeros((n, 2 * p)), np.full(2 * p, n - 1.0), {}
    for d, (column, scale) in enumerate(zip(x.T, scales, strict=True)):
        if not scale:
            undefined[names[p + d]] = _TIED
        elif has_mad:
            u = in_scales(column - np.median(column), scale)
            both, skew = (each.mean() for each in Kernel(u).at_edges(QUARTILE))
            influence[:, p + d] = scale * (mad_scores(u) - skew * _of_median(u)) / (QUARTILE * both)
        if found := of_center(column - centers[d], scale, influence[:, p + d]):
            influence[:, d], freedom[d] = found
        else:
            undefined[names[d]] = _TIED
    return _covariance(names, influence[:, : len(names)], freedom[: len(names)], undefined)


def of_median(offsets: Floats) -> Influence | None:
    """The kernel's width follows the MAD, even where the estimator was told a scale."""
    mad = float(np.median(np.abs(offsets))) / QUARTILE
    return (mad * _of_median(in_scales(offsets, mad)), (len(offsets) - 1) / 2) if mad else None


def _of_median(u: Floats) -> Floats:
    return np.asarray(np.where(u > 0, 0.5, -0.5) / Kernel(u).density(0.0).mean())


def of_trimmed_mean(offsets: Floats, cut: int) -> Influence | None:
    """The winsorised rows, with the divisor and degrees of freedom of Yuen (1974)."""
    ordered, n, kept = np.sort(offsets), len(offsets), len(offsets) - 2 * cut
    if (low := ordered[cut]) == (high := ordered[n - 1 - cut]):
        return None
    return centered(offsets.clip(low, high)) * np.sqrt(n * (n - 1) / (kept * (kept - 1))), kept - 1


def of_m_estimate(offsets: Floats, scale: float, on_scale: Floats, loss: Loss) -> Influence | None:
    if not scale or not (slope := loss.slope(np.abs(u := in_scales(offsets, scale)))).mean() > 0:
        return None
    return (
        scale * u * loss.weight(np.abs(u)) - np.mean(u * slope) * on_scale
    ) / slope.mean(), slope.sum() - 1


def of_mcd(x: Floats, fit: robfw.Fit, reweight: bool) -> robfw.Covariance:
    """With the Jacobian of an elliptical distribution (Croux and Haesbroeck 1999, Lopuhaä 1999).

    That needs only the density of the distances. A row moves the centre along its offset, and the scatter in
    shape by its offset's square and in size by a multiple of the scatter.
    """
    (n, p), scatter, names = x.shape, fit.parameters["scatters"][0], moment_names(x.shape[1])
    if fit.extras["exact_fit"]:
        return _covariance(names, np.zeros((2, len(names))), 1, dict.fromkeys(names, _SINGULAR))
    if (kept := int(fit.extras["kept"])) == n:
        return of_mean(x, fit)
    offsets, spreads = x - fit.parameters["centers"][0], np.sqrt(np.diag(scatter))
    whitening = np.linalg.inv(np.linalg.cholesky(scatter / spreads / spreads[:, None]))
    distances = np.hypot.reduce(in_scales(offsets, spreads) @ whitening.T, axis=1, initial=0.0)
    radius, squares = np.partition(distances, kept - 1)[kept - 1], distances**2

    share, moment, density = _smoothed_ball(distances, radius, p)
    inside = distances <= radius
    on_center = inside / (share - density * radius / p)
    on_shape = inside / (moment - density * radius**3 / (p * (p + 2)))
    on_size = centered(np.minimum(squares, radius**2)) / np.mean(squares * inside)
    if reweight:
        raw_size = np.mean([fit.extras[f"raw_scatter[0,{d},{d}]"] for d in range(p)] / np.diag(scatter))
        cutoff = max(radius, normal_radius(FLAG_LEVEL, p) * np.sqrt(raw_size))
        inside, density = distances <= cutoff, _smoothed_ball(distances, cutoff, p)[2]
        total, mean = np.mean(squares * inside), squares[inside].mean()
        on_center = (inside + density * cutoff / p * on_center) / inside.mean()
        on_shape = (inside + density * cutoff**3 / (p * (p + 2)) * on_shape) * p / total
        on_size = ((squares - mean) * inside + (cutoff**2 - mean) * density * cutoff / 2 * on_size) / total

    offsets[~inside], (first, second) = 0.0, np.triu_indices(p)
    on_scatter = on_shape[:, None] * offsets[:, first] * offsets[:, second]
    on_scatter += np.outer(on_size - on_shape * squares / p, scatter[first, second])
    influence = np.column_stack([on_center[:, None] * offsets, on_scatter])
    influence *= np.sqrt(1 + reweight * _MCD_OVERFITTING * p / (kept - p))
    return _covariance(names, influence, inside.sum() - p, {})


def _smoothed_ball(distances: Floats, radius: float, p: int) -> tuple[float, float, float]:
    """Its share of the rows, their part in a coordinate's variance, and the density at its edge."""
    from scipy import integrate, special

    kernel, radii = Kernel(distances), np.linspace(0, radius, _RADII)
    centers = np.quantile(kernel.centers, (np.arange(_QUANTILES) + 0.5) / _QUANTILES).clip(max=radius + 10)
    shares = special.chndtr(np.square(radii / kernel.width)[:, None], p, np.square(centers / kernel.width))
    share = shares.mean(axis=1)
    moment = (radius**2 * share[-1] - integrate.simpson(2 * radii * share, x=radii)) / p
    return share[-1], moment, np.gradient(share, radii, edge_order=2)[-1]


def _covariance(
    names: list[str], influence: Floats, freedom: Floats | float, undefined: dict[str, str]
) -> robfw.Covariance:
    if (n := len(influence)) < 2:
        raise robfw.NotApplicable("one row gives no standard error")
    with np.errstate(over="ignore", invalid="ignore"):  # a fourth power may overflow, and is then undefined
        matrix = influence.T @ influence / (n * (n - 1))
    return robfw.Covariance(names, matrix, np.maximum(freedom, 1), undefined=undefined, method="sandwich")
