"""Changes that tracing cannot see are noticed by repeating one cheap step of each level."""

import contextlib
import sqlite3
import textwrap
from collections import Counter

import numpy as np
import pytest
from pydantic import PrivateAttr

import robfw
from robfw.runner import process
from support.project import Project

PLUGINS = """
import ctypes, os, subprocess, time
from pathlib import Path
import numpy as np
import robfw

def hidden(name):
    with open(os.environ["CALLS"], "a") as log:
        log.write(name + " ")
    {hidden}

class Source(robfw.DataSource):
    name = "source"
    n: int = 5

    def draw(self, rng):
        return robfw.Sample(x=rng.random(self.n) + hidden("source"))

class Scheme(robfw.Contamination):
    name = "scheme"
    count: int | None = None

    def apply(self, sample, rng):
        return sample.add(np.full(self.count, 1e9 + hidden("scheme")))

class Method(robfw.Estimator):
    name = "method"
    problem = "location"

    def fit(self, x, rng):
        return robfw.Fit(centers=[[np.median(x) + hidden("method")]])

class Other(Method):
    name = "other"

    def fit(self, x, rng):
        return robfw.Fit(centers=[[x.min()]])

class Score(robfw.Measure):
    name = "score"

    def evaluate(self, trial):
        return {{"score": trial.fit.centers[0, 0] + trial.sample.x.sum() + hidden("score")}}

class Total(robfw.AggregateMeasure):
    name = "total"

    def collect(self, trial):
        return trial.fit.centers[0, 0] + hidden("collect")

    def combine(self, rows):
        return {{"total": sum(rows) + hidden("combine")}}

class Theory(robfw.PopulationMeasure):
    name = "theory"

    def evaluate(self, combination):
        return {{"theory": hidden("theory")}}

robfw_data_sources = robfw.hookimpl(lambda: [Source])
robfw_contaminations = robfw.hookimpl(lambda: [Scheme])
robfw_estimators = robfw.hookimpl(lambda: [Method, Other])
robfw_measures = robfw.hookimpl(lambda: [Score, Total, Theory])
"""
STUDY = """
replicates = 3
plugins = ["plugins.py"]
data = [{use = "source"}]
contamination = [{use = "scheme", count = 1}]
estimator = [{use = "method"}, {use = "other"}]
measure = [{use = "score"}, {use = "total"}, {use = "theory"}]
"""
SMALL = """
replicates = 3
plugins = ["plugins.py"]
data = [{use = "normal", vary.n = [5]}]
estimator = [{use = "method"}]
measure = [{use = "estimates"}]
"""
VARIABLE = 'return float(os.environ.get(name.upper(), "0"))'
NUMBERS = "select data, estimator, measure, replicate, quantity, value from results order by 1, 2, 3, 4, 5"


@pytest.fixture
def calls(project, monkeypatch):
    """Each call returns the plugins' calls since the last."""
    log = project.write("calls.log", "")
    monkeypatch.setenv("CALLS", str(log))

    def since_last():
        made = Counter(log.read_text().split())
        log.write_text("")
        return made

    return since_last


@pytest.fixture
def run(project, calls, command):
    """Runs the study, and returns the trials computed and the messages."""

    def call(*options):
        status, output, messages = command("run", "study.toml", "--jobs", "1", *options)
        assert status == 0, messages
        words = output if "--dry-run" in options else messages
        return int(words.replace("To compute:", "Computed").split("Computed ")[1].split()[0]), words

    return call


def set_up(project, study=SMALL, hidden=VARIABLE):
    project.write(
        "plugins.py", PLUGINS.format(hidden=textwrap.indent(textwrap.dedent(hidden), "    ").strip())
    )
    project.write("study.toml", study)


def numbers_afresh(project):
    fresh = Project(project.folder)
    fresh.store = project.folder / "fresh.sqlite"
    fresh.store.unlink(missing_ok=True)
    fresh.run()
    return fresh.rows(NUMBERS)


