"""Finding the population's solutions.

The estimator's own global search, on several large samples, says where to look. Sampling noise sends it to
each of the solutions that tie or nearly do. The numbers themselves come from the density alone.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.problems.matching import assigned_labels, partners, places
from robfw_builtin.problems.parameters import as_fit, cluster_stems, entries, renumbered
from robfw_builtin.theory.expectation import Equations
from robfw_builtin.theory.function import checked_psi, reported_at, theta_of
from robfw_builtin.theory.nodes import pilot_samples
from robfw_builtin.theory.progress import Progress
from robfw_builtin.theory.solver import solve

_PILOTS = 14
_SAME, _NEAR = 0.02, 0.5  # in units
_MOMENTS = {1.0: "first moment", 2.0: "second moment", 4.0: "fourth moment"}


@dataclass(eq=False)
class Root:
    theta: Floats
    jacobian: Floats
    loss: float | None
    fit: robfw.Fit  # a fit of `x` that led here, with the same labels
    x: Floats
    reported_units: Floats
    start_losses: list[float] = field(default_factory=list)


def find_roots(
    estimator: robfw.Estimator,
    function: robfw.EstimatingFunction,
    population: robfw.Population,
    rule: robfw.Rule,
    effort: float,
    anchor: robfw.Parameters | None,
    columns: robfw.Columns | None,
) -> tuple[Equations, list[Root]]:
    """The distinct roots that may be the optimum, the best first. Fits are aligned with any `anchor`."""
    problem = robfw.problem_of(estimator)
    rows = max(2000, 400 * population.columns)
    samples = pilot_samples(population, rows, math.ceil(_PILOTS * max(effort, 1.0)))
    _require_moments(population, function.moments, "the estimator")
    progress, fits = Progress(f"the limit of {estimator.name} in {population.columns} columns"), []
    for seed, x in enumerate(samples):
        progress.at(f"fitting sample {seed + 1} of {len(samples)}")
        fits.append(estimator.fit(robfw.Sample(x=x, columns=columns), seed))
    if not problem.has_clusters:
        first = problem.align(fits[0].parameters, anchor or fits[0].parameters)
        fits = [_with_parameters(fit, problem.align(fit.parameters, first)) for fit in fits]
    equations, starts = _equations_and_starts(function, population, samples, fits, columns)
    equations.progress = progress

    roots: list[Root] = []
    failures: list[tuple[float | None, robfw.NotApplicable]] = []
    for number, (x, fit, start) in enumerate(zip(samples, fits, starts, strict=True), 1):
        progress.at(f"solving from sample {number} of {len(samples)}")
        loss = equations.moments(start, rule, jacobian=False).loss
        known = functools.partial(_known_root, equations, roots, fit if problem.has_clusters else None)
        try:
            theta, jacobian = _solve_or_explain(equations, start, rule, known, roots)
        except robfw.NotApplicable as reason:
            failures.append((loss, reason))
            if loss is None or 2 * len(failures) > len(samples):
                raise
            continue
        if (root := known(theta)) is None:
            equations.check_atoms(theta)
            least = equations.moments(theta, rule, jacobian=False).loss
            sizes = reported_at(equations.function, theta, equations.units(theta)).units
            roots.append(root := Root(theta, jacobian, least, fit, x, sizes))
        root.start_losses.append(loss or 0.0)

    if roots[0].loss is None:
        return equations, roots
    roots.sort(key=lambda root: root.loss or 0.0)
    # A start that found no root may stand for the optimum, unless it is worse than all that led to the best.
    least, worst_start = roots[0].loss or 0.0, max(roots[0].start_losses)
    for loss, failure in failures:
        if not (loss or 0.0) > worst_start:
            raise failure
    return equations, [root for root in roots if (root.loss or 0.0) - least <= 3 * abs(worst_start - least)]


def _equations_and_starts(
    function: robfw.EstimatingFunction,
    population: robfw.Population,
    samples: list[Floats],
    fits: list[robfw.Fit],
    columns: robfw.Columns | None,
) -> tuple[Equations, list[Floats]]:
    """For as many parameters as the population's tails allow."""
    starts = [theta_of(function.tuned_to(x), fit) for x, fit in zip(samples, fits, strict=True)]
    tuned = function.tuned_to(samples[0])
    equations = Equations(tuned, population, _units(tuned, np.array(starts), samples[0], fits[0]), columns)
    try:
        tail_margin(equations, starts[0])
    except robfw.NotApplicable:
        if (fewer := function.without_auxiliary()) is None:
            raise
        return _equations_and_starts(fewer, population, samples, fits, columns)
    return equations, starts


