import importlib
import json
import random
import sys

import numpy as np
import pytest
from pydantic import ValidationError

import robfw
from robfw.plugin.base import shown_settings, stream_key
from robfw.registry.local import read_local_code
from robfw.registry.registry import Registry
from support.fitting import trial_of

MEDIAN = '''
import numpy as np
import robfw

class Median(robfw.Estimator):
    """One cluster, centred on the coordinate-wise median."""

    name = "median"
    shift: float = 0

    def fit(self, x, rng):
        centers = np.median(x, axis=0, keepdims=True) + self.shift
        return robfw.Fit(labels=np.zeros(len(x), dtype=int), centers=centers)

@robfw.hookimpl
def robfw_estimators():
    return [Median]
'''
NORMAL = robfw.data_source("normal", n=12, means=[0, 9])


def local_registry(project, *names):
    return Registry(read_local_code(names, project.folder))


@pytest.fixture
def install(project, monkeypatch):
    """Puts a distribution with one module on the path."""

    def install_module(name, source):
        project.write(f"site/{name}.py", source)
        project.write(
            f"site/{name}-1.0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
        )
        project.write(f"site/{name}-1.0.dist-info/entry_points.txt", f"[robfw]\n{name} = {name}\n")
        monkeypatch.syspath_prepend(project.folder / "site")
        importlib.invalidate_caches()

    yield install_module
    for name in "extra", "wrecked":
        sys.modules.pop(name, None)


def test_an_installed_plugin_is_listed_and_runs_beside_a_broken_one(project, command, install):
    install("extra", MEDIAN)
    install("wrecked", "import no_such_module")
    status, output, _ = command("plugins")
    assert status == 0
    assert "median (from extra, in place of the built-in one): One cluster" in output
    assert "[shift = 0]" in output
    assert "Failed to load wrecked (wrecked): ModuleNotFoundError" in output
    project.run("""
        data = [{use = "normal_quantiles", means = [3], sizes = 5}]
        estimator = [{use = "median", shift = 1}]
        measure = [{use = "estimates"}]
    """)
    assert project.rows("select value from results where quantity = 'center[0,0]'") == [(4,)]


def test_an_installed_plugin_adds_commands_and_a_faulty_one_stops_no_other(command, install):
    install(
        "extra",
        """
        import robfw

        def greet(name: str):
            print("hello", name)

        def unusable(rows: int | str):
            pass

        @robfw.hookimpl
        def robfw_commands():
            return {"greet": greet, "unusable": unusable, "run": greet}
        """,
    )
    install("wrecked", "import robfw\n@robfw.hookimpl\ndef robfw_commands(): return [print]")
    status, output, messages = command("greet", "Ada")
    assert (status, output) == (0, "hello Ada\n")
    assert "'unusable' is left out" in messages and "'run' is left out" in messages
    assert "audit" in command("--help")[1]
    assert "wrecked (robfw_commands): InputError: it must return a dict" in command("plugins")[1]


NAMESAKE = MEDIAN.replace('"median"', '"kmeans"')
NAMESAKE_STUDY = """
data = [{use = "normal_quantiles", means = [3], sizes = 5}]
estimator = [{use = "kmeans", shift = 1}]
measure = [{use = "estimates"}]
"""
CENTER = "select value from results where quantity = 'center[0,0]'"


def test_a_local_plugin_hides_a_package_which_hides_a_built_in(project, command, install):
    install("extra", NAMESAKE)
    project.write("study.toml", NAMESAKE_STUDY)
    assert (
        "kmeans is from extra, in place of the built-in one." in command("run", "study.toml", "--jobs=1")[2]
    )
    assert project.rows(CENTER) == [(4,)]

    project.write("mine.py", NAMESAKE.replace("+ self.shift", "- self.shift"))
    project.write("study.toml", 'plugins = ["mine.py"]' + NAMESAKE_STUDY)
    said = "from mine.py, in place of that of extra and the built-in one"
    assert said in command("run", "study.toml", "--jobs=1")[2]
    assert project.rows(CENTER) == [(2,)]
    assert command("plugins", "--file", "mine.py")[1].count(f"kmeans ({said})") == 1
    [(trial,)] = project.rows("select distinct trial from results")
    assert robfw.Results(project.store).replay(trial).measures["estimates"].as_stored


def test_two_local_plugins_of_one_name_are_refused(project):
    project.write("a.py", MEDIAN)
    project.write("b.py", MEDIAN)
    with pytest.raises(robfw.InputError, match=r"used by both a\.py and b\.py"):
        local_registry(project, "a.py", "b.py")