def test_a_variable_makes_its_level_stale_and_changing_it_back_costs_nothing(project, run, monkeypatch):
    set_up(project, STUDY)
    run()
    first = project.rows(NUMBERS)
    for variable, trials, level in [
        ("THEORY", 0, "measure theory"),
        ("COMBINE", 6, "measure total"),
        ("COLLECT", 6, "measure total"),
        ("SCORE", 6, "measure score"),
        ("METHOD", 3, "estimator method"),
        ("SCHEME", 6, "contamination scheme"),
        ("SOURCE", 6, "data source"),
    ]:
        before = project.rows(NUMBERS)
        monkeypatch.setenv(variable, "1")
        computed, messages = run()
        assert (computed, f"the probe of {level} gave another result" in messages) == (trials, True), messages
        assert project.rows(NUMBERS) != before
    assert (run("--dry-run")[0], project.rows(NUMBERS)) == (0, numbers_afresh(project))
    for variable in "THEORY", "COMBINE", "COLLECT", "SCORE", "METHOD", "SCHEME", "SOURCE":
        monkeypatch.delenv(variable)
    assert (run()[0], project.rows(NUMBERS)) == (0, first)


WAYS = {
    "existence": "return float(Path('side.txt').exists() and Path('marker').exists())",
    "program": "return float(subprocess.check_output(['sh', '-c', 'cat sid?.txt']))",
    "C library": """
        libc = ctypes.CDLL(None)
        descriptor, digit = libc.open(b"side.txt", 0), ctypes.create_string_buffer(1)
        libc.read(descriptor, digit, 1)
        libc.close(descriptor)
        return float(digit.raw)
    """,
}


@pytest.mark.parametrize("way", WAYS)
def test_a_file_that_python_never_opens_is_noticed(project, run, way):
    set_up(project, hidden=WAYS[way])
    project.write("side.txt", "0")
    assert run()[0] == 3
    assert project.rows("select * from robfw_inputs where kind <> 'module'") == []
    project.write("side.txt", "1")
    project.write("marker", "")
    assert (run()[0], project.rows(NUMBERS)) == (3, numbers_afresh(project))


def test_a_run_with_nothing_to_do_repeats_one_step_for_each_level_and_a_dry_run_none(
    project, run, calls, monkeypatch
):
    set_up(project, SMALL.replace("[5]", "[5, 6, 7]"))
    run()
    assert calls() == {"method": 9}
    computed, messages = run()
    assert (computed, calls(), "method" in messages.split("Computed")[0]) == (0, {"method": 1}, False)
    monkeypatch.setenv("METHOD", "1")
    computed, output = run("--dry-run")
    assert (computed, calls(), "repeats no probes" in output) == (0, {}, True)


def test_built_ins_start_no_worker(project, monkeypatch):
    project.run(SMALL.replace('plugins = ["plugins.py"]', "").replace("method", "mean"))
    monkeypatch.setattr(process, "start_worker", pytest.fail)
    assert (project.run().computed, project.rows("select * from robfw_probes")) == (0, [])


def test_any_combination_that_is_left_can_tell_and_runs_that_share_none_are_each_checked(
    project, run, monkeypatch
):
    def computed(sizes):
        project.write("study.toml", SMALL.replace("[5]", sizes))
        return run()[0]

    set_up(project)
    assert computed("[5, 6]") == 6
    monkeypatch.setenv("METHOD", "1")
    assert computed("[5]") == 3
    monkeypatch.setenv("METHOD", "2")
    assert computed("[7]") == 3  # nothing can tell yet that this is another variant
    computed("[5, 7]")
    assert project.rows(NUMBERS) == numbers_afresh(project)


def test_a_search_is_not_repeated_but_its_scheme_and_estimator_are_probed(project, run, calls, monkeypatch):
    search = SMALL.replace("estimates", "breakdown_point") + 'contamination = [{use = "scheme"}]'
    set_up(project, search)
    run()
    assert calls()["method"] > 6
    assert (run()[0], calls()) == (0, {"scheme": 2, "method": 1})
    for name in "SCHEME", "METHOD":
        monkeypatch.setenv(name, "1")
        assert run()[0] == 3


CLIPPING = """
import os
from typing import Annotated
import numpy as np
import robfw

class Renamed(robfw.Contamination):
    name = "renamed"
    spoilt: Annotated[int | None, robfw.Role("count")] = None

    def apply(self, sample, rng):
        return sample.add(np.full(self.spoilt, 1e9))

class Clipped(robfw.Estimator):
    name = "method"
    problem = "location"

    def fit(self, x, rng):
        return robfw.Fit(centers=[np.minimum(x, float(os.environ["CLIP"])).mean(axis=0)])

robfw_contaminations = robfw.hookimpl(lambda: [Renamed])
robfw_estimators = robfw.hookimpl(lambda: [Clipped])
"""


