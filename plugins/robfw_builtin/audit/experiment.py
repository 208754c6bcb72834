"""The experiment that tests the recommended clusters, as files for the user to edit."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import tomli_w

import robfw
from robfw import Ints
from robfw_builtin.audit.findings import Findings
from robfw_builtin.audit.folders import PREPARED
from robfw_builtin.audit.labelled import unused_names
from robfw_builtin.audit.recommendation import Recommendation
from robfw_builtin.estimators.mixture import Mixture

NAME, RECOMMENDED = "audit", "mixture"
CRITERION = "classification_or_merging"

_USUAL_ROWS, _MOST_ROWS, _ROWS_PER_CLUSTER = 1000, 3000, 30  # of a subsample
_WORK = 4e7  # for each search, in the units of `_cost_of_a_fit`: about 20 seconds
_MOST_FITS = 750  # in each search, so that small data are quick
_EFFORT = 0.1  # a first search alone. Only points that break a more thorough fit too are reported.
_OPENING_FITS = 15  # for each cluster, on the patterns that are tried whatever the budget
_HEAD = """\
# Edit this file, and then in its folder: robfw run audit.toml && robfw report --output study.html
# A greater budget can find smaller sets of points that break a cluster.
# Take an estimator out of the first [[exclude]] to put it to the same tests.
"""


@dataclass(frozen=True)
class Experiment:
    rows: Ints  # of the measurements
    prepared: str  # those rows as CSV, with powers taken and the recommended clusters
    tables: dict[str, Any]

    def text(self) -> str:
        single = {key: each for key, each in self.tables.items() if not isinstance(each, list)}
        listed = [(key, each) for key, tables in self.tables.items() if key not in single for each in tables]
        sections = (f"[[{kind}]]\n{tomli_w.dumps(each)}" for kind, each in listed)
        return "\n".join([_HEAD + tomli_w.dumps(single), *sections])

    def recommended_trial(self) -> robfw.Trial:
        """The recommended estimator on the clean rows, as a run of the file has it."""
        file = robfw.File(PREPARED, self.prepared.encode())
        return robfw.Combination(
            data=robfw.data_source("csv", **_settings(self.tables["data"][0]) | {"path": file}),
            contamination=robfw.contamination("none"),
            estimator=robfw.estimator(RECOMMENDED, **_settings(self.tables["estimator"][-1])),
            seed=self.tables["seed"],
        ).trial()


def most_points(rows: int) -> int:
    """The most added points that an audit tries."""
    return min(rows, max(50, rows // 4))


def design(findings: Findings) -> Experiment:
    found, seed = findings.found, findings.settings.seed
    rows, names = _rows_to_search(found, seed), _plain_names(findings.axis_names)
    records = [
        [*row, label] for row, label in zip(found.x[rows].tolist(), found.labels[rows].tolist(), strict=True)
    ]
    data = {"use": "csv", "label": "data", "path": PREPARED, "header": True, "separator": ",", "decimal": "."}
    data |= {"columns": names, "labels": "cluster", "scale": findings.units.tolist()}

    mixture = Mixture(k=found.k, noise="improper") if isinstance(found.frozen, str) else found.frozen
    estimators = findings.estimators | {RECOMMENDED: _in_units(mixture, findings.units) | {"effort": _EFFORT}}
    tables = {
        "name": NAME,
        "seed": seed,
        "replicates": 1,
        "data": [data],
        "estimator": [{"use": name} | each for name, each in estimators.items()],
        "measure": [{"use": "estimates"}],
    }
    if found.k > 1 and not isinstance(found.frozen, str):
        tables |= _tests(findings, len(rows))
    return Experiment(rows, robfw.as_csv([*names, "cluster"], records), tables)


def _settings(table: dict[str, Any]) -> dict[str, Any]:
    return {key: each for key, each in table.items() if key not in ("use", "label")}


def _tests(findings: Findings, n: int) -> dict[str, Any]:
    found = findings.found
    fits = min(_WORK / _cost_of_a_fit(found, n), _MOST_FITS)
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


def _cost_of_a_fit(found: Recommendation, n: int) -> float:
    """By a rule and not by the clock, so that an audit gives the same counts on any machine."""
    p: int = found.x.shape[1]
    return (n + 300) * (p + 4) * found.k * (1 + p / 10 if found.covariance in ("full", "tied") else 1)


def _rows_to_search(found: Recommendation, seed: int) -> Ints:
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