def test_a_built_in_given_in_python_is_never_swapped_for_its_namesake(project):
    own = type("Own", (Vandal,), {"name": "kmeans", "__module__": "__main__"})
    both = [own(), {"use": robfw.estimator("kmeans", k=1), "label": "theirs"}]
    with pytest.raises(robfw.InputError, match="Rename yours"):
        robfw.run({"data": NORMAL, "estimator": both, "measure": "estimates"}, project.store)


def test_a_stored_local_query_outlives_a_built_in_of_its_name(project):
    project.write("mine.py", MEDIAN + "@robfw.hookimpl\ndef robfw_queries(): return {'means': 'select 7'}")
    study = NAMESAKE_STUDY.replace("kmeans", "median")
    project.run('plugins = ["mine.py"]' + study)
    project.run(study.replace('"median", shift', '"kmeans", k'))
    assert project.rows("means") == [(7,)]


def test_one_plugin_is_explained_in_full(command):
    assert "the share of rows to trim" in command("plugins", "trimmed_kmeans")[1]
    assert command("plugins", "kmean")[0] == 2


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("def robfw_estimators", "def robfw_estimator", "Did you mean 'robfw_estimators'"),
        ("@robfw.hookimpl", "", "offers nothing"),
        ('name = "median"', "", "Median has no name"),
        ("def fit", "def fits", "Median must define fit"),
        ("[Median]", "[Median()]", "must return subclasses"),
        ("shift:", "label:", "setting named label"),
        ("import robfw", "import robfw, sys; sys.path.append('lib')", "adds lib to sys.path"),
        ("import robfw", "import robfw; 1 / 0", "line 3: ZeroDivisionError"),
        ("import robfw", "import robfw(", "line 3"),
    ],
)
def test_a_faulty_local_file_is_named(project, old, new, cause):
    project.write("mine.py", MEDIAN.replace(old, new))
    with pytest.raises(robfw.InputError, match=r"mine\.py") as error:
        local_registry(project, "mine.py")
    assert cause in str(error.value)


def test_local_modules_collide_neither_with_each_other_nor_with_installed_ones(project):
    for folder, shift in ("a", 1), ("b", 2):
        project.write(f"{folder}/tools/json.py", f"SHIFT = {shift}")
        source = MEDIAN.replace('"median"', repr(folder)).replace("= 0", "= tools.json.SHIFT")
        project.write(f"{folder}/random.py", "import random, tools.json\nrandom.Random\n" + source)
    registry = local_registry(project, "a/random.py", "b/random.py")
    assert [registry.plugin("estimator", name)().shift for name in "ab"] == [1, 2]
    assert sys.modules["random"] is random
    assert "tools" not in sys.modules


def test_settings_are_frozen_validated_and_hashed_by_value(project):
    project.write("mine.py", MEDIAN)
    median = local_registry(project, "mine.py").plugin("estimator", "median")
    assert stream_key(median()) == stream_key(median(shift=0.0)) != stream_key(median(shift=1))
    assert json.dumps(shown_settings(median())) == '{"shift": 0.0}'
    assert json.dumps(shown_settings(median(shift=np.inf))) == '{"shift": "inf"}'
    for misuse in lambda: median().replace(shift="far"), lambda: median().replace(shfit=1):
        with pytest.raises(ValidationError):
            misuse()
    with pytest.raises(ValidationError):
        median().shift = 1


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"labels": [0.5]}, "whole numbers"),
        ({"labels": [-2]}, "whole numbers"),
        ({"labels": [1], "centers": [[0.0]]}, "count from 0"),
        ({"labels": [0], "centers": [[np.nan]]}, "finite"),
        ({"labels": [0], "centers": [[0.0]], "weights": [0.5, 0.5]}, "weights must have the shape"),
        ({"parameters": {"scale": np.inf}}, "finite"),
        ({"centers": np.zeros((1, 1, 1))}, "centers must have the shape"),
        ({"scatters": np.ones((1, 1, 1)), "weights": [0.5, 0.5]}, "disagree"),
        ({"centers": [0], "parameters": {"centers": [0]}}, "twice"),
        ({"labels": [0], "extras": {"note": "text"}}, "must be a number"),
    ],
)
def test_a_nonsensical_fit_is_refused(parts, cause):
    with pytest.raises(ValueError, match=cause):
        robfw.Fit(**parts)


