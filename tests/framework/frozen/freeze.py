"""Freezes the current format: `python tests/framework/frozen/freeze.py`, once for each format.

It makes two stores, and keeps the rows of their views beside them. `format_N` has only local plugins, whose
files are kept too, so no edit to this file or to a built-in plugin makes its results stale. `built_ins_N` has
the built-in measures, and its results are only read.
"""

import contextlib
import json
import os
import sqlite3
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import robfw
from robfw.store.schema import FORMAT

HERE = Path(__file__).parent
VIEWS = ("results", "summary", "failures", "warnings", "precision", "runs", "notes", "noted")
VIEWS += ("measure_declarations", "measure_contributions", "timings")
BUILT_IN_VIEWS = ("breakdown", "variances", "efficiencies")

SOURCE = """\
from pathlib import Path
import robfw

class Jittered(robfw.DataSource):
    name = "jittered"
    path: robfw.File

    def draw(self, rng):
        spread = 1 if Path(__file__).with_name("wide").exists() else 0.5
        return robfw.Sample(x=[float(word) + spread * rng.random() for word in self.first_line().split()])

    def stored_files(self):
        return {"path": self.first_line().encode()}

    def first_line(self):
        return self.path.text().splitlines()[0]

@robfw.hookimpl
def robfw_data_sources():
    return [Jittered]
"""
PLUGINS = """\
import warnings
from pathlib import Path
import robfw

class Extra(robfw.Contamination):
    name = "extra"
    at: float

    def apply(self, sample, rng):
        return sample.add([self.at + rng.random()])

class Largest(robfw.Estimator):
    name = "largest"
    shift: float = 0.0

    def fit(self, x, rng):
        chance = rng.random()
        if chance < 0.15:
            raise ValueError("no luck")
        if chance > 0.8:
            warnings.warn("take care")
        offset = sum(float(each.read_text()) for each in Path(__file__).parent.glob("*.offset"))
        return robfw.Fit(labels=[0] * len(x), objective=x.max() + self.shift + offset)

class Objective(robfw.Measure):
    name = "objective"
    declared_quantities = {"objective": robfw.Quantity(title="greatest value", better="lower")}

    def declaration(self):
        return robfw.Declaration(role="own", criterion="size", components=2, cluster=1, setting="at")

    def evaluate(self, trial):
        if trial.replicate == 3:
            raise robfw.NotApplicable("not this one")
        values = {"objective": trial.fit.objective, "draw": trial.rng.random(), "undefined": None}
        return robfw.Result(values, {"replicate": trial.replicate})

class Theory(robfw.PopulationMeasure):
    name = "theory"

    def evaluate(self, combination):
        return {"at": combination.contamination.at, "scatter[0,1,2]": 1, "limit[center[0,1]; radius]": 2}

class Highest(robfw.AggregateMeasure):
    name = "highest"

    def collect(self, trial):
        return trial.replicate, trial.fit.objective

    def combine(self, rows):
        return {"highest": max(objective for _, objective in rows)}

    def contributions(self, rows):
        return dict(rows)

@robfw.hookimpl
def robfw_contaminations():
    return [Extra]

@robfw.hookimpl
def robfw_estimators():
    return [Largest]

@robfw.hookimpl
def robfw_measures():
    return [Objective, Theory, Highest]

@robfw.hookimpl
def robfw_queries():
    return {"highest": "SELECT estimator, mean FROM summary WHERE quantity = 'highest'"}
"""
STUDY = """\
seed = 2026
replicates = 12
baseline = "largest(shift=0)"
plugins = ["source.py", "plugins.py"]
data = [{use = "jittered", path = "x.txt"}]
contamination = [{use = "extra", vary.at = {far = 9}}]
estimator = [{use = "largest", vary.shift = [0, 1]}]
measure = [{use = "objective"}, {use = "theory"}, {use = "highest"}]
precision = [{quantity = "objective", mcse = 0.5, min_replicates = 10}]
"""
USERS_OWN = """
CREATE TABLE notes (estimator, note);
INSERT INTO notes VALUES ('largest(shift=1)', 'the one to publish');
CREATE VIEW noted AS SELECT note, quantity, mean FROM notes JOIN summary USING (estimator);
"""
FILES = {
    "study.toml": STUDY,
    "source.py": SOURCE,
    "plugins.py": PLUGINS,
    "x.txt": "1 2 4\nThe store keeps only the first line.\n",
    "a.offset": "0.5",
    "wide": "",  # which only a probe notices
    "state/robfw/key": "no secret",  # that signs the runs
}
BUILT_INS = {
    "builtin.toml": """\
replicates = 2
data = [{use = "csv", path = "x.csv", columns = ["width"]}]
contamination = [{use = "point_mass", at = 1000, count = 4, vary.mode = ["add", "replace"]}]
estimator = [{use = "trimmed_kmeans", k = 2, alpha = 0.2}]
measure = [
    {use = "breakdown_point"},
    {use = "breakdown_bound"},
    {use = "worst_case_breakdown", budget = 5},
    {use = "breakdown_threshold", setting = "count", between = [10, 0], steps = 5},
]
""",
    "variance.toml": """\
replicates = 5
baseline = "mean"
data = [{use = "normal", n = 12}]
estimator = [{use = "mean"}, {use = "median"}]
measure = [{use = "asymptotic_variance"}, {use = "monte_carlo_variance"}]
""",
    "x.csv": "width,note\n" + "".join(f"{each / 4},unused\n" for each in [*range(6), *range(40, 46)]),
}


