"""Checks of an estimator."""

import inspect
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from robfw.identity.probes import output_hash
from robfw.plugin.accepting import accepted_by
from robfw.plugin.arrays import Floats
from robfw.plugin.factors import Estimator
from robfw.plugin.fit import Fit
from robfw.plugin.fitting import Handed
from robfw.registry.shortcuts import problem_of
from robfw.testing.inputs import SHIFT, awkward, with_outliers
from robfw.testing.verdicts import Check, Remark, or_refusal, require, require_repeatable

_ROUNDING = 1e-6
_ACCEPTABLE = ("missing", "weights", "groups", "columns", "deletion")


def estimator_checks(estimator: Estimator) -> list[Check]:
    """Those that any estimator must pass, on its problem's rows, and then the problem's own."""
    problem, accepted = problem_of(estimator), accepted_by(estimator)

    @cache
    def plain() -> Floats:
        """Two columns, unless the estimator is for one. It may not refuse both."""
        try:
            or_refusal(partial(estimator.fit, x := problem.example_sample(2).x))
        except Remark:
            estimator.fit(x := problem.example_sample(1).x)
        return x

    def fit(x: Floats, seed: int = 0) -> Fit:
        return _valid(or_refusal(lambda: estimator.fit(x, seed)))

    def shapes() -> None:
        found = fit(plain())
        lacking = [name for name in problem.of_interest(found.parameters) if name not in found.parameters]
        require(not lacking, f"the fit has no {' or '.join(lacking)}, and its problem is {problem.name}")

    def untouched() -> None:
        given = Handed(estimator, plain(), None, None, None)
        given.to(inspect.unwrap(type(estimator).fit), estimator, np.random.default_rng(0))
        require(np.array_equal(given.rows, plain()), "fit changed the array that it was given")

    def accepts() -> None:
        unknown = sorted(map(str, set(accepted) - set(_ACCEPTABLE)))
        require(not unknown, f"accepts has {unknown}, and robfw knows only {', '.join(_ACCEPTABLE)}")
        x, places = plain(), np.arange(len(plain()))
        if "weights" in accepted:
            weighted = _valid(or_refusal(lambda: estimator.fit(x, weights=1.0 + places**2)))
            require(
                output_hash(weighted) != output_hash(fit(x)),
                "it accepts weights, but unequal ones change nothing",
            )
        if "groups" in accepted:
            _valid(or_refusal(lambda: estimator.fit(x, groups=places // 3)))
        if "missing" in accepted:
            fit(np.where(np.eye(*x.shape), np.nan, x))

    def other_types() -> None:
        x = np.round(plain() * 64)
        if (expected := output_hash(fit(x))) != output_hash(fit(x)):
            raise Remark("it is not repeatable, so there is nothing to compare with")
        for kind in np.float32, np.int32:
            require(output_hash(fit(x.astype(kind))) == expected, f"{kind.__name__} gives another fit")

    def awkward_input(name: str) -> None:
        fit(awkward(plain())[name])

    checks: dict[str, Callable[[], object]] = {
        "shapes": shapes,
        "one column": lambda: fit(problem.example_sample(1).x),
        "repeatable": lambda: require_repeatable(partial(estimator.fit, plain())),
        "untouched input": untouched,
        "float32 and integers": other_types,
        "shifted by 1e9": lambda: fit(plain() + SHIFT),
        "scaled by 1e-9": lambda: fit(plain() * 2.0**-30),
        "an outlier at 1e100": lambda: fit(with_outliers(plain(), 1)),
        "repeated outliers at 1e100": lambda: fit(with_outliers(plain(), 7)),
    }
    checks |= {name: partial(awkward_input, name) for name in awkward(np.zeros((1, 1)))}
    checks |= {"what it accepts": accepts} if accepted else {}
    checks |= problem.estimator_checks(fit, plain)
    return [Check(estimator, name, run) for name, run in checks.items()]


def _valid(fit: Fit) -> Fit:
    """What `Fit` does not check for itself."""
    if fit.weights is not None:
        require(
            fit.weights.min(initial=0) >= 0 and fit.weights.sum() <= 1 + _ROUNDING,
            "weights must not be negative, or sum to more than 1",
        )
    if fit.memberships is not None:
        require(
            fit.memberships.min(initial=0) >= 0 and fit.memberships.sum(axis=1).max() <= 1 + _ROUNDING,
            "a row's memberships must not be negative, or sum to more than 1",
        )
    for scatter in () if fit.scatters is None else fit.scatters:
        slack = _ROUNDING * np.abs(scatter).max()
        require(
            np.abs(scatter - scatter.T).max() <= slack and np.linalg.eigvalsh(scatter).min() >= -slack,
            "a scatter must be symmetric, with no negative eigenvalue",
        )
    require(fit.objective is None or not np.isnan(fit.objective), "the objective is NaN")
    return fit
