"""A result comes from the modules, files and scripts that it is stored under, however they are reached."""

import contextlib
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import robfw
import robfw_builtin
from robfw.identity.code import digest
from robfw.isolation.streams import Isolation, Stream
from robfw.runner.probing import Prober
from support.fitting import trial_of
from support.project import Project

PLUGIN = """
import importlib, os, subprocess, sys
from pathlib import Path
import numpy as np
import robfw

HERE = Path(__file__).parent
{top}

class Method(robfw.Estimator):
    name = "{name}"
    shift: float = 0.0
    folder: Path | None = None

    def fit(self, x, rng):
{body}
        return robfw.Fit(labels=np.zeros(len(x)), objective=float(value))

@robfw.hookimpl
def robfw_estimators():
    return [Method]
"""


def write_plugin(project, name, body, top=""):
    indented = textwrap.indent(textwrap.dedent(body).strip(), " " * 8)
    project.write(f"{name}.py", PLUGIN.format(name=name, top=textwrap.dedent(top), body=indented))


def write_study(project, *names, settings="", replicates=1):
    tables = ", ".join(f'{{use = "{name}"{settings}}}' for name in names)
    project.write(
        "study.toml",
        f"""
        replicates = {replicates}
        plugins = {[f"{name}.py" for name in names]}
        data = [{{use = "normal", n = 3}}]
        estimator = [{tables}]
        measure = [{{use = "estimates"}}]
        """,
    )


def values(project):
    return dict(project.rows("select estimator, mean from summary where quantity = 'objective'"))


def edit(project, name, old, new):
    """It keeps the file's size and second, which is all that Python checks its bytecode against."""
    path = project.folder / name
    status = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns + 1))


# For each way: the top of the plugin's file, the body of `fit`, and the files, of which the first is edited.
WAYS = {
    "package": ("import package", "value = package.value()", {
        "site/package/deep.py": "VALUE = 1",
        "site/package/__init__.py": "def value():\n    from .deep import VALUE\n    return VALUE",
    }),
    "computed": ("", "value = importlib.import_module('na' + 'med').VALUE", {"site/named.py": "VALUE = 1"}),
    "inserted": ("", "sys.path.append(str(HERE / 'lib')); import far; value = far.VALUE", {
        "lib/far.py": "VALUE = 1",
    }),
    "opened": ("", "value = (HERE / 'side.txt').read_text()", {"side.txt": "1"}),
    "on_import": ("value = np.loadtxt(HERE / 'table.txt')", "pass", {"table.txt": "1"}),
    "relative": ("", "value = Path('nearby.txt').read_text()", {"nearby.txt": "1"}),
    "threaded": (
        "from concurrent.futures import ThreadPoolExecutor",
        "value = ThreadPoolExecutor().submit(lambda: np.loadtxt(HERE / 'thread.txt')).result()",
        {"thread.txt": "1"},
    ),
    "script": ("", "value = subprocess.check_output(['sh', HERE / 'fit.sh'])", {"fit.sh": "echo 1"}),
    "shell": ("", "value = os.popen('sh \"my job.sh\" | cat').read()", {"my job.sh": "echo 1"}),
    "sourced": ("", "value = subprocess.check_output(['sh', 'outer.sh'], cwd=HERE)", {
        "inner.sh": "echo 1",
        "outer.sh": ". ./inner.sh",
    }),
    "argument": ("", "value = subprocess.check_output(['sh', 'cat.sh', 'given.txt'])", {
        "given.txt": "1",
        "cat.sh": 'cat "$1"',
    }),
    "in_folder": ("", "value = (self.folder / 'a.txt').read_text()", {"tables/a.txt": "1"}),
}  # fmt: skip


@pytest.mark.fresh_workers
def test_an_edit_recomputes_just_the_plugins_that_used_the_file(project, on_path, command):
    for name, (top, body, files) in WAYS.items():
        write_plugin(project, name, body, top)
        for path, text in files.items():
            project.write(path, text)
    write_study(project, *WAYS, settings=', folder = "tables"')
    assert (project.run().computed, values(project)) == (len(WAYS), dict.fromkeys(WAYS, 1))
    assert project.run().computed == 0

    halves = list(WAYS)[::2], list(WAYS)[1::2]
    expected = dict.fromkeys(WAYS, 1)
    for half in halves:
        for name in half:
            edit(project, next(iter(WAYS[name][2])), "1", "2")
        expected |= dict.fromkeys(half, 2)
        assert (project.run().computed, values(project)) == (len(half), expected)

    for _, _, files in WAYS.values():
        edit(project, next(iter(files)), "2", "1")
    reasons = command("run", "study.toml", "--dry-run")[1]
    assert "the file side.txt, which estimator opened uses, changed" in reasons
    assert "the module package.deep, which estimator package uses, changed" in reasons
    assert (project.run().computed, values(project)) == (0, dict.fromkeys(WAYS, 1))


