"""What `robfw check` feeds clusterers, and measures of them."""

import numpy as np

import robfw
from robfw_builtin.problems.examples import contaminated_factors, normal_rows

TRUTH = np.repeat([0, 1], 30)
_GAP = 12.0


def two_clusters(columns: int) -> robfw.Sample:
    centers = np.outer([0, _GAP], np.ones(columns))
    return robfw.Sample(x=normal_rows(_GAP * TRUTH, columns), labels=TRUTH, centers=centers)


class _LabelsOnly(robfw.Estimator):
    name = "labels_only"
    finds_clusters: bool = True

    def fit(self, x: robfw.Floats, rng: np.random.Generator) -> robfw.Fit:
        return robfw.Fit(labels=x[:, 0] > np.median(x[:, 0]) if self.finds_clusters else np.full(len(x), -1))


def clustering_factors() -> dict[str, dict[str, robfw.Plugin]]:
    data = robfw.data_source("normal", n=60, means=[[0, 0], [8, 0]])
    return contaminated_factors(data, robfw.estimator("trimmed_kmeans", k=2, alpha=0.1)) | {
        "shifted by 1e9": {"data": data.replace(means=[1e9, 1e9 + 8])},
        "one cluster": {"estimator": robfw.estimator("kmeans", k=1)},
        "a fit with labels only": {"estimator": _LabelsOnly()},
        "a fit with no cluster": {"estimator": _LabelsOnly(finds_clusters=False)},
    }
