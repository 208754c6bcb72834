"""Comparing two labellings of the same rows."""

from dataclasses import dataclass

import numpy as np

import robfw


def cross_table(first: robfw.Ints, second: robfw.Ints, rows: robfw.Ints, columns: robfw.Ints) -> robfw.Ints:
    """How often each of the sorted labels `rows` in `first` meets each of `columns` in `second`."""
    both = np.isin(first, rows) & np.isin(second, columns)
    flat = np.searchsorted(rows, first[both]) * len(columns) + np.searchsorted(columns, second[both])
    return np.bincount(flat, minlength=len(rows) * len(columns)).reshape(len(rows), len(columns))


def clusters_in(labels: robfw.Ints | None) -> robfw.Ints:
    return np.arange(0) if labels is None else np.unique(labels[labels >= 0])


def require_partition(estimator: robfw.Estimator, fit: robfw.Fit | None = None) -> None:
    """Skip a measure of clusters unless the estimator is for clustering, and its fit labels the rows."""
    if not (problem := robfw.problem_of(estimator)).has_clusters:
        raise robfw.NotApplicable(f"the estimator finds no clusters: its problem is {problem.name}")
    if fit is not None and fit.labels is None:
        raise robfw.NotApplicable(f"the fit of {estimator.name} has no labels")


def adjusted_rand(first: robfw.Ints, second: robfw.Ints) -> float:
    """The adjusted Rand index of Hubert and Arabie (1985), worked in whole numbers.

    Parameters
    ----------
    first, second
        Two labellings of the same rows. Here -1 is a class like any other.

    Returns
    -------
    1 if they are the same partition, and about 0 if they agree only by chance.
    """

    def pairs(counts: robfw.Ints) -> int:
        return sum(count * (count - 1) // 2 for count in counts[counts > 1].tolist())

    table = cross_table(first, second, np.unique(first), np.unique(second))
    together, in_first, in_second = pairs(table), pairs(table.sum(axis=1)), pairs(table.sum(axis=0))
    total = len(first) * (len(first) - 1) // 2
    ceiling = total * (in_first + in_second) - 2 * in_first * in_second
    return 2 * (total * together - in_first * in_second) / ceiling if ceiling else 1.0


def best_agreement(first: robfw.Ints, second: robfw.Ints) -> int:
    """The most rows that a one-to-one matching of clusters gets right. Label -1 is in no cluster."""
    from scipy.optimize import linear_sum_assignment

    table = cross_table(first, second, clusters_in(first), clusters_in(second))
    return int(table[linear_sum_assignment(table, maximize=True)].sum())


@dataclass(frozen=True)
class Similarity:
    """Each clean cluster against the clusters that a second fit induces on the same rows.

    Only rows that are still in the sample and that the clean fit put in a cluster count. Trimmed and noise
    rows are no cluster, so they are no match. `shared` is |C n D|, `total` is |C| + |D|, and `sizes` is |C|.
    """

    clusters: robfw.Ints
    shared: robfw.Ints
    total: robfw.Ints
    sizes: robfw.Ints

    @classmethod
    def of(cls, clean_labels: robfw.Ints, origin: robfw.Ints, labels: robfw.Ints) -> "Similarity":
        """From the clean fit's labels, and a second sample's `origin` and fitted labels."""
        counted = (origin >= 0) & (clean_labels[origin] >= 0)
        before, after = clean_labels[origin[counted]], labels[counted]
        clusters = clusters_in(clean_labels)
        table = cross_table(before, after, clusters, np.union1d(after, [-1]))
        shared, sizes = table[:, 1:], table.sum(axis=1)
        return cls(clusters, shared, sizes[:, None] + shared.sum(axis=0), sizes)

    def gamma(self) -> robfw.Floats:
        """Hennig's similarity, 2 |C n D| / (|C| + |D|), to the most similar D."""
        return np.asarray((2 * self.shared / self.total).max(axis=1, initial=0.0))

    def jaccard(self) -> robfw.Floats:
        return np.asarray((self.shared / (self.total - self.shared)).max(axis=1, initial=0.0))

    def dissolved(self) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
        """Whether gamma is 2/3 or less, (3.2) in Hennig (2004). Rounding must not decide the usual tie."""
        return np.asarray((3 * self.shared <= self.total).all(axis=1))

    def merged(self) -> list[robfw.Ints]:
        """Each set of two or more clean clusters of which one D holds most of the rows of each."""
        holds = 2 * self.shared > self.sizes[:, None]
        return [self.clusters[held] for held in holds.T if held.sum() > 1]

    def together(self) -> robfw.Floats:
        """For each clean cluster, the greatest share of both its rows and another's that one D holds."""
        shares = self.shared / self.sizes.clip(1)[:, None]
        second = np.sort(shares, axis=0)[-2] if len(shares) > 1 else 0.0
        return np.asarray(np.minimum(shares, second).max(axis=1, initial=0.0))
