"""The limit law of Theorem 4.1 of García-Escudero, Gordaliza and Matrán (1999), for any Z-estimator.

The root of n times the estimate's error tends to a Normal with covariance Lambda^-1 C Lambda^-T. The whole
calculation is repeated under independently randomised rules and under a finer one, to measure its error.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.distributions import FARTHEST
from robfw_builtin.numerics.newton import negative_inverse
from robfw_builtin.theory.expectation import Equations, Moments
from robfw_builtin.theory.function import checked_psi, reported_at
from robfw_builtin.theory.population import function_of
from robfw_builtin.theory.regularity import edge_among, least_deviations, require_isolated
from robfw_builtin.theory.roots import Root, find_roots, tail_margin
from robfw_builtin.theory.solver import NEGLIGIBLE, solve

_FIRST_RULE = robfw.Rule(size=1024)
_REPEATS = 8
_STANDARD_ERRORS = 4.0  # a t on 7 degrees of freedom stays within it 99.5% of the time
_BUDGET = 1.5e9  # numbers computed, at effort 1
_LARGEST_SIZE, _FINEST_LEVEL = 1 << 18, 4
_SOLVER_ERROR = 1e-5
_USELESS = 0.1
_RIVALS = 4


@dataclass(frozen=True, kw_only=True)
class Law:
    """Arrays are in the order of `names`. Each error is a bound that holds with high confidence."""

    names: list[str]
    estimand: Floats
    estimand_error: Floats
    covariance: Floats
    covariance_error: Floats
    relative_error: float  # the greatest, over the root of an entry's two variances' product
    fit: robfw.Fit  # of the rows `x`, with its clusters numbered as in `names`
    x: Floats


@dataclass(frozen=True, kw_only=True)
class Limit(Law):
    """A law that comes from an estimating function."""

    rule: robfw.Rule
    equations: Equations
    root: Root
    response: Floats  # (names, equations): minus the inverse of Lambda
    response_error: Floats
    solutions: Floats  # theta under each of the repeated rules

    def influence(self, x: Floats) -> Floats:
        """(n, names)"""
        return checked_psi(self.equations.function, x, self.root.theta) @ self.response.T


def limit_law(
    estimator: robfw.Estimator,
    population: robfw.Population,
    *,
    tolerance: float = 0.005,
    effort: float = 1.0,
    anchor: robfw.Parameters | None = None,
    columns: robfw.Columns | None = None,
) -> Limit:
    """What an estimator converges to in a population, and its asymptotic covariance.

    Parameters
    ----------
    estimator
        It must give an estimating function.
    population
        The distribution of the rows, bad ones included.
    tolerance, effort
        The relative numerical error to aim for, and a multiplier of the work allowed for that.
    anchor
        Parameters to align the limit with, for a problem without clusters.
    columns
        Their names and kinds, if the population has any that are not real.

    Raises
    ------
    NotApplicable
        With the reason, where the theorem does not hold.
    """
    function = function_of(estimator, population)
    with np.errstate(all="ignore"):  # tails overflow on the way to a weight of 0; results are checked
        equations, roots = find_roots(estimator, function, population, _FIRST_RULE, effort, anchor, columns)
        root, rule, equations.work = _optimum(equations, roots), _FIRST_RULE, 0.0
        while True:
            before = equations.work
            limit, random, systematic = _estimate(equations, root, rule)
            if edge := edge_among(equations.function, limit.root.theta[None]):  # no finer rule would leave it
                raise edge
            finer = _refined(rule, random / tolerance, systematic / tolerance)
            cost = (equations.work - before) * finer.size / rule.size * 2 ** (finer.level - rule.level)
            if finer == rule or equations.work + cost > effort * _BUDGET:
                break
            root, rule = limit.root, finer
        _require_regular(limit)
    return limit


def _refined(rule: robfw.Rule, random: float, systematic: float) -> robfw.Rule:
    """The next rule, given the two kinds of error as multiples of the tolerance."""
    if random + systematic <= 1:
        return rule
    # Where psi jumps, a finer level is noisier, and that noise looks like a systematic error.
    if systematic > 10 * random and rule.level < _FINEST_LEVEL:
        return replace(rule, level=rule.level + 1)
    return replace(rule, size=min(rule.size * (4 if random + systematic > 2 else 2), _LARGEST_SIZE))


def _repeat(equations: Equations, root: Root, rules: list[robfw.Rule]) -> tuple[Floats, list[Moments]]:
    thetas, moments = [], []
    for number, rule in enumerate(rules, 1):
        equations.progress.at(f"integration {number} of {len(rules)}, under a rule of size {rule.size:,}")
        thetas.append(solve(equations, root.theta, rule, root.jacobian)[0])
        moments.append(equations.moments(thetas[-1], rule, jacobian=True))
    return np.array(thetas), moments


def _optimum(equations: Equations, roots: list[Root]) -> Root:
    """The root whose loss is the least by more than the numerical error."""
    if len(roots) == 1:
        return roots[0]
    if roots[0].loss is None:
        raise robfw.NotApplicable(
            "the solution is not unique: fits of large samples lead to different roots, "
            "and the estimating function has no loss to choose between them"
        )
    sampling = abs(max(roots[0].start_losses) - roots[0].loss)
    roots = roots[:_RIVALS]
    for rule in _FIRST_RULE, robfw.Rule(4 * _FIRST_RULE.size, level=1):
        rules = [replace(rule, seed=seed) for seed in range(_REPEATS)]
        losses = np.array([[each.loss for each in _repeat(equations, root, rules)[1]] for root in roots])
        best = losses.mean(axis=1).argmin()
        gaps = losses - losses[best]
        tied = gaps.mean(axis=1) <= _spread(gaps.T) + 1e-3 * sampling
        roots = [root for root, is_tied in zip(roots, tied, strict=True) if is_tied]
        if len(roots) == 1:
            return roots[0]
        if len(roots) == _RIVALS:  # so many ties come from a symmetry, and no finer rule would part them
            break
    one, other = ([float(f"{value:.4g}") for value in root.theta[:8]] for root in roots[:2])
    raise robfw.NotApplicable(
        f"the solution is not unique: within the numerical error, {one} and {other} are equally good "
        f"as {', '.join(equations.function.names[:8])}"
    )


def _estimate(equations: Equations, root: Root, rule: robfw.Rule) -> tuple[Limit, float, float]:
    """The limit under this rule, and its greatest relative errors: from randomising, and from the level."""
    rules = [replace(rule, seed=seed) for seed in range(_REPEATS)]
    thetas, moments = _repeat(equations, root, [*rules, replace(rules[-1], level=rule.level + 1)])
    theta = thetas[0] + (thetas[:-1] - thetas[0]).mean(axis=0)
    jacobians, covariances = (
        np.array([each.jacobian for each in moments]),
        np.array([each.covariance for each in moments]),
    )
    jacobian, units = jacobians[:-1].mean(axis=0), equations.units(theta)
    reported, delta, sizes = reported_at(equations.function, theta, units)
    response = delta @ negative_inverse(jacobian, units)
    covariance = response @ covariances[:-1].mean(axis=0) @ response.T
    covariance = (covariance + covariance.T) / 2
    np.fill_diagonal(covariance, np.diag(covariance).clip(min=0))  # rounding can leave a 0 negative

    responses = np.array([delta @ negative_inverse(each, units) for each in jacobians])
    repeats = np.array([one @ middle @ one.T for one, middle in zip(responses, covariances, strict=True)])
    # Pooling leaves a share of the bias that each repeat has from inverting a noisy matrix.
    random = _spread(repeats[:-1]) + np.abs(repeats[:-1].mean(axis=0) - covariance) / (_REPEATS - 1)
    systematic = 2 * np.abs(repeats[-1] - repeats[-2])
    deviations = np.sqrt(np.diag(covariance))
    noise = np.abs(response) @ np.sqrt(moments[0].second_moment)
    rounding = 1e-7 * noise
    least = least_deviations(equations, theta, response, np.maximum(noise, sizes))
    scales = np.outer(np.maximum(deviations, least), np.maximum(deviations, least))
    cut_off = FARTHEST ** -tail_margin(equations, theta)
    error = random + systematic + np.outer(rounding, rounding) + (_SOLVER_ERROR + 2 * cut_off) * scales

    def greatest(errors: Floats) -> float:
        return float(np.where(errors == 0, 0.0, errors / scales).max())

    shifts, estimand = (thetas - theta) @ delta.T, np.array(list(reported.values()))
    resolution = (_SOLVER_ERROR / 10 * units + np.spacing(np.abs(theta))) @ np.abs(delta.T)
    resolution += NEGLIGIBLE * noise
    limit = Limit(
        names=list(reported),
        estimand=estimand,
        estimand_error=_spread(shifts[:-1]) + 2 * np.abs(shifts[-1] - shifts[-2]) + resolution,
        covariance=covariance,
        covariance_error=np.maximum(error, error.T),
        relative_error=greatest(error),
        fit=root.fit,
        x=root.x,
        rule=rule,
        equations=equations,
        root=replace(root, theta=theta, jacobian=jacobian),
        response=response,
        solutions=thetas[:-1],
        response_error=_spread(responses[:-1]) + 2 * np.abs(responses[-1] - responses[-2]),
    )
    if not greatest(np.outer(rounding, rounding)) <= _USELESS:  # which no finer rule would mend
        return limit, 0.0, 0.0
    return limit, greatest(random), greatest(systematic)


def _require_regular(limit: Limit) -> None:
    equations, root = limit.equations, limit.root
    if edge := edge_among(equations.function, limit.solutions):
        raise edge
    if not (np.isfinite(limit.covariance).all() and np.isfinite(limit.covariance_error).all()):
        raise robfw.NotApplicable("the covariance is beyond the range of float64")
    moments = equations.moments(root.theta, _FIRST_RULE, jacobian=False)
    require_isolated(equations, root.theta, root.jacobian, moments)
    if not limit.relative_error <= _USELESS:
        raise robfw.NotApplicable(
            f"the covariance cannot be computed to within {_USELESS:.0%} (its numerical error is "
            f"{limit.relative_error:.0%}): the derivative is singular or nearly so, a moment barely exists, "
            "or distant contamination swamps the clean rows"
        )


def _spread(repeats: Floats) -> Floats:
    """The bound on the error of their mean. Dividing first keeps the squares in range."""
    sizes = np.abs(repeats).max(axis=0).clip(min=1e-300)
    return np.asarray(
        _STANDARD_ERRORS * sizes * (repeats / sizes).std(axis=0, ddof=1) / math.sqrt(len(repeats))
    )
