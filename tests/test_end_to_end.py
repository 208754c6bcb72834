import os
import subprocess
import sys
import sysconfig
import zipfile

from support.project import ROOT


def test_a_read_only_wheel_runs_an_experiment_and_one_worker_compiles(project):
    def run(*arguments, cwd=project.folder, **options):
        return subprocess.run(
            [sys.executable, *arguments], cwd=cwd, check=True, capture_output=True, text=True, **options
        )

    run("-m", "hatchling", "build", "--target", "wheel", "--directory", str(project.folder), cwd=ROOT)
    with zipfile.ZipFile(next(project.folder.glob("*.whl"))) as wheel:
        assert {name.partition("/")[0] for name in wheel.namelist() if ".dist-info" not in name} == {
            "robfw",
            "robfw_builtin",
        }
        others = "py.typed", "report/document.html", "cli/templates/clustering.py.txt"
        assert {"robfw_builtin/py.typed", *(f"robfw/{each}" for each in others)} <= set(wheel.namelist())
        wheel.extractall(project.folder / "site")
    for package in (project.folder / "site").rglob("__init__.py"):  # as unwritable as a read-only install
        (package.parent / "__pycache__").touch()
    project.write(
        "study.toml",
        """
        replicates = 4
        data = [{use = "linear_model", n = 20}]
        contamination = [{use = "outliers"}]
        estimator = [{use = "least_squares"}]  # of the compiled ones, the quickest to compile
        measure = [{use = "breakdown_point"}]
        """,
    )
    # The wheel comes first on the path. The dependencies come from this environment.
    environment = os.environ | {
        "PYTHONPATH": f"{project.folder / 'site'}{os.pathsep}{sysconfig.get_path('purelib')}",
        "XDG_CACHE_HOME": str(project.folder / "cache"),
        "HOME": str(project.folder),
    }
    first = run(
        "-S", "-m", "robfw", "run", "study.toml", "--jobs", "2", env=environment | {"NUMBA_DEBUG_CACHE": "1"}
    )
    saved = [line for line in first.stderr.splitlines() if "[cache] data saved" in line]
    assert "Compiling" in first.stderr and len(saved) == len(set(saved)) > 0
    assert project.rows("select min_count from breakdown") == [(1,)]
    second = run("-S", "-m", "robfw", "run", "study.toml", "--store", "b", "--jobs", "1", env=environment)
    assert "Compiling" not in second.stderr