def test_a_librarys_own_thread_may_be_reading_for_any_plugin(project):
    top = "from concurrent.futures import ThreadPoolExecutor"
    write_plugin(
        project, "pooled", "value = ThreadPoolExecutor().submit(np.loadtxt, HERE / 'a.txt').result()", top
    )
    write_study(project, "pooled")
    for value in 1, 2:
        project.write("a.txt", str(value))
        assert (project.run().computed, values(project)) == (1, {"pooled": value})


def test_a_package_that_pip_installed_from_a_folder_counts_and_a_library_does_not(project, monkeypatch):
    site = project.folder / "site-packages"
    monkeypatch.syspath_prepend(site)
    project.write("site-packages/mine-1.dist-info/direct_url.json", '{"url": "file:///mine", "dir_info": {}}')
    project.write("site-packages/mine-1.dist-info/RECORD", "mine/__init__.py,,")
    for name in "mine", "theirs":
        write_plugin(project, f"uses_{name}", f"import {name}; value = {name}.VALUE")
    write_study(project, "uses_mine", "uses_theirs")
    for code, computed in ("VALUE = 1", 2), ("VALUE = 2 - 1", 1):  # which no probe would notice
        for name in "mine", "theirs":
            project.write(f"site-packages/{name}/__init__.py", code)
        assert project.run().computed == computed
    # `estimates` asks for the estimator's problem by name, so it rightly depends on that built-in's module.
    assert set(
        project.rows("select plugin, name from robfw_inputs where name not like 'robfw_builtin.%'")
    ) == {("estimator uses_mine", "mine")}


def test_a_file_that_a_shared_helper_has_cached_counts_for_all_its_users(project, on_path):
    cached = "import functools, pathlib\nload = functools.cache(lambda: pathlib.Path(%r).read_text())"
    project.write("site/shared.py", cached % str(project.write("side.txt", "1")))
    for name in "first", "second":
        write_plugin(project, name, "import shared; value = shared.load()")
    write_plugin(project, "bystander", "value = 1")
    write_study(project, "first", "second", "bystander")
    project.run()
    project.write("side.txt", "2")
    assert (project.run().computed, values(project)) == (2, {"first": 2, "second": 2, "bystander": 1})


def test_a_listed_folder_counts_by_the_files_that_match(project):
    write_plugin(
        project, "summed", "value = sum(float(each.read_text()) for each in self.folder.glob('*.txt'))"
    )
    write_study(project, "summed", settings=', folder = "tables"')
    for name, computed, total in ("a.txt", 1, 1), ("notes.md", 0, 1), ("b.txt", 1, 2):
        project.write(f"tables/{name}", "1")
        assert (project.run().computed, values(project)) == (computed, {"summed": total})


def test_a_large_file_counts_by_its_content_and_not_by_its_time(project):
    with (large := project.folder / "large.bin").open("wb") as file:
        file.truncate(2**28 + 1)
    write_plugin(project, "peeking", "with open(HERE / 'large.bin', 'rb') as file: value = file.read(1)[0]")
    write_study(project, "peeking")
    project.run()
    os.utime(large, ns=(5, 5))
    assert project.run().computed == 0
    with large.open("r+b") as file:
        file.write(b"\0\1")  # a byte that this trial does not use, so that no probe notices
    os.utime(large, ns=(5, 5))
    assert project.run().computed == 1

    with contextlib.closing(sqlite3.connect(project.store)) as connection, connection:
        as_in_format_2 = digest(2**28 + 1, 5)
        connection.execute("update robfw_inputs set hash = ? where kind = 'file'", [as_in_format_2])
        connection.execute("delete from robfw_revisions where run_id < 3")
    assert project.run().computed == 0


