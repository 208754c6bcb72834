"""Short names for levels, and a measure's own number of replicates."""

import sqlite3
import tomllib

import pytest

import robfw
from robfw.definition.load import load_experiment
from robfw.definition.portable import with_portable_paths
from robfw.definition.text import as_text
from robfw.design.design import build_design
from robfw.design.stopping import Evidence, advance
from robfw.registry.registry import Registry
from robfw.report.stored import StoredExperiment
from robfw.store.contents import list_experiments
from support.project import COUNT

PLUGINS = f"""
import robfw

class Number(robfw.Measure):
    name = "number"

    def evaluate(self, trial):
        return {{"number": None if trial.replicate == 1 else trial.replicate}}
{COUNT}
class Bootstrap(Number):
    name = "bootstrap"
    replicates: int = 1

class Falling(robfw.Measure):
    name = "falling"
    quantity: str

    def declaration(self):
        role = "breakdown_search" if self.quantity == "count" else "breakdown_bound"
        return robfw.Declaration(role=role, criterion="parameter")

    def evaluate(self, trial):
        return {{self.quantity: 10 - trial.replicate}}

@robfw.hookimpl
def robfw_measures():
    return [Number, Count, Bootstrap, Falling]
"""
HEAD = """
replicates = 4
plugins = ["plugins.py"]
data = [{use = "normal", n = 5}]
estimator = [{use = "mean"}, {use = "median"}]
"""
OWN = (
    HEAD
    + """measure = [
    {use = "number", label = "few", replicates = 2}, {use = "number"}, {use = "count", replicates = 7},
]"""
)
NAMED = """
estimator = [{use = "mean"}]
measure = [{use = "accuracy"}]
exclude = [{data = "normal(means=0.10, n=9)"}]
[[data]]
use = "normal"
vary.means = {"a, weights=b" = [[1, 2]], "0.10" = [[3, 4]]}
vary.n = [5, 9]
"""


def design_of(project, text):
    project.write("plugins.py", PLUGINS)
    return build_design(load_experiment(project.write("study.toml", text)))


def test_short_names_stay_text_and_play_no_part_in_a_result(project, command):
    project.run(NAMED)
    names = ["normal(means=0.10, n=5)", "normal(means=a, weights=b, n=5)", "normal(means=a, weights=b, n=9)"]
    assert project.rows("select distinct data from summary order by 1") == [(name,) for name in names]
    levels = StoredExperiment(project.store, "study", Registry()).levels["data"]
    assert [levels[name].varied for name in names[:2]] == [
        {"means": "0.10", "n": 5},
        {"means": "a, weights=b", "n": 5},
    ]
    unnamed = NAMED.replace('{"a, weights=b" = [[1, 2]], "0.10" = [[3, 4]]}', "[[[1, 2]], [[3, 4]]]")
    project.write("study.toml", unnamed.replace("=0.10", "=[[3, 4]]"))
    assert "To compute: 0 trials of 3." in command("run", "study.toml", "--dry-run")[1]


def test_a_document_is_written_in_its_own_order():
    vary = {"df": {"normal": {"none": True}, 'a "b".\n': 3.0}, "n": [1, 2], "params": [{"x": {}}]}
    document = {"data": [{"vary": vary, "use": "é"}, {}], "plugins": [], "timeout": float("inf")}
    read = tomllib.loads(as_text(document))
    assert read == document and repr(read["data"]) == repr(document["data"])


def test_named_paths_are_made_portable(project):
    path = project.write("rows.csv", "x\n1\n2\n")
    text = NAMED.partition("exclude")[0] + f"data = [{{use = 'csv', vary.path.raw = '{path}'}}]"
    experiment = with_portable_paths(load_experiment(project.write("study.toml", text)))
    assert experiment.tables["data"][0].vary == {"path": [("raw", "rows.csv")]}


