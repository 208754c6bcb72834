"""Checks of an estimator."""

import inspect
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from robfw.plugin.arrays import Floats, Ints
from robfw.plugin.factors import Estimator
from robfw.plugin.values import Fit
from robfw.testing.inputs import GROSS, SHIFT, TRUTH, awkward, two_clusters, with_outliers
from robfw.testing.verdicts import Check, Remark, or_refusal, require, require_repeatable

_ROUNDING = 1e-6


def estimator_checks(estimator: Estimator) -> list[Check]:
    @cache
    def plain() -> Floats:
        """Two columns, unless the estimator is for one."""
        try:
            or_refusal(lambda: estimator.fit(two_clusters(2)))
        except Remark:
            return two_clusters(1)
        return two_clusters(2)

    def fit(x: Floats) -> Fit:
        return _valid(or_refusal(lambda: estimator.fit(x)))

    def shapes() -> None:
        _require_own_centers(_valid(estimator.fit(plain())), plain())

    def untouched() -> None:
        given = plain().copy()
        inspect.unwrap(type(estimator).fit)(estimator, given, np.random.default_rng(0))
        require(np.array_equal(given, plain()), "fit changed the array that it was given")

    def other_types() -> None:
        x = np.round(plain() * 64)
        for kind in np.float32, np.int32:
            require(
                _same_partition(fit(x.astype(kind)).labels, fit(x).labels),
                f"{kind.__name__} gives other clusters",
            )

    def shifted() -> None:
        before, after = fit(plain()), fit(plain() + SHIFT)
        if _depends_on_luck(estimator, plain()):
            raise Remark("its clusters differ from seed to seed, so there is nothing to compare with")
        require(
            _same_partition(before.labels, after.labels),
            "the clusters changed. Take differences before squares, and use no raw second moments.",
        )
        _require_own_centers(after, plain() + SHIFT)
        if before.scatters is not None and after.scatters is not None:
            sizes = [np.sort(np.trace(each, axis1=1, axis2=2)) for each in (before.scatters, after.scatters)]
            require(
                np.allclose(sizes[0], sizes[1], rtol=0.01),
                "the scatters changed. Subtract the mean before squaring.",
            )

    def rescaled() -> None:
        if not _same_partition(fit(plain()).labels, fit(plain() * 2.0**-30).labels):
            raise Remark("the clusters changed, which is right only if a setting is in the data's units")

    def outliers(count: int) -> None:
        x = with_outliers(plain(), count)
        _require_unharmed(fit(x), x, len(plain()))

    def awkward_input(name: str) -> None:
        fit(awkward(plain())[name])

    checks: dict[str, Callable[[], object]] = {
        "shapes": shapes,
        "one column": lambda: _require_own_centers(fit(two_clusters(1)), two_clusters(1)),
        "repeatable": lambda: require_repeatable(partial(estimator.fit, plain())),
        "untouched input": untouched,
        "float32 and integers": other_types,
        "shifted by 1e9": shifted,
        "scaled by 1e-9": rescaled,
        "an outlier at 1e100": partial(outliers, 1),
        "repeated outliers at 1e100": partial(outliers, 7),
    }
    checks |= {name: partial(awkward_input, name) for name in awkward(two_clusters(1))}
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


def _require_own_centers(fit: Fit, x: Floats) -> None:
    """If the labels are the two true clusters, each one's centre must be the one nearest to it."""
    if fit.centers is None or fit.k != 2:
        return
    for label in 0, 1:
        if len(set(TRUTH[fit.labels == label])) == 1 and len(set(TRUTH[fit.labels == 1 - label])) == 1:
            distances = np.abs(fit.centers - np.median(x[fit.labels == label], axis=0)).sum(axis=1)
            require(distances[label] <= distances[1 - label], f"label {label} belongs to the other centre")


def _require_unharmed(fit: Fit, x: Floats, clean_rows: int) -> None:
    """A cluster with no share in the outliers must not feel them, and one of outliers alone is a point."""
    if fit.centers is None:
        return
    shares = fit.labels[:, None] == fit.components if fit.memberships is None else fit.memberships > 0
    has_clean, has_outlier = shares[:clean_rows].any(axis=0), shares[clean_rows:].any(axis=0)
    reach = 1e3 * np.abs(x[:clean_rows]).max()
    require(
        np.abs(fit.centers[has_clean & ~has_outlier]).max(initial=0) <= reach,
        "a cluster of clean rows has a far-off centre. Centring on the overall mean loses the clean rows.",
    )
    require(
        np.abs(fit.centers[has_outlier & ~has_clean] / GROSS - 1).max(initial=0) <= _ROUNDING,
        "a cluster of the outliers is not centred on them",
    )
    if fit.scatters is not None and not (has_clean & has_outlier).any():
        require(
            np.abs(fit.scatters[has_clean | has_outlier]).max(initial=0) <= reach**2,
            "a scatter is huge although no cluster is wide. A mean taken as sum / count is off by 1e84.",
        )


def _depends_on_luck(estimator: Estimator, x: Floats) -> bool:
    first, *others = (estimator.fit(x, seed).labels for seed in range(4))
    return not all(_same_partition(first, each) for each in others)


def _same_partition(first: Ints, second: Ints) -> bool:
    pairs = set(zip(first.tolist(), second.tolist(), strict=True))
    return len(pairs) == len(set(first.tolist())) == len(set(second.tolist()))