def test_mending_the_file_behind_a_failure_or_a_crash_recomputes_it(project):
    write_plugin(project, "missing", "value = (HERE / 'late.txt').read_text()")
    write_plugin(project, "crashing", "value = int((HERE / 'side.txt').read_text()) or os._exit(1)")
    project.write("side.txt", "0")
    write_study(project, "missing", "crashing")
    assert project.run().failed == 2
    for name in "late.txt", "side.txt":
        project.write(name, "3")
    assert (project.run().failed, values(project)) == (0, {"missing": 3, "crashing": 3})


def test_what_a_plugin_writes_for_itself_is_no_input(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.write("double.sh", 'cat "$1" > "$2"; echo ran >> calls.log')
    project.write("out.txt", "left from an earlier run")
    project.write("count.txt", "0")
    body = """
        Path("count.txt").write_text(str(int(Path("count.txt").read_text()) + 1))
        Path("in.txt").write_text(str(x[0, 0]))
        subprocess.run("sh double.sh in.txt out.txt 2>> errors.log", shell=True)
        value = Path("out.txt").read_text()
    """
    write_plugin(project, "wrapper", body)
    write_study(project, "wrapper", replicates=3)
    assert [(each.computed, each.failed) for each in (project.run(), project.run())] == [(3, 0), (0, 0)]


def test_an_edit_during_the_run_stops_it_before_the_two_versions_mix(project):
    project.write("side.txt", "1")
    body = """
        value = (HERE / "side.txt").read_text()
        if os.path.exists(HERE / "editor"):
            subprocess.run("echo 22 > side.txt", shell=True, cwd=HERE)
    """
    write_plugin(project, "slow", body)
    write_study(project, "slow", replicates=3)
    editor = project.write("editor", "")
    with pytest.raises(robfw.InputError, match=r"side\.txt, which estimator slow uses, is not what this run"):
        project.run()
    editor.unlink()
    for text in "22", "1":
        project.write("side.txt", text)
        project.run()
        assert values(project) == {"slow": float(text)}


def test_a_moved_folder_computes_nothing_but_a_copy_follows_the_file_that_it_reads(project, tmp_path_factory):
    original = Project(project.folder / "original")
    outside = Project(tmp_path_factory.mktemp("outside")).write("far.txt", "10")
    side = original.write("side.txt", "1")
    write_plugin(original, "fixed", f"value = np.loadtxt({str(side)!r}) + np.loadtxt({str(outside)!r})")
    write_study(original, "fixed")
    original.run()
    copy = Project(shutil.copytree(original.folder, project.folder / "copy"))
    assert copy.run().computed == 0
    for path, total in (side, 12), (outside, 4):
        path.write_text("2")
        assert (copy.run().computed, values(copy)) == (1, {"fixed": total})


def test_comments_docstrings_and_layout_recompute_nothing(project, on_path):
    project.write("site/library.py", "def one():\n    return 1")
    project.write("beside.py", "TWO = 2")
    write_plugin(project, "method", "value = library.one() + beside.TWO", "import beside, library")
    write_study(project, "method")
    project.run()
    trials = project.rows("select trial from results")
    for name in "site/library.py", "beside.py", "method.py":
        text = (project.folder / name).read_text()
        project.write(name, f'"""What it is for."""\n\n# why\n{text.replace(" = ", "  =  ")}  # and how\n\n')
    assert project.run().computed == 0
    assert project.rows("select trial from results") == trials
    edit(project, "beside.py", "2", "2.0")
    assert project.run().computed == 1


def test_a_wrapped_built_in_counts_after_an_upgrade(project):
    site = project.folder / "site"
    ignored = shutil.ignore_patterns("*.nbi", "*.nbc")  # Numba's cache, which is large
    shutil.copytree(Path(robfw_builtin.__file__).parent, site / "robfw_builtin", ignore=ignored)
    draw = "robfw.data_source('normal_quantiles', means=[1], sizes=1).draw(rng).x[0, 0]"
    write_plugin(project, "wrapping", f"value = {draw}")
    write_plugin(project, "bystander", "value = 1")
    write_study(project, "wrapping", "bystander")

    def run():
        return project.start(
            "run", "study.toml", "--jobs", "1", env=os.environ | {"PYTHONPATH": str(site)}
        ).communicate()[1]

    run()
    with (site / "robfw_builtin/data/quantiles.py").open("a") as module:
        module.write("NormalQuantiles.draw = lambda self, rng: robfw.Sample(x=[7])\n")
    assert "Computed 1 trial of 2" in run()
    assert values(project) == {"wrapping": 7, "bystander": 1}


@pytest.mark.fresh_workers
def test_built_ins_depend_on_nothing_but_their_own_code(project):
    """Their kernels' cache, its lock and the libraries' own files must not make them stale."""
    project.run("""
        data = [{use = "normal", n = 20}]
        contamination = [{use = "uniform_noise", count = 2}]
        estimator = [{use = "kmeans", k = 2}, {use = "sklearn", estimator = "sklearn.cluster.KMeans", k = 2}]
        measure = [{use = "displacement"}]
    """)
    assert project.count() and project.rows("select * from robfw_inputs") == []


@pytest.mark.fresh_workers
def test_numbas_cache_follows_helpers_and_globals_and_spares_a_direct_import(project, monkeypatch):
    monkeypatch.setenv(
        "NUMBA_CACHE_LOCATOR_CLASSES", "InTreeCacheLocator"
    )  # it takes the place of all others
    top = """
        import numba, kernels
        TABLE = np.loadtxt(HERE / "table.txt", ndmin=1)

        @numba.njit(cache=True)
        def total():
            return kernels.part() + TABLE[0]
    """
    write_plugin(project, "compiled", "value = total() + 100 * sum(total.stats.cache_hits.values())", top)
    project.write("kernels.py", "import numba\n@numba.njit\ndef part():\n    return 1.0")
    project.write("table.txt", "10")
    write_study(project, "compiled")
    project.run()
    project.run(recompute="compiled")
    assert values(project) == {"compiled": 111}  # the hundred is for a hit of the cache
    for name, total in ("kernels.py", 12), ("table.txt", 22):
        edit(project, name, "1", "2")
        project.run()
        assert values(project) == {"compiled": total}
    direct = [sys.executable, "-c", "import compiled; print(compiled.total())"]
    assert subprocess.check_output(direct, cwd=project.folder, text=True) == "22.0\n"


def test_recompute_is_for_what_cannot_be_seen(project, command, monkeypatch):
    def run(setting, *names):
        monkeypatch.setenv("SETTING", str(setting))
        computed = project.run(recompute=names).computed
        return computed, [value for _, value in sorted(values(project).items())]

    monkeypatch.setattr(Prober, "settle", lambda _, design: design)  # as if no probe were quick enough
    write_plugin(project, "hidden", "value = os.environ['SETTING']")
    write_study(project, "hidden", settings=', label = "mine", vary.shift = [0, 1]')
    assert [run(1), run(2)] == [(2, [1, 1]), (0, [1, 1])]
    assert [run(2, "mine(shift=1)"), run(3)] == [(1, [1, 2]), (0, [1, 2])]
    assert run(3, "mine") == (2, [3, 3])
    assert "To compute: 2 trials" in command("run", "study.toml", "--recompute", "hidden", "--dry-run")[1]
    status, _, message = command("run", "study.toml", "--recompute", "hiden")
    assert (status, "Did you mean 'hidden'" in message) == (2, True)

    write_study(project, "hidden", settings=', label = "mine", vary.shift = [0]')
    assert run(4, "hidden") == (1, [4])
    write_study(project, "hidden", settings=', label = "mine", vary.shift = [0, 1]')
    assert run(4) == (1, [4, 4])  # the level that was out of the design does not bring its old value back


def test_a_run_that_adds_to_results_of_another_numpy_says_so(project, command):
    write_plugin(project, "method", "value = 1")
    write_study(project, "method")
    project.run()
    with contextlib.closing(sqlite3.connect(project.store)) as connection, connection:
        connection.execute("update robfw_runs set versions = json_set(versions, '$.numpy', '1.99')")
    assert "numpy" not in command("run", "study.toml")[2]
    write_study(project, "method", replicates=2)
    notice = f"numpy 1.99, and this run has {np.__version__}"
    assert notice in command("run", "study.toml", "--dry-run")[1]
    assert notice in command("run", "study.toml", "--jobs", "1")[2]


@pytest.mark.parametrize("kind", ["Path", "robfw.File"])
def test_paths_in_lists_and_tables_are_relative_to_the_file_and_count_by_content(project, kind):
    fields = f"parts: list[{kind}]\n    named: dict[str, tuple[int, {kind} | None]]"
    write_plugin(project, "method", "value = sum(map(np.loadtxt, [*self.parts, self.named['c'][1]]))")
    edit(project, "method.py", "folder: Path | None = None", fields)
    write_study(project, "method", settings=', parts = ["a.txt", "b.txt"], named = {c = [0, "c.txt"]}')
    for name in "abc":
        project.write(f"{name}.txt", "1")
    assert (project.run().failed, values(project)) == (0, {"method": 3})
    project.write("b.txt", "5")
    assert (project.run().failed, values(project)) == (0, {"method": 7})
    (project.folder / "b.txt").unlink()
    ((trial,),) = project.rows("select distinct trial from results")
    assert robfw.Results(project.store).trial(trial).fit.objective == 7


@pytest.mark.fresh_workers
def test_numbas_own_generators_are_seeded_for_each_call(project):
    top = """
        import functools, random

        @functools.cache
        def compiled():
            import numba  # first of all in the middle of a fit
            return numba.njit(lambda: np.random.normal() + random.random())
    """
    write_plugin(project, "drawing", "value = compiled()()", top)
    draws = "select trial, value from results where quantity = 'objective' order by replicate"
    for replicates in 2, 4:  # so that the third replicate is a new worker's first
        write_study(project, "drawing", replicates=replicates)
        project.run()
    stored = project.rows(draws)
    assert len({value for _, value in stored}) == 4
    for trial, value in stored[::-1]:
        assert robfw.Results(project.store).trial(trial).fit.objective == value


def test_a_fit_leaves_a_measures_draws_from_numba_as_they_were():
    import numba

    draw = numba.njit(lambda: np.random.normal())  # noqa: NPY002

    class Drawing(robfw.Estimator):
        name = "drawing"

        def fit(self, x, rng):
            return robfw.Fit(labels=np.zeros(len(x)), objective=draw())

    trial = trial_of(robfw.data_source("normal", n=3), robfw.contamination("none"), Drawing())

    def measure():
        return draw(), trial.fit.objective, draw()  # the second deviate of a pair waits during the fit

    with Isolation() as isolation:
        fitting, fitted = (isolation.call(Stream(0, 0, "measure"), measure) for _ in range(2))
    assert fitting == fitted and len(set(fitted)) == 3


def test_numbas_streams_are_those_of_the_release_however_often_a_measure_asks_for_the_fit():
    import numba

    draw = numba.njit(lambda: (np.random.random(), random.random()))  # noqa: NPY002
    trial = trial_of(robfw.data_source("normal", n=3), robfw.contamination("none"), robfw.estimator("mean"))
    stream = Stream(0, 0, "measure")
    with Isolation() as isolation:
        drawn, *_ = isolation.call(stream, lambda: ((trial.fit, trial.fit, draw())[2],))
    entropy = int.from_bytes(stream.entropy("globals"))
    seeds = entropy % 2**32, entropy // 2**32 % 2**32
    assert drawn == tuple(np.random.RandomState(seed).random_sample() for seed in seeds)


def test_without_numbas_private_parts_its_cache_lasts_only_as_long_as_the_process(project):
    code = """
        import numba.core.caching, tempfile
        from robfw.identity.numba_cache import guard_numba_cache

        del numba.core.caching._CacheLocator
        guard_numba_cache()
        import kernel
        print(kernel.one.stats.cache_path.startswith(tempfile.gettempdir() + "/robfw-"))
    """
    project.write("kernel.py", "import numba\n@numba.njit(cache=True)\ndef one():\n    return 1")
    assert subprocess.check_output([sys.executable, project.write("main.py", code)], text=True) == "True\n"


@pytest.mark.fresh_workers
def test_with_numba_disabled_a_built_in_kernel_stops_the_run_and_stores_no_failure(project, monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    top = "import numba\none = numba.njit(cache=True)(lambda: 1)"
    write_plugin(project, "own", "value = one()", top)
    write_study(project, "own")
    text = project.file.read_text().replace('{use = "own"}', '{use = "own"}, {use = "kmeans", k = 1}')
    with pytest.raises(robfw.RunError, match="NUMBA_DISABLE_JIT is set"):
        project.run(text)
    assert (values(project), project.count("failures")) == ({"own": 1}, 0)


@pytest.mark.fresh_workers
def test_a_plugin_may_seed_numba_while_robfws_own_seeding_is_not_yet_cached(project, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(project.folder / "empty cache"))
    body = "import numba; value = numba.njit(lambda: (np.random.seed(3), np.random.random())[1])()"
    write_plugin(project, "seeding", body)
    write_study(project, "seeding")
    assert project.run().failed == 0
    assert values(project) == {"seeding": np.random.RandomState(3).random()}
