"""Parts and merging. The reference is always one undisturbed run."""

import contextlib
import itertools
import os
import shutil
import sqlite3
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import robfw
from robfw.design.shard import Shard
from robfw.runner.outcomes import combined
from robfw.runner.plan import WHOLE
from robfw.store.lock import locked
from robfw.store.watch import Watch
from robfw.store.writer import Writer
from robfw.terminal.progress import Display
from support import long_study
from support.project import Project

FROZEN = Path(__file__).parent / "frozen"
PLUGINS = """
import os, warnings
import robfw
import helper

if os.environ.get("FORBID_IMPORT"):
    raise SystemError("stored code was run")

class Mean(robfw.Estimator):
    name = "shifted"
    shift: float = 0.0

    def fit(self, x, rng):
        if rng.random() < 0.1 or (rng.random() < 0.3 and os.environ.get("FLAKY")):
            raise ValueError("no luck")
        if rng.random() < 0.2:
            warnings.warn("take care")
        center = helper.middle(x) + self.shift * rng.random() + float(os.environ.get("BIAS", 0))
        return robfw.Fit(labels=[0] * len(x), centers=[[center]])

class Total(robfw.AggregateMeasure):
    name = "total"

    def collect(self, trial):
        return trial.fit.centers[0, 0]

    def combine(self, rows):
        return {"total": sum(rows)}

class Rows(robfw.PopulationMeasure):
    name = "rows"

    def evaluate(self, combination):
        return {"rows": combination.data.n}

@robfw.hookimpl
def robfw_estimators():
    return [Mean]

@robfw.hookimpl
def robfw_measures():
    return [Total, Rows]

@robfw.hookimpl
def robfw_views():
    return {"mine": "select count(*) from results"}
"""
STUDY = """
replicates = 23
plugins = ["plugins.py"]
data = [{use = "normal", vary.n = [5, 9]}]
estimator = [{use = "shifted", vary.shift = [0, 3]}]
measure = [{use = "estimates", replicates = 7}, {use = "monte_carlo_variance"}, {use = "rows"}]
"""
SMALL = 'replicates = 8\nplugins = ["plugins.py"]\ndata = [{use = "normal", n = 5}]\n'
SMALL += 'estimator = [{use = "shifted"}]\nmeasure = [{use = "estimates"}, {use = "total"}]\n'


def project_in(folder, study=STUDY, middle="x.mean()"):
    project = Project(folder)
    project.write("plugins.py", PLUGINS)
    project.write("helper.py", f"def middle(x):\n    return {middle}")
    project.write("study.toml", study)
    return project


def files(*projects):
    return {path: path.read_bytes() for each in projects for path in each.folder.glob("results.sqlite*")}


def everything(project):
    rows = project.rows("select * from measure_contributions")
    return project.contents() | {"contributions": sorted(map(repr, rows))}


def merge(target, *parts):
    return robfw.merge([each.store for each in parts], target.store, quiet=True)


@pytest.fixture(scope="module")
def halves(tmp_path_factory):
    parts = [project_in(tmp_path_factory.mktemp("half"), SMALL) for _ in range(2)]
    for number, part in enumerate(parts, 1):
        part.run(shard=f"{number}/2")
    return parts


@pytest.mark.parametrize(("parts", "place"), list(itertools.product([1, 2, 5, 9], [0, 1, 7])))
def test_each_replicate_is_in_one_part_and_the_parts_are_even(parts, place):
    for replicates in WHOLE, range(7), range(3, 40):
        shares = [Shard(number, parts).share(place, replicates) for number in range(1, parts + 1)]
        assert sorted(itertools.chain(*shares)) == list(replicates)
        assert max(map(len, shares)) - min(map(len, shares)) <= 1


def test_five_parts_with_their_own_homes_and_a_kill_give_the_rows_of_one_run(tmp_path, monkeypatch):
    single, merged = project_in(tmp_path / "single"), project_in(tmp_path / "merged")
    trials = single.run().computed
    parts = [project_in(tmp_path / f"machine {number}" / "study") for number in range(1, 6)]
    computed = 0
    for number, part in enumerate(parts, 1):
        with monkeypatch.context() as patch:
            patch.setenv("HOME", str(part.folder.parent))
            patch.setenv("XDG_STATE_HOME", str(part.folder.parent / "state"))
            if number == 2:
                computed += kill_after_a_commit(part, f"{number}/5")
                before = files(part)
                assert before[part.folder / "results.sqlite-wal"]
                assert merge(merged, parts[0], part).unfinished == {"study": ["2/5", "3/5", "4/5", "5/5"]}
                assert files(part) == before
                assert merged.count("timings") == computed
            computed += part.run(shard=f"{number}/5").computed
    assert computed == trials

    before = files(*parts)
    with monkeypatch.context() as patch:
        patch.setenv("FORBID_IMPORT", "1")
        assert merge(merged, *reversed(parts)).unfinished == {}
        assert everything(merged) == everything(single)
        assert merged.rows("select * from mine") == single.rows("select * from mine")
        once = files(merged)
        merge(merged, *parts)
        merge(merged, merged, *parts)
        assert files(merged, *parts) == once | before
        [(trial,)] = merged.rows("select max(trial) from results")
        with pytest.raises(robfw.InputError, match="trust"):
            robfw.Results(merged.store).trial(trial)
    assert merged.run().computed == 0
    assert everything(merged) == everything(single)


