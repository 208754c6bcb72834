"""What a notebook's classes use, in the notebook and in the user's modules, reaches workers and hashes."""

import ast
import base64
import contextlib
import importlib
import io
import pickle
import sqlite3
from hashlib import sha256

import pytest

import robfw
from robfw.registry import packed
from robfw.registry.local import NO_LOCAL_CODE
from robfw.registry.unpacking import lasting

CELL = """
import functools
import numpy as np
from pydantic import PrivateAttr
import robfw

def fit_of(x, value):
    return robfw.Fit(labels=np.zeros(len(x)), objective=value)

class Inner(robfw.Estimator):
    name = "inner"
    size: float = {called}

    def fit(self, x, rng):
        return fit_of(x, self.size)

def tagged():
    return tagged.size
tagged.size = {tagged}

class Scaled:
    def __init__(self, function, factor):
        functools.update_wrapper(self, function)
        self.factor = factor

    def __call__(self):
        return self.factor * self.__wrapped__()

scaled = Scaled(lambda: 1, {scaled})

def estimator(title, value, **namespace):
    namespace |= dict(name=title, __module__=__name__, fit=lambda self, x, rng: fit_of(x, value(self, x)))
    return type(title, (robfw.Estimator,), namespace)

class Importing(robfw.Estimator):
    name = "importing"

    def fit(self, x, rng):
        from helper import SIZE
        return fit_of(x, SIZE)

estimators = [
    estimator("called", lambda self, x: Inner().fit(x).objective),
    estimator("private", lambda self, x: self._size, _size=PrivateAttr({private})),
    estimator("factory", lambda self, x: self._n, _n=PrivateAttr(default_factory=lambda: {factory})),
    estimator("tagged", lambda self, x: tagged()),
    estimator("scaled", lambda self, x: scaled()),
    Importing,
]
"""
HELPER = """
import time
SIZE = 1
OPTIONS = {"extra": 0}
LOADED = time.time_ns()

class Model:
    factor = 1

def size():
    return Model.factor * SIZE + OPTIONS["extra"]
"""
USING = """
import numpy as np
import robfw
import helper

class Using(robfw.Estimator):
    name = "using"

    def fit(self, x, rng):
        return robfw.Fit(labels=np.zeros(len(x)), objective=helper.size())

estimators = [Using]
"""


@pytest.fixture
def notebook(project, on_path):
    """Runs a cell and then the study, and returns the trials computed and each estimator's value."""
    names = {"__name__": "__main__"}
    project.write("site/helper.py", HELPER)

    def run(cell):
        exec(cell, names)
        study = {"data": {"use": "normal", "n": 3}, "estimator": names["estimators"], "measure": "estimates"}
        results = robfw.run(study, project.store, jobs=1)
        assert project.rows("select message from failures") == []
        found = project.rows("select estimator, value from results where quantity = 'objective'")
        return results.computed, dict(found)

    return run


def test_whatever_a_class_uses_makes_it_stale_and_comments_do_not(project, notebook):
    sizes = dict.fromkeys(["called", "private", "factory", "tagged", "scaled"], 1)
    assert notebook(CELL.format(**sizes)) == (6, sizes | {"importing": 1})
    explained = CELL.replace("def tagged():", 'def tagged():\n    """Its size."""\n    # as set below')
    assert notebook(explained.format(**sizes))[0] == 0
    sizes = dict.fromkeys(sizes, 2)
    assert notebook(CELL.format(**sizes)) == (5, sizes | {"importing": 1})
    project.write("site/helper.py", HELPER.replace("SIZE = 1", "SIZE = 3"))
    assert notebook("") == (1, sizes | {"importing": 3})


def test_values_set_on_a_module_reach_the_workers(notebook, capsys):
    assert notebook(f"{USING}\nhelper.SIZE = 5") == (1, {"using": 5})
    said = capsys.readouterr().err
    assert "helper.SIZE" in said and "LOADED" not in said
    assert notebook("helper.OPTIONS['extra'] = 100; helper.Model.factor = 2") == (1, {"using": 110})
    assert notebook("helper.size = lambda: 7") == (1, {"using": 7})
    assert notebook("") == (0, {"using": 7})
    assert notebook("import importlib; importlib.reload(helper)") == (1, {"using": 1})
    assert notebook("helper.SIZE = 5") == (0, {"using": 5})


