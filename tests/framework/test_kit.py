"""`robfw new`, `robfw check`, `robfw.testing` and the example distribution."""

import re
import shutil
import subprocess
import sysconfig
import venv

import numpy as np
import pytest

import robfw
import robfw.testing
from robfw.registry.registry import Registry
from support.project import ROOT

BUILT_IN = [cls for cls, provider in Registry().listing() if provider == "robfw" and cls.name != "r"]


@pytest.mark.parametrize("plugin", BUILT_IN, ids=lambda plugin: plugin.name)
def test_built_in_plugins_pass_every_check(plugin):
    verdicts = robfw.testing.check_plugin(plugin)
    assert verdicts[0].status == "passed"
    warned = [each for each in verdicts if each.message.startswith("it warns")]
    # Only where there are too few rows, or statsmodels itself finds the carriers collinear
    assert all("columns need" in each.message or "rank-deficient" in each.message for each in warned)


class Flawed(robfw.Estimator):
    """Splits at the widest gap of the first column, with one flaw."""

    name = "flawed"
    flaw: str

    def fit(self, x, rng):
        if self.flaw == "writes":
            x[-1] = x[-2]
        column = np.sort(x[:, 0])
        if self.flaw == "crashes on one row":
            column[1]
        labels = (x[:, 0] > column[np.diff(column, append=column[-1]).argmax()]).astype(int)
        groups = [x[labels == j] for j in np.unique(labels)]
        origins = [x.mean(axis=0) if self.flaw == "centres on the mean" else each[0] for each in groups]
        centers = np.array([at + (each - at).mean(axis=0) for each, at in zip(groups, origins, strict=True)])
        spreads = [((each - at) ** 2).mean() for each, at in zip(groups, centers, strict=True)]
        if self.flaw == "raw moments":
            spreads = [abs(((each**2).mean(axis=0) - each.mean(axis=0) ** 2).mean()) for each in groups]
        if self.flaw == "global generator":
            centers += 1e-9 * np.random.random()  # noqa: NPY002
        return robfw.Fit(
            labels=labels,
            centers=centers[::-1] if self.flaw == "swapped" else centers,
            scatters=np.multiply.outer(spreads, np.eye(x.shape[1])),
        )


@pytest.mark.parametrize(
    ("flaw", "check"),
    [
        ("writes", "untouched input"),
        ("crashes on one row", r"one row: IndexError.*test_kit\.py, line"),
        ("centres on the mean", "an outlier at 1e100"),
        ("raw moments", "shifted by 1e9"),
        ("global generator", "repeatable"),
        ("swapped", "shapes"),
    ],
)
def test_each_flaw_fails_its_check(flaw, check):
    robfw.testing.check_plugin(Flawed(flaw="none"))
    with pytest.raises(AssertionError, match=f"\n{check}"):
        robfw.testing.check_plugin(Flawed(flaw=flaw))


def test_flaws_in_the_other_kinds_are_found():
    class Misshapen(robfw.DataSource):
        name = "misshapen"

        def draw(self, rng):
            return robfw.Sample(x=np.random.default_rng().random((5, 1)))

        def sample_shape(self):
            return 5, 2

    class Miscounting(robfw.Contamination):
        name = "miscounting"
        count: int = 1

        def apply(self, sample, rng):
            return sample.add(sample.x[:1])

    class NeedsCentres(robfw.Measure):
        name = "needs_centres"

        def evaluate(self, trial):
            return {"first": trial.fit.centers[0, 0]}

    for plugin, failed in (
        (Misshapen, ["shapes", "repeatable"]),
        (Miscounting, ["count"]),
        (NeedsCentres, ["a fit with labels only", "a fit with no cluster"]),
    ):
        verdicts = [check.verdict() for check in robfw.testing.checks_of(plugin)]
        assert [each.check for each in verdicts if each.status == "failed"] == failed


def test_a_hang_or_a_crash_is_one_failed_check(project, command):
    project.write(
        "risky.py",
        """
        import os, time, robfw

        class Risky(robfw.Estimator):
            name = "risky"

            def fit(self, x, rng):
                if len(x) == 1:
                    time.sleep(600)
                if x.shape[1] == 10:
                    os._exit(3)
                return robfw.Fit(labels=[0] * len(x))

        @robfw.hookimpl
        def robfw_estimators():
            return [Risky]
        """,
    )
    status, output, _ = command("check", "risky.py", "--timeout", "2")
    assert status == 1
    assert [line.strip() for line in output.splitlines() if "FAILED" in line] == [
        "FAILED  more columns than rows: it ended its process",
        "FAILED  one row: it was still running after 2 seconds",
    ]


@pytest.mark.parametrize("kind", ["estimator", "data", "contamination", "measure"])
def test_a_new_plugin_passes_its_checks_and_runs(project, command, kind):
    assert command("new", "plugin", "my-idea", "--kind", kind)[0] == 0
    assert command("check", "my_idea.py")[0] == 0
    text = (project.folder / "my_idea_study.toml").read_text().replace("replicates = 50", "replicates = 2")
    assert project.run(text.replace("refits = true", "refits = false")).failed == 0  # which is slow
    assert project.rows(f"select 1 from results where {kind} = 'my_idea'")


def test_new_overwrites_nothing(project, command):
    assert command("new", "experiment", "first")[0] == 0
    assert command("run", "first.toml", "--dry-run")[0] == 0
    project.write("first.toml", "edited")
    assert command("new", "experiment", "first")[0] == 2
    assert (project.folder / "first.toml").read_text() == "edited"


def test_the_example_installs_in_a_fresh_environment_and_runs(project, command):
    """The environment has its own packages first, and borrows the dependencies from this one."""
    example = shutil.copytree(ROOT / "plugins/example", project.folder / "example")
    venv.create(home := project.folder / "environment")
    paths = sysconfig.get_paths("venv", {"base": str(home), "platbase": str(home)})
    borrowed = f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n"
    project.write(f"{paths['purelib']}/borrowed.pth", borrowed)

    def run(*arguments):
        python = shutil.which("python", path=paths["scripts"])
        done = subprocess.run([python, "-m", *arguments], cwd=example, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    run("pip", "install", "--no-index", "--no-deps", "--no-build-isolation", ".")
    shutil.rmtree(example / "robfw_example")
    for study in example.glob("*.toml"):
        study.write_text(re.sub(r"(?m)^replicates = \d+", "replicates = 4", study.read_text()))
    assert "grid_mode (from robfw-example)" in run("robfw", "plugins")
    assert "; 0 failed" in run("robfw", "run", "example.toml", "--jobs", "1")
    assert "grid_mode" in run("robfw", "query", "smallest_clusters")
    assert "; 0 failed" in run("robfw", "run", "proportion.toml", "--jobs", "1")
    assert "median_slope" in run("robfw", "query", "bias")
    assert " passed" in run("pytest", "-q")
    assert "grid_mode" not in command("plugins")[1]