def test_each_measure_takes_its_own_replicates_and_reuses_them(project, command):
    def counts():
        return project.rows(
            "select measure, replicates, missing, mean from summary where estimator = 'mean' order by 1"
        )

    def progress():
        columns, (row,) = list_experiments(project.store)
        return [row[columns.index(name)] for name in ("state", "trials", "done")]

    assert design_of(project, OWN).trials == 14
    project.run()
    assert counts() == [("count", 7, 0, 7), ("few", 1, 1, 0), ("number", 3, 1, 5 / 3)]
    paired = project.rows("select measure, pairs, unpaired from paired order by 1")
    assert paired == [("few", 1, 1), ("number", 3, 1)]
    assert progress() == ["finished", 14, 14]
    ((trial,),) = project.rows("select trial from results where replicate = 3 and estimator = 'mean'")
    replayed = command("replay", trial)[1]
    assert "number" in replayed and "few" not in replayed

    project.write("study.toml", OWN.replace("= 7", "= 3").replace("= 2", "= 6"))
    plan = command("run", "study.toml", "--dry-run")[1]
    assert "x 4 replicates (6 for few, 3 for count), 12 trials" in plan
    assert "To compute: 4 trials of 12 and 2 whole-combination results." in plan
    project.run()
    assert counts() == [("count", 3, 0, 3), ("few", 5, 1, 14 / 5), ("number", 3, 1, 5 / 3)]
    project.write("study.toml", OWN)
    assert "To compute: 0 trials of 14." in command("run", "study.toml", "--dry-run")[1]
    connection = sqlite3.connect(project.store)
    with connection:
        connection.execute("delete from robfw_outcomes where replicate = 5")
    connection.close()
    assert progress() == ["unfinished", 12, 10]


def test_a_lower_bound_is_not_shown_beside_replicates_that_it_did_not_see(project):
    text = """measure = [
        {use = "falling", quantity = "count"},
        {use = "falling", label = "short", quantity = "lower_count", replicates = 2},
        {use = "falling", label = "long", quantity = "lower_count", replicates = 6},
    ]
    exclude = [{estimator = "mean", measure = "long"}]"""
    project.write("plugins.py", PLUGINS)
    project.run(HEAD + text)
    sql = "select estimator, lower_count, min_count from breakdown where measure = 'falling' order by 1"
    assert project.rows(sql) == [("mean", None, 7), ("median", 5, 7)]


@pytest.mark.parametrize(
    ("spreads", "taken", "statuses"),
    [
        ((0.1, 0.1), [10, 10, 30, 10], ["reached", "reached"]),
        ((9, 0.1), [15, 15, 30, 15], ["not reached", "reached"]),
        ((9, 0.89), [15, 80, 30, 50], ["not reached", "reached"]),
        ((0.1, 9), [15, 200, 30, 50], ["reached", "not reached"]),
    ],
)
def test_with_a_target_a_measures_own_number_is_its_most(project, spreads, taken, statuses):
    text = """measure = [
        {use = "number", label = "a", replicates = 15}, {use = "accuracy", label = "b", replicates = 200},
        {use = "count", replicates = 30}, {use = "estimates"},
    ]
    precision = [
        {measure = "a", quantity = "q", mcse = 0.1, min_replicates = 10},
        {measure = "b", quantity = "q", mcse = 0.1, min_replicates = 10},
    ]"""
    design = design_of(project, HEAD.replace("= 4", "= 50") + text)
    point = advance(design, lambda goal, count: Evidence(count, 0, spreads[goal.measure.name == "b"])).points[
        0
    ]
    assert [each.replicates for each in point.measurements] == taken
    assert [goal.status for goal in point.goals] == statuses


def test_a_measure_may_have_a_setting_named_replicates(project):
    (measurement,) = (
        design_of(project, HEAD + 'measure = [{use = "bootstrap", replicates = 99}]').points[0].measurements
    )
    assert (measurement.replicates, measurement.measure.plugin.replicates) == (4, 99)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (OWN.replace("= 2", "= 0"), "replicates = 0: should be a whole number"),
        (OWN.replace("= 2", "= true"), "should be a whole number"),
        (OWN.replace("= 2", "= 100_000_000"), "the design is too large"),
        (OWN.replace("replicates = 2", "vary.replicates = [2]"), "Only the plugin's settings"),
        (OWN.replace('"count"', '"asymptotic_variance"'), "so it has no replicates"),
        (OWN.replace("n = 5", "n = 5, replicates = 3"), "move it above the first table"),
        (OWN + '\nprecision = [{measure = "few", quantity = "q", mcse = 1}]', "replicates = 2 is the most"),
        (NAMED.replace('"0.10" =', '" " ='), "should not be blank"),
        (NAMED.replace("[5, 9]", "{}"), "one level or more"),
        (NAMED.replace("[5, 9]", "{none_at_all = 0, 9 = 9}"), "in vary.n, level 'none_at_all'"),
    ],
)
def test_a_slip_is_explained(project, text, message):
    with pytest.raises(robfw.InputError, match=message):
        design_of(project, text)