def kill_after_a_commit(part, shard):
    """Kills a run whose results are still in its log, and returns how many trials it has stored."""
    arguments = part.folder, shard, dict(os.environ), long_study.workers.start_worker
    process = long_study.FORKS.Process(target=_die_in_run, args=arguments)
    process.start()
    process.join()
    assert process.exitcode == -9
    copy = Project(part.folder.with_name("copy"))
    shutil.copytree(part.folder, copy.folder)
    assert copy.count("timings") > 0
    return copy.count("timings")


def _die_in_run(folder, shard, environment, start_worker):
    def take_and_die(writer, result):
        if result:
            Watch._empty_log = lambda _: False
            take(writer, result)
            writer.flush()
            os.kill(os.getpid(), 9)

    take, Writer.take, long_study.workers.start_worker = Writer.take, take_and_die, start_worker
    os.environ.update(environment)
    Project(folder).run(shard=shard)


def test_a_missing_part_is_named_and_a_plain_run_completes_it(halves, project, command, tmp_path):
    single, project = project_in(tmp_path / "single", SMALL), project_in(project.folder, SMALL)
    single.run()
    status, _, messages = command("merge", str(halves[1].store))
    assert (status, "part 1/2 is missing" in messages, "2/2" in messages) == (0, True, False)
    assert project.run().computed == 4
    assert everything(project) == everything(single)

    assert "total, in study" in command("merge", *(str(each.store) for each in halves), "--store", "all")[2]
    project.store = project.folder / "all"
    assert project.run().computed == 0
    assert everything(project) == everything(single)


@pytest.mark.parametrize(
    ("study", "middle", "bias", "reason"),
    [
        ("seed = 1\n" + SMALL, "x.mean()", "0", "the seeds are 1 and 0"),
        (SMALL.replace("n = 5", "n = 6"), "x.mean()", "0", "data normal differs in n"),
        (SMALL, "x.max()", "0", "the code of .* differs"),
        (SMALL, "x.mean()", "1", "the probe of a .* fit gave different results"),
    ],
)
def test_parts_that_differ_are_never_pooled(halves, tmp_path, monkeypatch, study, middle, bias, reason):
    other, target = project_in(tmp_path / "other", study, middle), Project(tmp_path)
    monkeypatch.setenv("BIAS", bias)
    other.run(shard="2/2")
    with pytest.raises(robfw.InputError, match=reason):
        merge(target, halves[0], other)
    assert not target.store.exists()
    merge(target, halves[0])
    before = files(target)
    with pytest.raises(robfw.InputError, match=reason):
        merge(target, other)
    assert files(target) == before


def test_a_file_that_a_plugin_opens_must_agree_and_parts_merge_again_after_an_edit(tmp_path):
    middle = "x.mean() + float(open(__file__.replace('helper.py', 'shift.txt')).read())"
    parts = [project_in(tmp_path / name, SMALL, middle) for name in "ab"]
    for shifts, target in ("12", Project(tmp_path)), ("33", Project(tmp_path)):
        for number, (part, shift) in enumerate(zip(parts, shifts, strict=True), 1):
            part.write("shift.txt", shift)
            part.run(shard=f"{number}/2")
        with (
            pytest.raises(robfw.InputError, match="file shift")
            if shifts == "12"
            else contextlib.nullcontext()
        ):
            assert merge(target, *parts).unfinished == {}
    assert target.rows("select min(value) > 1.5 from results where quantity = 'center[0,0]'") == [(1,)]


def test_a_retried_failure_replaces_the_merged_one_in_any_order(tmp_path, monkeypatch):
    flaky, retried = (project_in(tmp_path / name, SMALL) for name in "ab")
    retried.run()
    monkeypatch.setenv("FLAKY", "1")
    assert flaky.run().failed > retried.run(jobs=1).failed
    for number, order in enumerate([(flaky, retried), (retried, flaky)]):
        target = project_in(tmp_path / str(number))
        for each in order * 2:
            merge(target, each)
        assert everything(target) == everything(retried)