@pytest.mark.parametrize("scheme", ["outliers", "renamed"])
def test_a_change_that_acts_only_on_outliers_makes_a_search_stale(project, run, monkeypatch, scheme):
    project.write("plugins.py", CLIPPING)
    search = SMALL.replace("estimates", "breakdown_point") + f'contamination = [{{use = "{scheme}"}}]'
    project.write("study.toml", search)
    for clip, computed in ("10", 3), ("10", 0), ("inf", 3):
        monkeypatch.setenv("CLIP", clip)
        assert run()[0] == computed


def test_a_users_problem_is_probed_with_the_fit(project, run, monkeypatch):
    plugins = """
        import os, robfw
        class Mine(robfw.Problem):
            name = "mine"
            def of_interest(self, parameters):
                return ["m"]
            def discrepancy(self, parameters, reference):
                return float(os.environ["UNIT"]) * abs(float(parameters["m"] - reference["m"]))
            def example_sample(self, columns):
                return robfw.Sample(x=range(60), parameters={"m": 30})
        class Method(robfw.Estimator):
            name = "method"
            problem = Mine()
            def fit(self, x, rng):
                return robfw.Fit(parameters={"m": x.mean()})
        robfw_estimators = robfw.hookimpl(lambda: [Method])
    """
    project.write("plugins.py", plugins)
    scheme = 'contamination = [{use = "point_mass", at = 50, count = 1}]'
    project.write("study.toml", SMALL.replace("estimates", "displacement") + scheme)
    for unit, computed in ("1", 3), ("1", 0), ("2", 3):
        monkeypatch.setenv("UNIT", unit)
        assert run()[0] == computed


def test_a_built_in_theory_stands_in_for_a_source_of_which_no_trial_draws(project, run, monkeypatch):
    source = """
        import os, robfw
        class Wide(robfw.DataSource):
            name = "wide"
            def draw(self, rng):
                return robfw.Sample(x=rng.normal(size=50))
            def population(self):
                return robfw.data_source("normal", n=9, covariances=float(os.environ["SD"]) ** 2).population()
        robfw_data_sources = robfw.hookimpl(lambda: [Wide])
    """
    project.write("plugins.py", source)
    study = SMALL.replace('"normal", vary.n = [5]', '"wide"').replace("estimates", "asymptotic_variance")
    project.write("study.toml", study.replace("method", "mean"))
    for sd in 1, 2:
        monkeypatch.setenv("SD", str(sd))
        run()
        assert project.rows("select value from results where quantity = 'center_variance'") == [
            (pytest.approx(sd**2, rel=1e-4),)
        ]


def test_a_slow_step_and_a_failed_one_are_never_repeated(project, run, calls):
    hidden = """
        if name == "score":
            time.sleep(1.01)
        return 1 / (name != "theory")
    """
    study = STUDY.replace(', {use = "other"}', "").replace('{use = "total"}, ', "")
    set_up(project, study.replace("replicates = 3", "replicates = 2"), hidden)
    run()
    calls()
    assert (run()[0], set(calls())) == (0, {"source", "scheme", "method"})


@pytest.mark.parametrize(
    "hidden",
    [
        "return np.random.default_rng().random()",
        "return os.getpid()",
        "return os.path.getsize(os.environ['CALLS'])",
    ],
    ids=["unseeded", "by process", "with a memory"],
)
def test_code_that_disagrees_with_itself_keeps_its_results_and_the_run_says_so(project, run, hidden):
    set_up(project, hidden=hidden)
    run()
    before = project.rows(NUMBERS)
    computed, messages = run()
    assert (computed, project.rows(NUMBERS)) == (0, before)
    assert "estimator method are kept unconfirmed: its code disagrees with itself" in messages


