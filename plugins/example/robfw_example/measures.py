"""The three kinds of measure."""

from collections import Counter

import numpy as np

import robfw


class SmallestCluster(robfw.Measure):
    """The share of rows in the smallest cluster."""

    name = "smallest_cluster"

    def evaluate(self, trial: robfw.Trial) -> dict[str, float]:
        labels = trial.fit.labels
        if labels is None or labels.max() < 0:
            raise robfw.NotApplicable("the fit has no cluster")
        return {"share": np.unique(labels[labels >= 0], return_counts=True)[1].min() / len(labels)}


class Separation(robfw.PopulationMeasure):
    """The space between the two rings. It needs no sample."""

    name = "separation"
    applies_contamination = False

    def evaluate(self, combination: robfw.Combination) -> dict[str, float]:
        if (gap := combination.data.offered().get("gap")) is None:
            raise robfw.NotApplicable("the data have no gap")
        return {"separation": gap - 2}


class UsualK(robfw.AggregateMeasure):
    """The most frequent number of clusters over all replicates."""

    name = "usual_k"

    def collect(self, trial: robfw.Trial) -> int:
        return trial.fit.k

    def combine(self, rows: list[int]) -> robfw.Result:
        counts = Counter(rows)
        return robfw.Result({"k": counts.most_common(1)[0][0]}, details=dict(counts))
