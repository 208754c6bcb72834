"""The R behind the estimator `r`: its seed, state and faults, and its part in a result's identity."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading

import numpy as np
import psutil
import pytest

import robfw
from robfw.study import Study
from robfw_builtin.estimators.adapters.r import session
from robfw_builtin.estimators.adapters.r.process import find_rscript
from support.long_study import have_ended, wait_until
from support.project import Project
from support.r import ANY_CODE, directly, evaluating

pytestmark = pytest.mark.r

# It notes its own process and one that it has started, which holds R's output open.
HANG = 'system(paste("sleep 600 & echo $!", Sys.getpid(), "> new; mv new pids")); repeat {}'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("a script's földer")


@pytest.fixture(scope="module")
def in_r(folder):
    """The script is as Windows saves it."""
    text = f"\ufeff# Größe\nlibrary(mclust)\nset.seed(1)\ncache <- new.env()\n{ANY_CODE}"
    (script := folder / "my fit.R").write_text(text, "utf-8", newline="\r\n")
    return evaluating(script)


def assert_all_end(pids):
    def processes():
        for pid in map(int, pids.read_text().split()):
            with contextlib.suppress(psutil.NoSuchProcess):
                yield psutil.Process(pid)

    wait_until(lambda: have_ended(processes()))


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    """A study of tclust, run with two jobs."""
    project = Project(tmp_path_factory.mktemp("two"))
    study = """
        replicates = 6
        data = [{use = "normal", n = 60, means = [[0, 0], [2, 0], [0, 2]]}]
        measure = [{use = "estimates"}]

        [[estimator]]
        use = "r"
        function = "tclust::tclust"
        params = {alpha = 0.1, restr.fact = 50, nstart = 5}
        link.k = "data.k"
    """
    project.run(study, jobs=2)
    return project


def test_tclust_equals_a_direct_call_with_the_stored_seed_for_any_jobs(two, project, tmp_path):
    project.run(two.file.read_text(), jobs=1)
    assert project.contents() == two.contents()

    stored = "select trial, value from results where quantity = ? order by replicate"
    seeds, objectives = dict(two.rows(stored, "seed")), dict(two.rows(stored, "objective"))
    trials = [robfw.Results(two.store).trial(each) for each in seeds]
    code = f"""seeds <- c({", ".join(map(str, seeds.values()))})
        sapply(1:6, function(i) {{
          set.seed(seeds[i])
          fit <- tclust::tclust(x[, 2 * i - 1:0], k = 3, alpha = 0.1, restr.fact = 50, nstart = 5)
          c(fit$obj, fit$cluster, fit$centers, fit$cov)
        }})"""
    expected = directly(code, tmp_path, x=np.hstack([each.sample.x for each in trials])).reshape(6, -1)
    assert list(objectives.values()) == expected[:, 0].tolist() and len(set(seeds.values())) == 6
    for trial, row in zip(trials, expected, strict=True):
        fit = trial.fit
        assert row[1:].tolist() == [*fit.labels + 1, *fit.centers.flat, *fit.scatters.mT.flat]
    assert trials[0].estimator.fit(trials[0].sample.x, 1).objective != expected[0, 0]  # so the seed matters


@pytest.mark.parametrize(
    ("change", "witness"),
    [
        ("count <<- 1", "exists('count')"),
        ("cache$count <- 1", "length(cache)"),
        ("fit <<- NULL", "is.null(fit)"),
        ("options(digits = 3, mine = 1)", "getOption('digits') + length(getOption('mine'))"),
        ("RNGkind('Wichmann-Hill', 'Box-Muller'); rnorm(1)", "rnorm(1)"),
        ("Sys.setenv(MINE = 'a', HOME = 'b')", "sum(nchar(Sys.getenv(c('MINE', 'HOME'))))"),
        ("setwd(tempdir())", "nchar(getwd())"),
        (".libPaths(tempdir())", "length(.libPaths())"),
        ("Sys.setlocale('LC_CTYPE', 'C')", "nchar(Sys.getlocale())"),
        ("attach(list(pi = 3), warn.conflicts = FALSE); attach(list(a = 1))", "pi + exists('a')"),
        ("detach('package:stats')", "exists('rnorm')"),
        ("mclust.options(subset = 7)", "mclust.options('subset')"),
        ("sink(tempfile()); held <<- file(tempfile(), 'w')", "length(getAllConnections())"),
    ],
)
def test_what_one_fit_changes_in_r_does_not_reach_the_next(in_r, change, witness):
    before = in_r(f"list(centers = {witness})").centers
    assert in_r(f"{change}; list(centers = {witness})").centers != before
    assert in_r(f"list(centers = {witness})").centers == before


def test_a_script_draws_from_the_trials_seed_though_it_sets_its_own(in_r, tmp_path):
    fits = [in_r("list(centers = runif(1))", seed=seed) for seed in (1, 2)]
    code = ", ".join(f"{{set.seed({each.extras['seed']}); runif(1)}}" for each in fits)
    assert [each.centers.item() for each in fits] == directly(f"c({code})", tmp_path).tolist()


def test_printing_errors_and_warnings_leave_the_same_r_running(in_r, capsys):
    pid = in_r("list(centers = Sys.getpid())").centers
    noisy = """print(Sys.getenv()); message("said"); system("echo started; head -c 200000 /dev/zero")
        cat("no newline"); closeAllConnections(); list(centers = 5)"""
    assert in_r(noisy).centers == 5
    printed, messages = capsys.readouterr()
    assert not printed and all(each in messages for each in ("said", "started", "no newline"))
    with pytest.warns(UserWarning, match="first"), pytest.raises(ValueError, match="déjà vu") as raised:
        in_r("inner <- function() stop('déjà vu'); warning('first'); inner()")
    assert "fit(x" in raised.value.__notes__[0].splitlines()[1] and "inner()" in raised.value.__notes__[0]
    with pytest.raises(ValueError, match="converted from warning"):
        in_r("options(warn = 2); warning('w')")
    with pytest.raises(ValueError, match=r"too deeply|stack"):
        in_r("f <- function() f(); f()")
    with pytest.raises(robfw.NotApplicable, match="too few"):
        in_r("stop(errorCondition('too few', class = 'not_applicable'))")
    assert in_r("list(centers = Sys.getpid())").centers == pid


def test_in_python_a_crash_or_an_interrupt_ends_r_and_the_next_fit_has_a_new_one(in_r, folder):
    with pytest.raises(ChildProcessError, match="R exited with 3\nlast words"):
        in_r("system('sleep 600 &'); cat('last words'); quit(status = 3)")

    def interrupt():
        wait_until((folder / "pids").exists)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        in_r(HANG)
    assert_all_end(folder / "pids")
    assert in_r("list(centers = 1)").centers == 1


def test_in_a_run_each_fault_costs_one_trial_and_starting_r_is_not_timed(project):
    project.write(
        "faults.R",
        f"""
        if (!isNamespaceLoaded("splines")) Sys.sleep(1.2) # so only as R starts
        library(splines)
        fit <- function(x, fault) {{
          switch(fault, error = stop("no good"), warning = warning("careful"), hang = {{{HANG}}},
                 crash = tools::pskill(Sys.getpid(), 11L))
          list(centers = 0)
        }}
        """,
    )
    project.run("""
        timeout = 1
        data = [{use = "normal", n = 5}]
        measure = [{use = "estimates"}]

        [[estimator]]
        use = "r"
        script = "faults.R"
        vary.params = [{fault = "hang"}, {fault = "crash"}, {fault = "error"}, {fault = "warning"}]
    """)
    assert_all_end(project.folder / "pids")
    failures = {
        status: rest for status, *rest in project.rows("select status, message, traceback from failures")
    }
    assert sorted(failures) == ["crash", "error", "timeout"]
    assert "R was ended by signal 11" in failures["crash"][0] and "segfault" in failures["crash"][1]
    assert "no good" in failures["error"][0] and 'stop("no good")' in failures["error"][1]
    assert project.rows("select message from warnings") == [("RWarning: careful",)]
    assert project.rows("select value from results where quantity = 'k'") == [(1,)]


def test_a_python_that_is_killed_leaves_no_r_and_no_sample_behind(project):
    project.write("hang.R", f"fit <- function(x) {{{HANG}}}")
    command = [sys.executable, "-c", "import robfw; robfw.estimator('r', script='hang.R').fit([1])"]
    (scratch := project.folder / "with space").mkdir()
    with subprocess.Popen(command, cwd=project.folder, env=os.environ | {"TMPDIR": str(scratch)}) as run:
        try:
            wait_until((project.folder / "pids").exists)
        finally:
            run.kill()
    assert_all_end(project.folder / "pids")
    wait_until(lambda: not any(scratch.iterdir()))


def test_the_script_its_helpers_and_its_packages_are_part_of_the_identity(project, monkeypatch):
    def install(version):
        description = f"Package: tiny\nVersion: {version}\nBuilt: R 4.0.0; ; 2020-01-01; unix\n"
        project.write("library/tiny/DESCRIPTION", description)
        project.write("library/tiny/R/tiny", f"level <- function() {version}")
        project.write("library/tiny/NAMESPACE", "export(level)")
        (project.folder / "library/tiny/Meta").mkdir(exist_ok=True)
        about = 'tools:::.split_description(tools:::.read_description("DESCRIPTION"))'
        command = [find_rscript(), "--default-packages=NULL", "-e", f'saveRDS({about}, "Meta/package.rds")']
        subprocess.run(command, cwd=project.folder / "library/tiny", check=True)

    def key():
        return Study(project.file, project.store).design.points[0].key

    study = """
        data = [{use = "linear_model", n = 5}]
        estimator = [{use = "r", script = "fit.R"}]
        measure = [{use = "estimates"}]
    """
    script = """
        problem <- "regression"
        source(file.path("parts", paste0("helper", ".R")))
        fit <- function(x) list(intercept = helper() + {}, slope = 0)
    """
    monkeypatch.setenv("R_LIBS", str(project.folder / "library"))
    project.write("fit.R", script.format(100))
    project.write("parts/helper.R", "helper <- function() tiny::level() + 10")
    with pytest.raises(robfw.InputError, match=r'install.packages\("tiny"\)'):
        project.run(study)
    install("1.0")
    assert [project.run().computed, project.run().computed] == [1, 0]
    assert project.rows("select value from results where quantity = 'intercept'") == [(111,)]
    keys = [key()]
    install("2.0")
    keys.append(key())
    project.write("parts/helper.R", "helper <- function() tiny::level() + 20")
    keys.append(key())
    project.write("fit.R", script.format(200))
    estimator = robfw.estimator("r", script=project.folder / "fit.R")
    assert estimator.fit([[0, 0]]).parameters["intercept"] == 222
    assert "R version" in estimator.fingerprint() and len({*keys, key()}) == 4


@pytest.mark.parametrize(
    ("text", "refusal"),
    [
        ("fit <- function(x) {\n  1 +* 2\n}", r"broken.R:2:6: unexpected '\*'"),
        ("estimate <- function(x) 1", "no function named fit"),
        ("repeat Sys.sleep(1)", "longer than 2 seconds"),
    ],
)
def test_a_script_that_does_not_load_is_refused(project, monkeypatch, text, refusal):
    if "repeat" in text:
        monkeypatch.setattr(session, "_START_SECONDS", 2)
    monkeypatch.setattr(tempfile, "tempdir", str(project.folder))
    with pytest.raises(robfw.InputError, match=refusal):
        robfw.estimator("r", script=project.write("broken.R", text))
    assert [each.name for each in project.folder.iterdir()] == ["broken.R"]


def test_a_strangers_store_starts_no_r_without_trust(two, project, monkeypatch):
    [(trial,)] = two.rows("select min(trial) from results")
    results = robfw.Results(two.store)
    monkeypatch.setenv("XDG_STATE_HOME", str(project.folder / "another"))
    assert results.replay(trial, trust=True).measures["estimates"].as_stored
    monkeypatch.setenv("RSCRIPT", "none")  # which would be another refusal, were R looked for first
    for call in results.replay, results.trial:
        with pytest.raises(robfw.InputError, match="--trust"):
            call(trial)
