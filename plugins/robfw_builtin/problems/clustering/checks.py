"""What `robfw check` asks of a clusterer, beyond what it asks of any estimator."""

from collections.abc import Callable
from functools import partial

import numpy as np

from robfw import Fit, Fitter, Floats
from robfw.testing import GROSS, SHIFT, Remark, require, with_outliers
from robfw_builtin.problems.clustering.examples import TRUTH, two_clusters
from robfw_builtin.problems.matching import assigned_labels

_ROUNDING = 1e-6


def clustering_checks(fit: Fitter, plain: Callable[[], Floats]) -> dict[str, Callable[[], object]]:
    def clusters(x: Floats, seed: int = 0) -> list[int]:
        return _partition(fit(x, seed), x)

    def own_centers(x: Floats) -> None:
        _require_own_centers(fit(x), x)

    def shifted() -> None:
        x = plain()
        before, after = fit(x), fit(x + SHIFT)
        if any(clusters(x, seed) != _partition(before, x) for seed in (1, 2, 3)):
            raise Remark("its clusters differ from seed to seed, so there is nothing to compare with")
        require(
            _partition(before, x) == _partition(after, x + SHIFT),
            "the clusters changed. Take differences before squares, and use no raw second moments.",
        )
        _require_own_centers(after, x + SHIFT)
        if before.scatters is not None and after.scatters is not None:
            sizes = [np.sort(np.trace(each, axis1=1, axis2=2)) for each in (before.scatters, after.scatters)]
            require(
                np.allclose(sizes[0], sizes[1], rtol=0.01),
                "the scatters changed. Subtract the mean before squaring.",
            )

    def rescaled() -> None:
        if clusters(plain()) != clusters(plain() * 2.0**-30):
            raise Remark("the clusters changed, which is right only if a setting is in the data's units")

    def outliers(count: int) -> None:
        x = with_outliers(plain(), count)
        _require_unharmed(fit(x), x, len(plain()))

    return {
        "shapes": lambda: own_centers(plain()),
        "one column": lambda: own_centers(two_clusters(1).x),
        "shifted by 1e9": shifted,
        "scaled by 1e-9": rescaled,
        "an outlier at 1e100": partial(outliers, 1),
        "repeated outliers at 1e100": partial(outliers, 7),
    }


def _require_own_centers(fit: Fit, x: Floats) -> None:
    """If the labels are the two true clusters, each one's centre must be the one nearest to it."""
    if fit.centers is None or fit.labels is None or fit.k != 2:
        return
    for label in 0, 1:
        if len(set(TRUTH[fit.labels == label])) == 1 and len(set(TRUTH[fit.labels == 1 - label])) == 1:
            distances = np.abs(fit.centers - np.median(x[fit.labels == label], axis=0)).sum(axis=1)
            require(distances[label] <= distances[1 - label], f"label {label} belongs to the other centre")


def _require_unharmed(fit: Fit, x: Floats, clean_rows: int) -> None:
    """A cluster with no share in the outliers must not feel them, and one of outliers alone is a point."""
    if fit.centers is None or (fit.labels is None and fit.memberships is None):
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


def _partition(fit: Fit, x: Floats) -> list[int]:
    """For each row, the first row of its cluster. A fit without labels has the nearest centre's."""
    if fit.labels is None and fit.centers is None:
        raise Remark("it gives neither labels nor centres. Does it have another problem to declare?")
    labels = assigned_labels(fit, x)
    _, firsts, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return list(firsts[inverse])