def write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def run_local_plugins(folder: Path) -> Path:
    """The edits between the two runs leave stale results, an earlier revision and an earlier variant."""
    store = folder / "results.sqlite"
    earlier = FILES | {"study.toml": STUDY.replace("[0, 1]", "[0, 2]"), "a.offset": "0"}
    del earlier["wide"]
    for files, recompute in (earlier, []), (FILES, ["theory"]):
        write(folder, files)
        robfw.run(folder / "study.toml", store, jobs=1, quiet=True, recompute=recompute)
    with contextlib.closing(sqlite3.connect(store)) as connection:
        connection.executescript(USERS_OWN)
    return store


def run_built_ins(folder: Path) -> Path:
    store = folder / "built_ins.sqlite"
    write(folder, BUILT_INS)
    for name in "builtin.toml", "variance.toml":
        robfw.run(folder / name, store, jobs=1, quiet=True)
    return store


def freeze(store: Path, views: Sequence[str], frozen: Path) -> None:
    with contextlib.closing(sqlite3.connect(store, isolation_level=None)) as connection:
        connection.row_factory = sqlite3.Row
        rows = [(view, dict(row)) for view in views for row in connection.execute(f"SELECT * FROM {view}")]
        connection.execute("VACUUM")
    content = store.read_bytes()
    for folder in store.parent, HERE.parents[2], Path.home(), sys.prefix, sys.base_prefix:
        if os.fsencode(folder) in content:
            sys.exit(f"{frozen.name} would hold the path {folder}.")
    frozen.write_bytes(content)
    frozen.with_suffix(".jsonl").write_text("".join(json.dumps(each) + "\n" for each in rows))


if __name__ == "__main__":
    target = HERE / f"format_{FORMAT}.sqlite"
    if target.exists():
        sys.exit(f"{target.name} is frozen already. A changed format needs a new number.")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        os.environ["XDG_STATE_HOME"] = str(scratch / "state")
        freeze(run_built_ins(scratch), BUILT_IN_VIEWS, HERE / f"built_ins_{FORMAT}.sqlite")
        freeze(run_local_plugins(scratch), VIEWS, target)
    target.with_suffix(".files.json").write_text(json.dumps(FILES, indent=1) + "\n")
