"""Freezes a store of the current format: `python tests/framework/frozen/freeze.py`, once for each format.

It keeps the rows of the views beside the store. All plugins are local, and the store holds their text, so no
edit to this file or to a built-in plugin makes the frozen results stale.
"""

import contextlib
import json
import sqlite3
import sys
import tempfile
from pathlib import Path

import robfw
from robfw.store.schema import FORMAT

HERE = Path(__file__).parent
VIEWS = ("results", "summary", "failures", "warnings", "precision", "runs", "notes", "noted")

PLUGINS = """\
import warnings
import robfw

class Jittered(robfw.DataSource):
    name = "jittered"
    path: robfw.File

    def draw(self, rng):
        return robfw.Sample(x=[float(word) + rng.random() for word in self.path.text().split()])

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
        return robfw.Fit(labels=[0] * len(x), objective=x.max() + self.shift)

class Objective(robfw.Measure):
    name = "objective"

    def evaluate(self, trial):
        if trial.replicate == 3:
            raise robfw.NotApplicable("not this one")
        values = {"objective": trial.fit.objective, "draw": trial.rng.random(), "undefined": None}
        return robfw.Result(values, {"replicate": trial.replicate})

class Theory(robfw.PopulationMeasure):
    name = "theory"

    def evaluate(self, combination):
        return {"at": combination.contamination.at}

class Highest(robfw.AggregateMeasure):
    name = "highest"

    def collect(self, trial):
        return trial.fit.objective

    def combine(self, rows):
        return {"highest": max(rows)}

@robfw.hookimpl
def robfw_data_sources():
    return [Jittered]

@robfw.hookimpl
def robfw_contaminations():
    return [Extra]

@robfw.hookimpl
def robfw_estimators():
    return [Largest]

@robfw.hookimpl
def robfw_measures():
    return [Objective, Theory, Highest]
"""
STUDY = """\
seed = 2026
replicates = 12
plugins = ["plugins.py"]
data = [{use = "jittered", path = "x.txt"}]
contamination = [{use = "extra", at = 9}]
estimator = [{use = "largest", vary.shift = [0, 1]}]
measure = [{use = "objective"}, {use = "theory"}, {use = "highest"}]
precision = [{quantity = "objective", mcse = 0.5, min_replicates = 10}]
"""
USERS_OWN = """
CREATE TABLE notes (estimator, note);
INSERT INTO notes VALUES ('largest(shift=1)', 'the one to publish');
CREATE VIEW noted AS SELECT note, quantity, mean FROM notes JOIN summary USING (estimator);
"""


def freeze(frozen: Path, folder: Path) -> None:
    store = folder / "results.sqlite"
    (folder / "plugins.py").write_text(PLUGINS)
    (folder / "x.txt").write_text("1 2 4\n")
    for text in STUDY.replace("[0, 1]", "[0, 2]"), STUDY:  # the edit leaves stale results
        (folder / "study.toml").write_text(text)
        robfw.run(folder / "study.toml", store, jobs=1, quiet=True)
    with contextlib.closing(sqlite3.connect(store, isolation_level=None)) as connection:
        connection.executescript(USERS_OWN)
        connection.row_factory = sqlite3.Row
        rows = {view: list(map(dict, connection.execute(f"SELECT * FROM {view}"))) for view in VIEWS}
        connection.execute("VACUUM")
    frozen.write_bytes(store.read_bytes())
    lines = (json.dumps([view, row]) + "\n" for view in VIEWS for row in rows[view])
    frozen.with_suffix(".jsonl").write_text("".join(lines))


if __name__ == "__main__":
    target = HERE / f"format_{FORMAT}.sqlite"
    if target.exists():
        sys.exit(f"{target.name} is frozen already. A changed format needs a new number.")
    with tempfile.TemporaryDirectory() as scratch:
        freeze(target, Path(scratch).resolve())
