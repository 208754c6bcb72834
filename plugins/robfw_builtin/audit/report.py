"""An audit's report: the verdict first, then the evidence, and the settings last."""

import functools
from importlib.metadata import version
from typing import Any

import numpy as np

import robfw
from robfw_builtin.audit import figures, skew, verdict, words
from robfw_builtin.audit.experiment import Experiment
from robfw_builtin.audit.findings import SURE, Findings
from robfw_builtin.audit.outliers import FALSE_ALARMS
from robfw_builtin.audit.pages import render
from robfw_builtin.audit.phrases import METHODS, listing, measurement, share
from robfw_builtin.audit.robustness import Break, Robustness
from robfw_builtin.audit.scatter import Scatter, colour

_MOST_ROWS, _MOST_COLUMNS, _MOST_PLACES = 20, 12, 6  # in a table of rows; of profiles drawn; of a witness
_SCALES = {
    "within": "its standard deviation within the recommended clusters",
    "mad": "its median absolute deviation, times 1.4826",
    "sd": "its standard deviation",
    "none": "1",
}
_SCATTERS = {
    "full": "each cluster has its own",
    "tied": "the clusters share one",
    "diagonal": "each cluster has its own, without correlations",
    "tied_diagonal": "the clusters share one, without correlations",
}
_ASSUMPTIONS = {
    "kmeans": "round clusters of like size, and no outliers",
    "trimmed_kmeans": "round clusters of like size",
    "tclust": "elliptical clusters that hardly overlap",
}


