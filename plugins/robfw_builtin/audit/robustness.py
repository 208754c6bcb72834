"""What the experiment says of each recommended cluster: how stable it is, and what breaks it."""

import json
from dataclasses import dataclass, field

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.audit.experiment import NAME, Experiment, most_points
from robfw_builtin.audit.findings import Findings
from robfw_builtin.audit.phrases import count
from robfw_builtin.measures.breakdown.rounding import FIT_FAILED
from robfw_builtin.problems.numbering import cluster_numbers
from robfw_builtin.problems.partitions import Similarity


@dataclass(frozen=True, eq=False)
class Break:
    """A stored witness, and what its replay does to one cluster."""

    points: Floats  # with the columns' powers, and not divided by their units
    is_within_range: bool
    merged_with: list[int]  # empty if the cluster only dissolves


@dataclass(frozen=True)
class ClusterTests:
    match: float | None
    anywhere: Break | None
    within_range: Break | None


@dataclass(frozen=True)
class Robustness:
    rows: int  # that the experiment has
    is_subsample: bool
    clusters: dict[int, ClusterTests] = field(default_factory=dict)  # but those that its fit lacks
    failures: list[str] = field(default_factory=list)
    is_searched: bool = False  # whether both searches ran their course

    @property
    def most_points(self) -> int:
        return most_points(self.rows)


def read_robustness(results: robfw.Results, experiment: Experiment, findings: Findings) -> Robustness:
    """Every witness is replayed against every cluster, whichever it was aimed at."""
    found, size = findings.found, (len(experiment.rows), experiment.is_subsample)
    where = f"WHERE experiment = '{NAME}' AND estimator = '{found.method}'"
    if isinstance(found.frozen, str):
        return Robustness(*size, failures=[found.frozen])
    failures = results.query(f"SELECT measure || ': ' || message AS why FROM failures {where}")[
        "why"
    ].tolist()
    values = results.query(f"SELECT measure_role, quantity, value, details FROM results {where}")
    searches = values[(values["measure_role"] == "breakdown_adversary") & (values["quantity"] == "count")]
    if not len(searches):
        return Robustness(*size, failures=failures)

    trial, partners = experiment.trial, experiment.partners
    ended = [each for text in searches["details"] for each in json.loads(text)["clusters"].values()]
    errors = [each for each in ended if str(each.get("cause")).startswith(FIT_FAILED)]
    failures += dict.fromkeys(
        f"a search ended at {count(len(each.get('witness') or ()), 'added point')}, where {each['cause']}"
        for each in errors
    )
    stored = (each.get("witness") for each in ended)
    witnesses = sorted({json.dumps(each): each for each in stored if each}.values(), key=len)
    replays = [_replay(trial, np.array(each), partners, findings.units) for each in witnesses]

    numbers = cluster_numbers(trial, trial.clean_fit, trial.clean.x)
    measured = dict(zip(values["quantity"], values["value"], strict=True))
    clusters = {}
    for j, label in partners.items():
        breaks = [each[j] for each in replays if j in each]
        inside = next((each for each in breaks if each.is_within_range), None)
        fewest = (
            inside if inside and len(inside.points) == len(breaks[0].points) else next(iter(breaks), None)
        )
        clusters[j] = ClusterTests(measured.get(f"jaccard[{numbers[label]}]"), fewest, inside)
    return Robustness(*size, clusters, failures, is_searched=len(searches) == 2 and not errors)


def _replay(trial: robfw.Trial, points: Floats, partners: dict[int, int], units: Floats) -> dict[int, Break]:
    """The clusters that these points break."""
    spoilt, x = trial.with_contamination(robfw.contamination("points", at=points.tolist())), trial.clean.x
    try:
        similarity = Similarity.of(trial.clean_fit.labels, spoilt.sample.origin, spoilt.fit.labels)
    except robfw.PluginError:  # the search counts that as breakdown, but it says nothing of any cluster
        return {}
    is_inside = bool(((x.min(axis=0) <= points) & (points <= x.max(axis=0))).all())
    dissolved, breaks = similarity.clusters[similarity.dissolved()], {}
    for j, label in partners.items():
        together = next((each for each in similarity.merged() if label in each), np.arange(0))
        if len(together) or label in dissolved:
            others = [other for other, its in partners.items() if its in together and other != j]
            breaks[j] = Break(points * units, is_inside, others)
    return breaks