def test_a_fit_that_draws_nothing_still_checks_and_passes_on_its_seed():
    class Drawing(robfw.Estimator):
        def fit(self, x, rng):
            return robfw.Fit(parameters={"drawn": rng.random(), "huge": np.full(2, 1e300)})

    class Wrapper(robfw.Estimator):
        def fit(self, x, _):
            return Drawing().fit(x, _)

    assert Wrapper().fit([1, 2, 3], 5).parameters["drawn"] == np.random.default_rng(5).random()
    with pytest.raises(robfw.InputError, match="second argument"):
        Wrapper().fit([1, 2, 3], [0, 1, 0])


def test_samples_cannot_be_written_to():
    sample = robfw.Sample(x=[1, 2])
    for write in (
        lambda: sample.x.fill(0),
        lambda: sample.x.setflags(write=True),
        lambda: setattr(sample, "x", 0),
    ):
        with pytest.raises((ValueError, AttributeError)):
            write()


class Prepend(robfw.Contamination):
    name = "prepend"

    def apply(self, sample, rng):
        return robfw.Sample(x=np.vstack([[[99.0]], sample.x, sample.x[:1]]))


class Vandal(robfw.Estimator):
    name = "vandal"

    def fit(self, x, rng):
        x[:] = 0
        np.random.seed(1)  # noqa: NPY002
        random.seed(1)
        np.seterr(all="raise")
        return robfw.Fit(labels=np.zeros(len(x)))


class GlobalDraws(robfw.DataSource):
    name = "global_draws"

    def draw(self, rng):
        return robfw.Sample(x=[np.random.normal(), random.random()])  # noqa: NPY002


def test_foreign_rows_are_recognised_when_a_contamination_gives_no_origin():
    trial = trial_of(NORMAL, Prepend(), Vandal())
    assert trial.sample.origin.tolist() == [-1, *range(12), -1]
    assert trial.sample.labels.tolist() == [-1, *trial.clean.labels, -1]


def test_a_plugin_that_seeds_globals_and_overwrites_its_input_affects_no_other():
    def rows_after_fitting(replicate):
        trial = trial_of(GlobalDraws(), robfw.contamination("none"), Vandal(), replicate)
        assert trial.fit is trial.clean_fit
        return trial.clean.x[:, 0]

    first, second, again = map(rows_after_fitting, [0, 1, 0])
    assert (first == again).all() and (first != second).all() and first.all()
    assert np.geterr()["under"] == "ignore"


def test_estimators_share_the_sample_and_contaminations_share_the_clean_one():
    noise = robfw.contamination("uniform_noise", count=3)
    one, other = (trial_of(NORMAL, noise, robfw.estimator("kmeans", k=k)) for k in (1, 2))
    np.testing.assert_array_equal(one.sample.x, other.sample.x)
    np.testing.assert_array_equal(one.clean.x, trial_of(NORMAL, Prepend(), Vandal()).clean.x)


OWN_PARTS = """
from pathlib import Path
import numpy as np
import robfw

class Column(robfw.DataSource):
    name = "column"
    path: Path
    kind: str = "plain"
    shape: float = 2.0

    def draw(self, rng):
        return robfw.Sample(x=np.loadtxt(self.path))

class Far(robfw.Contamination):
    name = "far"
    count: int
    fraction: float | None = None

    def apply(self, sample, rng):
        count = self.count if self.fraction is None else int(self.fraction * len(sample.x))
        return robfw.Sample(x=np.append(sample.x, [1e100] * count))

@robfw.hookimpl
def robfw_data_sources():
    return [Column]

@robfw.hookimpl
def robfw_contaminations():
    return [Far]
"""


def test_plugins_that_know_only_the_basics_get_a_breakdown_search_and_follow_their_file(project):
    project.write("median.py", MEDIAN)
    project.write("own.py", OWN_PARTS)
    study = """
        plugins = ["median.py", "own.py"]
        data = [{use = "column", path = "x.txt"}]
        contamination = [{use = "far", fraction = 0.2}]
        estimator = [{use = "median"}]
        measure = [{use = "breakdown_point"}, {use = "displacement"}]
    """
    for rows in 5, 7:
        project.write("x.txt", "\n".join(map(str, range(rows))))
        project.run(study)
        assert project.rows("select min_count from breakdown") == [(rows,)]
    assert project.rows("select measure, status, message from failures") == [
        ("displacement", "skipped", "far has no count set")
    ]
