"""What an audit gives back."""

import functools
import os

import pandas as pd

from robfw_builtin.audit import skew, verdict, words
from robfw_builtin.audit.experiment import Experiment
from robfw_builtin.audit.findings import Findings
from robfw_builtin.audit.phrases import wrapped
from robfw_builtin.audit.report import Report
from robfw_builtin.audit.robustness import Robustness


class Audit:
    """An audit's findings. A notebook shows it as the report, and `print` gives its text.

    Attributes
    ----------
    k
        The number of clusters. It is 1 if there is no evidence of any.
    labels
        A DataFrame with the data's index and the columns that `labelled.csv` adds. Dropped rows are missing.
    clusters
        A DataFrame with a row for each cluster: its `rows`, its stability's `match`, and the fewest added
        points that were found to break it, as `points` and `points_within_range`.
    centers
        A DataFrame of each cluster's medians, in the data's own units.
    """

    def __init__(self, findings: Findings, experiment: Experiment) -> None:
        self.k = findings.found.k
        self.robustness: Robustness | None = None
        self._findings, self._report = findings, Report(findings, experiment)

    @functools.cached_property
    def labels(self) -> pd.DataFrame:
        columns, index = self._findings.row_labels(), self._findings.data.row_names
        frame = pd.DataFrame(columns, index=self._findings.data.rows)
        if len(frame) < len(index):
            frame = frame.astype({name: "Int64" for name, each in columns.items() if each.dtype.kind == "i"})
        return frame.reindex(range(len(index))).set_axis(index)

    @property
    def clusters(self) -> pd.DataFrame:
        tested = self.robustness.clusters if self.robustness else {}
        frame = pd.DataFrame({"rows": self._findings.found.sizes}).rename_axis("cluster")
        frame["match"] = pd.Series({j: each.match for j, each in tested.items()}, dtype=float)
        for name, place in ("points", "anywhere"), ("points_within_range", "within_range"):
            counts = {j: len(found.points) for j, each in tested.items() if (found := getattr(each, place))}
            frame[name] = pd.Series(counts, dtype="Int64")
        return frame

    @property
    def centers(self) -> pd.DataFrame:
        data, labels = self._findings.data, self._findings.found.labels
        medians = pd.DataFrame(data.x[labels >= 0], columns=data.names).groupby(labels[labels >= 0]).median()
        return medians.rename_axis("cluster")

    def witness(self, cluster: int, *, within_range: bool = False) -> pd.DataFrame | None:
        """The fewest added rows that were found to break this cluster, if any, in the data's own units."""
        tests = self.robustness.clusters.get(cluster) if self.robustness else None
        if not (found := tests and (tests.within_range if within_range else tests.anywhere)):
            return None
        return pd.DataFrame(
            skew.restored(found.points, self._findings.found.powers), columns=self._findings.data.names
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report as one HTML file. Only an earlier report is overwritten."""
        self._report.page(self.robustness).save(path)

    def page(self) -> str:
        return self._report.page(self.robustness).html()

    def verdict(self) -> str:
        """The text of all but the slow searches."""
        findings = self._findings
        points = "\n".join(wrapped(each, "- ", "  ") for each in verdict.verdict(findings))
        portraits = [wrapped(words.about_cluster(findings, j), "", "  ") for j in range(self.k) if self.k > 1]
        parts = (
            wrapped(words.about_data(findings)),
            f"{wrapped(verdict.headline(findings))}\n{points}",
            "\n".join(portraits),
        )
        return "\n\n".join(filter(None, parts))

    def breaking_points(self) -> str:
        """The text of the slow searches."""
        if (robustness := self.robustness) is None:
            return ""
        findings, tested = self._findings, range(self.k) if robustness.clusters else ()
        lines = [
            wrapped(f"Cluster {j}: {words.about_tests(findings, robustness, j)}", "", "  ") for j in tested
        ]
        notes = wrapped(" ".join(words.about_searches(findings, robustness)))
        return "\n\n".join(filter(None, ["\n".join(["Stability and breaking points:", *lines]), notes]))

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, [self.verdict(), self.breaking_points()]))

    def _repr_html_(self) -> str:
        return self._report.page(self.robustness).body