def test_a_pilot_joins_the_study_that_extends_it(halves, tmp_path):
    pilot, target = project_in(tmp_path / "pilot", SMALL.replace("= 8", "= 3")), Project(tmp_path)
    pilot.run()
    assert merge(target, *halves, pilot).unfinished == merge(pilot, *halves).unfinished == {}
    assert everything(target) == everything(pilot)
    assert target.rows("select text from runs order by run")[-1] == (SMALL,)


@pytest.mark.parametrize("name", ["format_1", "format_2", "built_ins_1", "built_ins_2"])
def test_a_released_store_joins_other_studies_whole(halves, project, name):
    (project.folder / "old").mkdir()
    old, renamed = Project(project.folder / "old"), "update robfw_{} set {} = 'old ' || {}"
    shutil.copyfile(FROZEN / f"{name}.sqlite", old.store)
    with contextlib.closing(sqlite3.connect(old.store)) as connection, connection:
        connection.execute(renamed.format("experiments", "name", "name"))
        connection.execute(renamed.format("runs", "experiment", "experiment"))
    merge(project, *halves)
    views = ("results", "summary", "failures", "precision", "breakdown", "efficiencies")
    expected = [project.rows(f"select * from {view}") + old.rows(f"select * from {view}") for view in views]
    before = files(old)
    assert merge(project, old).unfinished == {}
    assert files(old) == before
    for view, rows in zip(views, expected, strict=True):
        assert sorted(project.rows(f"select * from {view}"), key=repr) == sorted(rows, key=repr), view
    project.contents()


def test_bad_input_is_refused_and_nothing_is_written(halves, project, command):
    first, second = (str(each.store) for each in halves)
    project_in(project.folder, SMALL + 'precision = [{quantity = "x", mcse = 1}]')
    before = files(*halves)
    refusals = {
        **{("run", "study.toml", "--shard", bad): "names no part" for bad in ("0/5", "6/5", "2", "/5", "")},
        ("run", "study.toml", "--shard", "1/2"): "stopping by precision needs",
        ("merge", first, "absent.sqlite"): "there is no store at absent.sqlite",
        ("merge", first, "study.toml"): "robfw: study.toml is not a robfw store",
        ("merge", first, "--store", "study.toml"): "study.toml is not a robfw store",
        ("merge", first, second, "--store", first): "name it only after --store",
    }
    for arguments, words in refusals.items():
        status, _, messages = command(*arguments)
        assert (status, words in messages) == (2, True), messages
    with locked(halves[0].store):
        assert "still writing" in command("merge", first)[2]
    assert files(*halves) == before
    assert not list(project.folder.glob("*.sqlite*"))


def test_a_merge_that_is_cut_short_leaves_the_target_as_it_was(halves, project, monkeypatch):
    merge(project, halves[0])
    before = files(project)
    monkeypatch.setattr("robfw.store.merge.refresh_summaries", lambda _: sys.exit())
    with pytest.raises(SystemExit):
        merge(project, halves[1])
    assert files(project) == before


def test_a_list_of_contributions_is_refused_with_the_remedy():
    measure = SimpleNamespace(combine=lambda rows: {}, contributions=lambda rows: rows)
    with pytest.raises(TypeError, match="must return a dict from replicates"):
        combined(measure, ["1"], str)


def test_a_part_counts_its_trials_though_one_measure_has_few(tmp_path):
    part = project_in(tmp_path, SMALL.replace('"estimates"', '"estimates", replicates = 2'))
    part.run(shard="1/2")
    assert robfw.Results(part.store).experiments().done.tolist() == [4]


def test_parts_in_one_folder_have_their_own_stores(project, command):
    project_in(project.folder, SMALL)
    assert "To compute: 3 trials of 8." in command("run", "study.toml", "--shard", "2/3", "--dry-run")[1]
    assert command("run", "study.toml", "--shard", "2/3", "--jobs", "1")[:2] == (0, "")
    assert [each.name for each in project.folder.glob("*.sqlite")] == ["results-2-of-3.sqlite"]


def test_the_progress_total_is_set_once_and_reached(project, monkeypatch):
    totals, steps = [], []
    monkeypatch.setattr(Display, "expect", lambda _, count: totals.append(count))
    monkeypatch.setattr(Display, "advance", lambda _, count: steps.append(count))
    precision = 'precision = [{quantity = "center[0,0]", mcse = 0.08, min_replicates = 10}]'
    assert 10 < project_in(project.folder, SMALL.replace("= 8", "= 200") + precision).run().computed < 200
    assert (totals, sum(steps), min(steps)) == ([201], 201, 0)