class Report:
    """It is rendered before the slow searches and again after them, and draws each figure once."""

    def __init__(self, findings: Findings, experiment: Experiment) -> None:
        self._findings, self._experiment = findings, experiment
        self._scatter, self._widths = Scatter(findings), words.column_widths(findings)

    def page(self, robustness: Robustness | None) -> robfw.Page:
        title, tests = f"Audit of {self._findings.data.title}", self._tests(robustness)
        return render("report.html", title, colour=colour, tests=tests, **self._context)

    @functools.cached_property
    def _context(self) -> dict[str, Any]:
        findings, found, scatter = self._findings, self._findings.found, self._scatter
        gaps = np.array([words.contrasts(findings, found.labels == j) for j in range(found.k)])
        telling = np.argsort(-np.abs(gaps).max(axis=0), kind="stable").tolist()
        doubtful = findings.doubtful_rows()
        return {
            "data": findings.data,
            "found": found,
            "about_data": words.about_data(findings),
            "headline": verdict.headline(findings),
            "verdict": verdict.verdict(findings),
            "plane": scatter.plane.description,
            "drawn": len(scatter.rows),
            "overview": figures.overview(scatter),
            "portraits": [words.about_cluster(findings, j) for j in range(found.k)],
            "profiles": figures.profiles(findings, telling[:_MOST_COLUMNS]),
            "profile_table": [self._profile(column) for column in telling],
            "evidence": len(found.evidence.alternatives) > 1 and figures.evidence(findings),
            "about_k": " ".join(verdict.about_k(findings)),
            "opinions": found.k > 1 and figures.opinions(findings, scatter),
            "opinion_table": [self._opinion(name) for name in findings.opinions],
            "about_outliers": " ".join(verdict.about_outliers(findings)),
            "distances": found.method == "mixture" and figures.distances(findings),
            "samples_per_alarm": round(1 / FALSE_ALARMS),
            "kept_beyond": int(np.sum((found.distances > found.limits[found.nearest]) & ~found.is_outlier)),
            "groups": [(len(rows), words.portrait(findings, rows)) for rows in found.groups[:_MOST_ROWS]],
            "outlier_count": int(found.is_outlier.sum()),
            "outliers": self._outliers(),
            "sure": SURE,
            "doubtful_count": len(doubtful),
            "doubtful": [self._doubtful(row) for row in doubtful[:_MOST_ROWS].tolist()],
            "settings": self._settings(),
            "experiment": self._experiment.text(),
        }

    def _profile(self, column: int) -> list[Any]:
        data, labels, cells = self._findings.data, self._findings.found.labels, []
        for j in range(self._findings.found.k):
            values = data.x[labels == j, column]
            levels = [np.median(values), *np.quantile(values, [0.05, 0.95], method="nearest")]
            cells.append([measurement(each, self._widths[column]) for each in levels])
        return [data.names[column], cells]

    def _opinion(self, name: str) -> list[str]:
        opinion = self._findings.opinions[name]
        if isinstance(opinion, str):
            return [METHODS[name], _ASSUMPTIONS[name], "", "", f"could not be fitted: {opinion}"]
        how = "finds the same clusters" if verdict.agrees(opinion) else verdict.difference(opinion)
        return [
            METHODS[name],
            _ASSUMPTIONS[name],
            share(opinion.agreement),
            f"{np.sum(opinion.labels < 0):,}",
            how,
        ]

    def _outliers(self) -> list[list[Any]]:
        """The furthest, each with the column in which it is most unlike its nearest cluster."""
        data, found = self._findings.data, self._findings.found
        assert found.fit.centers is not None and found.fit.scatters is not None
        rows, groups = np.flatnonzero(found.is_outlier), self._findings.row_labels()["outlier_group"]
        table = []
        for row in rows[np.argsort(-found.distances[rows], kind="stable")][:_MOST_ROWS].tolist():
            j = found.nearest[row]
            gaps = np.abs(found.x[row] - found.fit.centers[j]) / np.sqrt(np.diag(found.fit.scatters[j]))
            d, usual = int(gaps.argmax()), skew.restored(found.fit.centers[j], found.powers)
            value, typical = (measurement(each[d], self._widths[d]) for each in (data.x[row], usual))
            oddity = f"{data.names[d]} is {value}, where {typical} is usual"
            if gaps[d] < found.distances[row] / 2:
                oddity = "no one column, but their combination"
            group = groups[row] if groups[row] >= 0 else ""
            table.append([*data.names_of([row]), j, f"{found.distances[row]:.3g}", group, oddity])
        return table

    def _doubtful(self, row: int) -> list[Any]:
        findings, chances = self._findings, self._findings.found.probabilities[row]
        first, second = np.argsort(-chances, kind="stable")[:2].tolist()
        fitted = {
            METHODS[name]: each for name, each in findings.opinions.items() if not isinstance(each, str)
        }
        against = listing(name for name, each in fitted.items() if each.labels[row] not in (first, -1))
        return [
            *findings.data.names_of([row]),
            first,
            share(chances[first]),
            second,
            share(chances[second]),
            against,
        ]

    def _tests(self, robustness: Robustness | None) -> dict[str, Any] | None:
        if robustness is None:
            return None
        findings, tested = self._findings, range(self._findings.found.k) if robustness.clusters else ()
        breaks = [
            each for tests in robustness.clusters.values() for each in (tests.anywhere, tests.within_range)
        ]
        distinct = {each.points.tobytes(): each for each in breaks if each}.values()
        return {
            "clusters": [words.about_tests(findings, robustness, j) for j in tested],
            "notes": list(words.about_searches(findings, robustness)),
            "picture": figures.witnesses(robustness, self._scatter),
            "places": [self._places(each) for each in sorted(distinct, key=lambda each: len(each.points))],
        }

    def _places(self, found: Break) -> dict[str, Any]:
        """A witness's most repeated rows, in the user's own units."""
        rows, copies = np.unique(
            skew.restored(found.points, self._findings.found.powers), axis=0, return_counts=True
        )
        order = np.argsort(-copies, kind="stable")[:_MOST_PLACES]
        table = [[copies[i], *map(measurement, rows[i], self._widths)] for i in order]
        return {
            "count": len(found.points),
            "inside": found.is_within_range,
            "rows": table,
            "more": len(rows) - len(order),
        }

    def _settings(self) -> dict[str, str]:
        findings, found, given = self._findings, self._findings.found, self._findings.settings
        units = listing(
            (f"{name} {unit:.3g}" for name, unit in zip(findings.axis_names, findings.units, strict=True)), 40
        )
        alpha = share(findings.estimators["tclust"]["alpha"])
        is_mixture = found.method == "mixture"
        scaled = "The mixture needs none. The other methods" if is_mixture else "All the methods"
        scale = "sd" if given.scale == "within" and not is_mixture else given.scale
        chosen = "chosen" if found.suits else "for want of a method that suits"
        return {
            "Number of clusters": f"{found.k}, {'as asked' if given.k else chosen}",
            **({"Covariance": _SCATTERS[found.covariance]} if is_mixture else {}),
            "Scaling": f"{scaled} divide each column by {_SCALES[scale]}: {units}.",
            "Trimming": f"{alpha}, {'the share of outliers' if given.alpha is None else 'as asked'}",
            "Seed": str(given.seed),
            "Version": f"robfw {version('robfw')}",
        }