def _with_parameters(fit: robfw.Fit, parameters: robfw.Parameters) -> robfw.Fit:
    return robfw.Fit(
        labels=fit.labels,
        radius=fit.radius,
        extras=fit.extras,
        parameters=parameters,
        objective=fit.objective,
    )


def _known_root(equations: Equations, roots: list[Root], fit: robfw.Fit | None, theta: Floats) -> Root | None:
    return next((root for root in roots if _is_same(equations, theta, fit, root)), None)


def _is_same(equations: Equations, theta: Floats, fit: robfw.Fit | None, other: Root) -> bool:
    """Whether theta, which has the clusters of `fit` if any, differs from the root only in their order."""
    function = equations.function
    ones, others = function.report(theta), function.report(other.theta)
    if fit is not None and fit.centers is not None:
        own, reference = places(as_fit(ones, fit), other.x), places(as_fit(others, other.fit), other.x)
        ones = renumbered(
            ones, dict(enumerate(partners(own, reference, other.x.shape[1]).tolist())), cluster_stems(fit)
        )
    values = np.array(list(others.values()))
    gaps = np.array([ones[name] for name in others]) - values
    return bool((np.abs(gaps) <= _SAME * other.reported_units + 4 * np.spacing(np.abs(values))).all())


def growth(
    equations: Equations, theta: Floats, part: robfw.Distribution, mixing: Floats, held: int = 0
) -> float:
    """The power of the distance that psi @ mixing grows like, far out on all but the first `held` axes."""
    standard = np.random.default_rng(0).normal(size=(256, len(part.center)))
    origins = part.center + standard[:, :held] @ part.root[:, :held].T
    directions = standard[:, held:] @ part.root[:, held:].T
    near, far = (
        np.abs(checked_psi(equations.function, equations.columns.nearest(rows), theta) @ mixing).max(axis=0)
        for rows in (origins + 1e20 * directions, origins + 1e24 * directions)
    )
    if not np.isfinite(far).all():
        return math.inf
    return round(float(np.log10(far[near > 0] / near[near > 0]).max(initial=0.0)) / 4, 3)


def tail_margin(equations: Equations, theta: Floats) -> float:
    """By how much the population's moments exceed those that psi squared needs."""
    heaviest = min(equations.population.parts, key=lambda part: part.tail)
    if heaviest.tail == math.inf:
        return math.inf
    light = min(part.light_axes for part in equations.population.parts if part.tail < math.inf)
    needed = 2 * growth(equations, theta, heaviest, np.eye(len(theta)), light)
    _require_moments(equations.population, needed, "the estimating function's variance")
    return heaviest.tail - needed


def _require_moments(population: robfw.Population, order: float, who: str) -> None:
    if (tail := min(part.tail for part in population.parts)) <= order:
        which = _MOMENTS.get(order, f"moment of order {order:g}")
        raise robfw.NotApplicable(
            f"{who} needs a {which}, and the population has moments only below order {tail:g}"
        )


def _solve_or_explain(
    equations: Equations,
    start: Floats,
    rule: robfw.Rule,
    known: Callable[[Floats], Root | None],
    roots: list[Root],
) -> tuple[Floats, Floats]:
    """A root near the start lends its Jacobian, which can cost as much as a hundred steps."""
    units = equations.units(start)
    nearby = next(
        (root.jacobian for root in roots if (np.abs(start - root.theta) < _NEAR * units).all()), None
    )
    try:
        return solve(equations, start, rule, nearby, is_known=lambda theta: known(theta) is not None)
    except robfw.NotApplicable:
        equations.function.check(start)
        equations.check_atoms(start)  # a fit lands exactly on such a place, and Newton's steps only near it
        raise


def _units(function: robfw.EstimatingFunction, starts: Floats, x: Floats, fit: robfw.Fit) -> Floats:
    """Each parameter's spread for one row, and for a centre no more than the rows' spread around it."""
    # Fits may label their clusters differently, so each is compared with the nearest of the others.
    gaps = np.abs(starts[:, None] - starts) + np.diag(np.full(len(starts), np.inf))[:, :, None]
    units = np.median(gaps.min(axis=1), axis=0) * len(starts) / 2 * math.sqrt(len(x))
    if fit.centers is not None and len(fit.centers):
        labels = assigned_labels(fit, x)
        kept = labels >= 0
        spread = 1.5 * np.median(np.abs(x[kept] - fit.centers[labels[kept]]), axis=0) if kept.any() else 0.0
        spreads = entries({"centers": np.broadcast_to(spread, fit.centers.shape)})
        units = np.array(
            [spreads.get(name) or unit for name, unit in zip(function.names, units, strict=True)]
        )
    return np.asarray(np.where(units > 0, units, np.where(starts[0], np.abs(starts[0]), 1.0)))
