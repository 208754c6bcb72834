"""The experiment that tests the recommended clusters, as files for the user to edit."""

import functools
import re
import tomllib
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import tomli_w

import robfw
from robfw import Ints
from robfw_builtin.audit.clustering import Clustering
from robfw_builtin.audit.findings import Findings
from robfw_builtin.audit.folders import PREPARED
from robfw_builtin.audit.labelled import unused_names
from robfw_builtin.audit.progress import note_step
from robfw_builtin.estimators.model_based.mixture import Mixture
from robfw_builtin.problems.partitions import cross_table

NAME = "audit"
CRITERION = "classification_or_merging"

_USUAL_ROWS, _MOST_ROWS, _ROWS_PER_CLUSTER = 1000, 3000, 30  # of a subsample
_WORK = 4e7  # for each search, in the units of `_cost_of_a_fit`: about 20 seconds
_MOST_FITS = 750  # in each search, so that small data are quick
# The mixture's efforts, each with its cost. The least that finds the clusters again is used, since only
# points that break a more thorough fit too are reported.
_EFFORTS = {0.1: 1, 1.0: 5}
_SAME_CLUSTER = 0.75  # the Jaccard match from which the experiment's cluster stands for the recommended one
_LEAST_TESTED = 15  # rows: with fewer in a subsample, a fit that lacks the cluster is no sign against it
_OPENING_FITS = 15  # for each cluster, on the patterns that are tried whatever the budget
_HEAD = """\
# Edit this file, and then in its folder: robfw run audit.toml && robfw report --output study.html
# A greater budget can find smaller sets of points that break a cluster.
# Take an estimator out of the first [[exclude]] to put it to the same tests.
"""


@dataclass(frozen=True)
class Experiment:
    found: Clustering
    rows: Ints  # of the measurements
    prepared: str  # those rows as CSV, with powers taken and the recommended clusters
    tables: dict[str, Any]

    def text(self) -> str:
        single = {key: each for key, each in self.tables.items() if not isinstance(each, list)}
        listed = [(key, each) for key, tables in self.tables.items() if key not in single for each in tables]
        sections = (f"[[{kind}]]\n{tomli_w.dumps(each)}" for kind, each in listed)
        return "\n".join([_HEAD + tomli_w.dumps(single), *sections])

    @property
    def is_subsample(self) -> bool:
        return len(self.rows) < int(np.sum(~self.found.set_aside))

    @functools.cached_property
    def partners(self) -> dict[int, int]:
        """This experiment's label for each recommended cluster that its own fit has too."""
        recommended, numbers = self.found.labels[self.rows], np.arange(self.found.k)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # the first fit has given them
            shared = cross_table(recommended, self.trial.clean_fit.labels, numbers, numbers)
        either = shared.sum(axis=0) + self._sizes()[:, None] - shared
        return {int(j): int(label) for j, label in np.argwhere(shared > _SAME_CLUSTER * either)}

    @property
    def lacking(self) -> tuple[int, ...]:
        """The recommended clusters that its fit should have, and has not."""
        if not _can_be_tested(self.found):
            return ()
        expected = np.flatnonzero(self._sizes() >= _LEAST_TESTED * self.is_subsample).tolist()
        return tuple(j for j in expected if j not in self.partners)

    def _sizes(self) -> Ints:
        return np.bincount(self.found.labels[self.rows] + 1, minlength=self.found.k + 1)[1:]

    @functools.cached_property
    def trial(self) -> robfw.Trial:
        """The recommended estimator on the clean rows, as a run of the file has it."""
        return _clean_trial(self.prepared, self.text())


@functools.lru_cache(len(_EFFORTS))  # the fit that checked the recommendation is the experiment's too
def _clean_trial(prepared: str, text: str) -> robfw.Trial:
    tables, file = tomllib.loads(text), robfw.File(PREPARED, prepared.encode())
    estimator = tables["estimator"][-1]
    return robfw.Combination(
        data=robfw.data_source("csv", **_settings(tables["data"][0]) | {"path": file}),
        contamination=robfw.contamination("none"),
        estimator=robfw.estimator(estimator["use"], **_settings(estimator)),
        seed=tables["seed"],
    ).trial()


