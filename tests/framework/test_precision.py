"""Replicates by precision."""

import math
import statistics

import numpy as np
import pytest

from robfw.definition.load import load_experiment
from robfw.design.design import build_design
from robfw.design.stopping import Evidence, advance
from support.project import COUNT, Project

PLUGINS = f"""
import numpy as np
import robfw

class Noise(robfw.Estimator):
    name = "noise"
    kind: str

    def fit(self, x, rng):
        value, chance = rng.normal(), rng.random()
        if self.kind == "failing" and chance < 0.7:
            raise ValueError
        objective = {{"narrow": value / 100, "wide": value * 9, "constant": 1.0, "infinite": np.inf}}
        objective["censored"] = value / 100 if chance < 0.05 else None
        return robfw.Fit(labels=np.zeros(len(x)), objective=objective.get(self.kind, value / 4))

class Objective(robfw.Measure):
    name = "objective"

    def evaluate(self, trial):
        return {{"objective": trial.fit.objective}}
{COUNT}
@robfw.hookimpl
def robfw_estimators():
    return [Noise]

@robfw.hookimpl
def robfw_measures():
    return [Objective, Count]
"""
STUDY = """
replicates = 300
plugins = ["plugins.py"]
data = [{use = "normal", n = 2}]
measure = [{use = "objective"}, {use = "count"}]
[[estimator]]
use = "noise"
vary.kind = ["narrow", "middling", "wide", "constant", "infinite", "censored", "failing"]
[[precision]]
quantity = "objective"
mcse = 0.02
min_replicates = 20
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("precision"))
    project.write("plugins.py", PLUGINS)
    project.run(STUDY)
    return project


def test_each_combination_stops_when_it_gets_there_and_the_view_says_whether_it_did(finished):
    rows = finished.rows(
        "select json_extract(estimator_params, '$.kind'), status, replicates + failed + missing, mcse "
        "from precision"
    )
    stops = {kind: (status, trials) for kind, status, trials, _ in rows}
    status, trials = stops.pop("middling")
    assert status == "reached" and 100 < trials < 230  # (0.25 / 0.02)^2 is 156
    assert stops == {
        "narrow": ("reached", 20),
        "constant": ("reached", 50),  # one value that differed by 1 would then give the target
        "wide": ("not reached", 300),
        "infinite": ("not reached", 300),
        "censored": ("not reached", 300),  # its few values agree closely, but are too few to trust
        "failing": ("not reached", 300),
    }
    values = finished.rows(
        "select value from results where estimator like '%middling%' and measure = 'objective'"
    )
    mcse = statistics.stdev(value for (value,) in values) / math.sqrt(trials)
    assert (len(values), mcse) == (
        trials,
        pytest.approx(next(row[3] for row in rows if row[0] == "middling")),
    )
    assert mcse <= 0.02
    assert finished.rows(
        "select mean from summary where estimator like '%middling%' and measure = 'count'"
    ) == [(trials,)]


def test_the_stopping_point_does_not_depend_on_what_was_stored_before(finished, project, command):
    project.write("plugins.py", PLUGINS)
    project.run(STUDY.replace("0.02", "0.001").replace("300", "320"), jobs=2)
    project.write("study.toml", STUDY)
    assert "To compute: 0 trials" in command("run", "study.toml", "--dry-run")[1]
    messages = command("run", "study.toml", "--retry-failed", "--jobs", "1")[2]
    assert "reached in 3 of 7 combinations" in messages and "not reached in 4" in messages
    assert project.contents() == finished.contents()


def test_intervals_from_stopped_combinations_cover_the_truth(project):
    project.write("plugins.py", PLUGINS)
    design = build_design(load_experiment(project.write("study.toml", STUDY.replace("300", "2000"))))
    rng = np.random.default_rng(0)
    samples = {}

    def look(goal, count):
        sample = samples.setdefault(goal, rng.normal(0, 0.25, 2000))[:count]
        return Evidence(count, sample.mean(), sample.std(ddof=1))

    covered = []
    for _ in range(150):
        samples.clear()
        for start, point in zip(design.points, advance(design, look).points, strict=True):
            count, mean, sd = look(start.goals[0], point.trials)
            covered.append(abs(mean) < 1.96 * sd / count**0.5)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.02)  # three standard errors


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("mcse = 0.02", "mcse = 0", "mcse = 0: should be greater than 0"),
        ("mcse =", "msce =", "Did you mean 'mcse'"),
        ("replicates = 300", "", "Raise replicates"),
        ("min_replicates = 20", "min_replicates = 2", "greater than or equal to 10"),
        ("mcse =", 'measure = "count"\nmcse =', "has no standard error"),
        ("mcse =", 'measure = "objectiv"\nmcse =', "Did you mean 'objective'"),
        ('{use = "count"}', '{use = "accuracy"}', "measure is missing"),
        ('quantity = "objective"', 'quantity = "objectiv"', "Did you mean 'objective'"),
    ],
)
def test_a_faulty_target_is_explained(project, command, old, new, cause):
    project.write("plugins.py", PLUGINS)
    project.write("study.toml", STUDY.replace(old, new))
    status, _, message = command("run", "study.toml", "--jobs", "1")
    assert (status, "[[precision]] table 1" in message, cause in message) == (2, True, True)