@pytest.mark.parametrize(
    ("table", "column", "key", "words"),
    [
        ("environments", "description", '"the processor"', "the processor is another"),
        ("environments", "description", "pydantic", "pydantic went from 0.1 to"),
        ("runs", "versions", "scipy", "scipy went from 0.1 to"),
    ],
)
def test_a_mismatch_in_another_environment_keeps_the_results_until_a_probe_has_matched_there(
    project, run, monkeypatch, table, column, key, words
):
    set_up(project)
    run()
    with contextlib.closing(sqlite3.connect(project.store)) as connection, connection:
        connection.execute(f"update robfw_{table} set {column} = json_replace({column}, '$.{key}', '0.1')")
    steps = ("1", 0, True), ("0", 0, False), ("1", 3, False)
    for value, computed, is_said in steps if table == "runs" else steps[:1]:
        monkeypatch.setenv("METHOD", value)
        done, messages = run()
        assert (done, words in messages) == (computed, is_said)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("raise OSError('gone')", "OSError: gone"),
        ("os._exit(3)", "exited with 3"),
        ("time.sleep(600)", "too long"),
    ],
)
def test_a_probe_that_cannot_run_changes_nothing(project, run, monkeypatch, fault, words):
    set_up(project, hidden=f"if 'FAULT' in os.environ:\n    {fault}\nreturn 0")
    run()
    before = project.contents()
    monkeypatch.setenv("FAULT", "")
    if "sleep" in fault:
        monkeypatch.setattr(process, "_PROBE_SECONDS", 0.5)
    computed, messages = run()
    assert (computed, project.contents(), words in messages) == (0, before, True)


def test_results_with_no_probe_are_reused_and_pruning_drops_the_probes_of_stale_ones(
    project, run, calls, monkeypatch
):
    set_up(project)
    run()
    monkeypatch.setenv("METHOD", "1")
    run()
    assert robfw.Results(project.store).prune() == 3
    assert project.rows("select run_id from robfw_probes") == [(2,)]
    with contextlib.closing(sqlite3.connect(project.store)) as connection, connection:
        connection.execute("delete from robfw_probes")
    monkeypatch.setenv("METHOD", "2")
    calls()
    assert (run()[0], calls()) == (0, {})


def test_a_users_scikit_learn_class_is_probed(project, on_path, monkeypatch):
    model = """
        import os
        from sklearn.linear_model import LinearRegression

        class Shifted(LinearRegression):
            def fit(self, X, y):
                return super().fit(X, y + float(os.environ["SHIFT"]))
    """
    project.write("site/mine.py", model)
    study = """
        data = [{use = "linear_model", n = 9}]
        estimator = [{use = "sklearn", vary.estimator = ["mine.Shifted", "sklearn.linear_model.Ridge"]}]
        measure = [{use = "estimates"}]
        replicates = 2
    """
    for shift, computed in ("0", 4), ("1", 2):
        monkeypatch.setenv("SHIFT", shift)
        assert project.run(study).computed == computed
    assert project.rows("select count(distinct stem) from robfw_probes") == [(1,)]


class Scaled(robfw.Estimator):
    name = "scaled"
    problem = "location"
    base: float = 1.0
    _scale: float = 1.0
    _table: list = PrivateAttr(default_factory=list)
    _generator: np.random.Generator = PrivateAttr(default_factory=np.random.default_rng)
    _ready: bool = False

    def model_post_init(self, _):
        self._scale = 2 * self.base

    def prepare(self):
        self._ready = True

    def fit(self, x, rng):
        return robfw.Fit(centers=[[self._scale]])


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda plugin: setattr(plugin, "_scale", 3.0), "_scale"),
        (lambda plugin: plugin._table.append(1), "_table"),
        (lambda plugin: setattr(plugin, "_undeclared", 1), "_undeclared"),
        (lambda plugin: object.__setattr__(plugin, "extra", 1), "extra"),
        (lambda plugin: setattr(plugin, "_generator", np.random.default_rng(1)), "_generator"),
        (Scaled.prepare, None),
    ],
)
def test_an_instance_that_holds_more_than_its_settings_give_it_is_refused(project, change, name):
    change(plugin := Scaled(base=2))
    study = {"data": {"use": "normal", "n": 3}, "estimator": plugin, "measure": "estimates"}
    if name:
        with pytest.raises(robfw.InputError, match=f"a value in {name} that its settings do not give"):
            robfw.run(study, project.store, quiet=True)
        assert not project.store.exists()
    else:
        robfw.run(study, project.store, jobs=1, quiet=True)
        assert project.rows("select value from results where quantity like 'center%'") == [(4,)]