def most_points(rows: int) -> int:
    """The most added points that an audit tries."""
    return min(rows, max(50, rows // 4))


def design(findings: Findings) -> Experiment:
    for effort in _EFFORTS:
        if not (experiment := _design(findings, effort)).lacking or findings.found.method != "mixture":
            break
    return experiment


def second_fit(findings: Findings) -> tuple[int, ...]:
    """The recommended clusters that the experiment's own fit would lack."""
    note_step("checking the clusters by a second fit")
    return design(findings).lacking


def _can_be_tested(found: Clustering) -> bool:
    return found.k > 1 and not isinstance(found.frozen, str)


def _design(findings: Findings, effort: float) -> Experiment:
    found, seed = findings.found, findings.settings.seed
    rows, names = _rows_to_search(found, seed), _plain_names(findings.axis_names)
    records = [
        [*row, label] for row, label in zip(found.x[rows].tolist(), found.labels[rows].tolist(), strict=True)
    ]
    data = {"use": "csv", "label": "data", "path": PREPARED, "header": True, "separator": ",", "decimal": "."}
    data |= {"columns": names, "labels": "cluster", "scale": findings.units.tolist()}

    own = Mixture(k=found.k, noise="improper") if isinstance(found.frozen, str) else found.frozen
    settings = (
        _in_units(own, findings.units) | {"effort": effort} if isinstance(own, Mixture) else {"k": found.k}
    )
    estimators = findings.estimators | {found.method: settings}
    tables = {
        "name": NAME,
        "seed": seed,
        "replicates": 1,
        "data": [data],
        "estimator": [{"use": name} | each for name, each in estimators.items()],
        "measure": [{"use": "estimates"}],
    }
    if _can_be_tested(found):
        tables |= _tests(findings, len(rows), _EFFORTS[effort])
    return Experiment(found, rows, robfw.as_csv([*names, "cluster"], records), tables)


def _settings(table: dict[str, Any]) -> dict[str, Any]:
    return {key: each for key, each in table.items() if key not in ("use", "label")}


def _tests(findings: Findings, n: int, cost: int) -> dict[str, Any]:
    found = findings.found
    fits = min(_WORK / _cost_of_a_fit(found, n), _MOST_FITS) / cost
    budget = findings.settings.budget or max(1, int(fits / found.k) - _OPENING_FITS)
    search = {
        "criterion": CRITERION,
        "cluster": "each",
        "max_count": most_points(n),
        "scan": 0,
        "budget": budget,
    }
    return {
        "measure": [
            {"use": "estimates"},
            {"use": "stability", "resamples": int(np.clip(fits / 16, 5, 50))},
            {"use": "worst_case_breakdown", "label": "anywhere"} | search,
            {"use": "worst_case_breakdown", "label": "within_range", "within_range": True} | search,
        ],
        # Each test has a contamination of its own, since a combination's measures share one core.
        "contamination": [{"use": "none"}, {"use": "outliers"}, {"use": "inliers"}],
        "exclude": [
            {"estimator": list(findings.estimators), "measure": ["stability", "anywhere", "within_range"]},
            {"contamination": "none", "measure": ["anywhere", "within_range"]},
            {"contamination": "outliers", "measure": ["estimates", "stability", "within_range"]},
            {"contamination": "inliers", "measure": ["estimates", "stability", "anywhere"]},
        ],
    }


def _cost_of_a_fit(found: Clustering, n: int) -> float:
    """By a rule and not by the clock, so that an audit gives the same counts on any machine."""
    p: int = found.x.shape[1]
    return (n + 300) * (p + 4) * found.k * (1 + p / 10 if found.covariance in ("full", "tied") else 1)


def _rows_to_search(found: Clustering, seed: int) -> Ints:
    """All but the small groups, or a subsample of those with each cluster in proportion."""
    rows = np.flatnonzero(~found.set_aside)
    labels = found.labels[rows]
    smallest = max(1, np.bincount(labels[labels >= 0], minlength=1).min()) / len(rows)
    size = int(np.clip(_ROWS_PER_CLUSTER / smallest, _USUAL_ROWS, _MOST_ROWS))
    if len(rows) <= 1.2 * size:
        return rows
    shuffled = np.lexsort([np.random.default_rng(seed).random(len(rows)), labels])
    return np.sort(rows[shuffled[((np.arange(size) + 0.5) * len(rows) / size).astype(np.int64)]])


def _in_units(mixture: Mixture, units: robfw.Floats) -> dict[str, Any]:
    """Its settings, for the columns divided by these units."""
    settings = {key: each for key, each in mixture if each != Mixture.model_fields[key].default}
    if "min_scale" in settings:
        settings["min_scale"] = (settings["min_scale"] / units).tolist()
        settings["noise_density"] = float(np.exp(np.log(settings["noise_density"]) + np.log(units).sum()))
    return settings


def _plain_names(names: list[str]) -> list[str]:
    """Distinct names that no reader can take for a formula, a comment or two fields."""
    return unused_names((re.sub(r"\W+", "_", name).strip("_") or "column" for name in names), ["cluster"])