def test_an_edit_of_a_module_is_not_taken_for_a_value_set_on_it(project, notebook):
    notebook(USING)
    project.write("site/helper.py", HELPER.replace("SIZE = 1", "SIZE = 3").replace("*", "+"))
    assert notebook("") == (1, {"using": 4})


def test_what_cannot_reach_the_workers_is_refused(project, notebook):
    helper = importlib.import_module("helper")
    computed_name = USING.replace("import helper", "").replace("helper.", "__import__('hel' + 'per').")
    helper.SIZE = 2
    with pytest.raises(robfw.InputError, match="a value set on the module helper cannot be sent"):
        notebook(computed_name)
    assert project.count() == 0
    with pytest.raises(robfw.InputError, match=r"helper\.SIZE cannot be sent to a worker.*lock"):
        notebook(f"{USING}\nimport threading; helper.SIZE = threading.Lock()")
    importlib.reload(helper)
    project.write("site/helper.py", HELPER.replace("*", "+"))
    with pytest.raises(robfw.InputError, match=r"helper\.size is not what its file now defines.*reload"):
        notebook("")


def test_a_value_set_on_a_module_that_runs_as_a_local_file_is_refused(project, on_path):
    project.write("site/helper.py", HELPER)
    project.write("site/using.py", f"{USING}\nrobfw_estimators = robfw.hookimpl(lambda: estimators)")
    study = {"plugins": [project.folder / "site/using.py"], "estimator": "using", "measure": "estimates"}
    study["data"] = {"use": "normal", "n": 3}
    helper = importlib.import_module("helper")
    assert robfw.run(study, project.store, jobs=1).computed == 1
    helper.SIZE = 2
    with pytest.raises(robfw.InputError, match=r"helper\.SIZE is not what its file sets"):
        robfw.run(study, project.store)


def test_a_cached_function_from_a_module_counts_by_that_module(project, notebook):
    cached = "import functools\n@functools.cache\ndef size():\n    return {}"
    cell = USING.replace("import helper", "from helper import size").replace("helper.", "")
    for size in 1, 2:
        project.write("site/helper.py", cached.format(size))
        assert notebook(cell) == (1, {"using": size})


CACHING = """
import functools
import robfw

@functools.cache
def two():
    return 2

class Twice(robfw.Estimator):
    name = "twice"
    table: robfw.File | None = None

    def fit(self, x, rng):
        return robfw.Fit(labels=[0] * len(x), objective=two())

estimators = [Twice]
"""


def test_a_packed_class_needs_no_private_module_where_it_is_today():
    exec(CACHING, names := {"__name__": "__main__"})
    [modules] = packed.with_classes(NO_LOCAL_CODE, names["estimators"]).folders.values()
    text, needed = modules["classes"].text, set()

    class Listing(pickle.Unpickler):
        def find_class(self, module, name):
            needed.add((module, name))
            return super().find_class(module, name)

        def persistent_load(self, reference):
            return "a path"

    [call] = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call))
    Listing(io.BytesIO(base64.b64decode(call.args[0].value))).load()
    ours = [(module, name) for module, name in needed if module.startswith("robfw")]
    assert len(ours) > 3 and all(lasting("robfw.moved", name) for _, name in ours), ours
    assert [line for line in text.splitlines() if line.startswith(("import", "from"))] == ["import robfw"]


def test_a_class_that_format_1_packed_is_replayed(project, notebook, monkeypatch):
    """Its pickle is made here, since one holds the bytecode of one version of Python."""
    with monkeypatch.context() as patch:
        patch.setattr(packed, "is_checked", lambda _: False)  # format 1 kept the wrapper of `fit` by value
        patch.setattr(packed, "is_constant", lambda _: True)  # and withheld nothing
        notebook(CACHING)
    [(key, content)] = project.rows("select hash, content from robfw_blobs")
    old = content.replace(b"__loader__.", b"").replace(
        b"import robfw\n", b"import robfw\nfrom robfw.registry.packed import unpack\n"
    )
    with contextlib.closing(sqlite3.connect(project.store)) as connection, connection:
        connection.execute("insert into robfw_blobs values (?, ?)", (new := sha256(old).hexdigest(), old))
        connection.execute("update robfw_runs set sources = replace(sources, ?, ?)", (key, new))
    [(trial,)] = project.rows("select distinct trial from results")
    assert robfw.Results(project.store).replay(trial, trust=True).measures["estimates"].as_stored
