"""Imports point one way, and stay light."""

import ast
import functools
import graphlib
import subprocess
import sys

import pytest

import robfw
from support.project import ROOT

ROOMS = [
    "machine",
    "identity",
    "isolation",
    "plugin",
    "registry",
    "definition",
    "design",
    "runner",
    "store",
    "report",
    "terminal",
    "study",
    "replay",
    "api",
    "testing",
    "cli",
]


@functools.cache
def imports(path):
    return list(_imports(ast.parse(path.read_text(encoding="utf-8"))))


def _imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "robfw":
            yield ["robfw", node.attr]


def import_graph(package):
    """For each module of the package in this folder, the modules of the package that it imports anywhere."""
    paths = {path.relative_to(package).with_suffix("").parts: path for path in sorted(package.rglob("*.py"))}
    modules = {parts[:-1] if parts[-1] == "__init__" else parts: path for parts, path in paths.items()}

    def module_of(name):
        return next(parts for end in range(len(name), -1, -1) if (parts := tuple(name[:end])) in modules)

    return {
        module: {module_of(name[1:]) for name in imports(path) if name[0] == package.name} - {module}
        for module, path in modules.items()
    }


def layout_faults(package, rooms):
    """The imports that run back up between rooms, which are listed from the top, and a cycle among files.

    A room is a folder or a file of the package. Its `__init__` and `__main__` come after every room.
    """
    graph = import_graph(package)

    def rank(module):
        return len(rooms) if module in ((), ("__main__",)) else rooms.index(module[0])

    faults = [
        f"{'.'.join(module)} imports {'.'.join(other) or package.name}"
        for module, imported in graph.items()
        for other in sorted(imported)
        if rank(other) > rank(module)
    ]
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        faults.append("cycle: " + " <- ".join(".".join(module) for module in error.args[1]))
    return faults


def test_the_cores_rooms_import_only_earlier_ones_and_no_files_import_each_other():
    assert layout_faults(ROOT / "robfw", ROOMS) == []


def test_the_built_in_rooms_import_only_earlier_ones_and_no_files_import_each_other():
    rooms = [
        "numerics",
        "search",
        "settings",
        "distributions",
        "data",
        "contaminations",
        "problems",
        "theory",
    ]
    rooms += ["estimators", "inference", "deletion", "measures", "formula", "audit", "sklearn"]
    rooms += ["profile", "hooks"]
    assert layout_faults(ROOT / "plugins/robfw_builtin", rooms) == []


@pytest.mark.parametrize(
    ("first", "second", "faults"),
    [
        ("", "from house.attic import a", []),
        ("def f():\n    import house.cellar", "", ["attic.a imports cellar"]),
        ("from house.attic.b import g", "", ["cycle: attic.a <- attic.b <- attic.a"]),
    ],
)
def test_faults_of_layout_are_found(project, first, second, faults):
    texts = {"__init__": "", "attic/a": first, "attic/b": "from house.attic import a", "cellar": second}
    for name, text in texts.items():
        project.write(f"house/{name}.py", text)
    assert layout_faults(project.folder / "house", ["attic", "cellar"]) == faults


def test_the_core_imports_no_plugin_and_no_numerical_library_but_numpy():
    for path in (ROOT / "robfw").rglob("*.py"):
        assert not {name[0] for name in imports(path)} & {"robfw_builtin", "plugins", "numba", "scipy"}, path


def test_built_in_plugins_use_only_public_names():
    for path in (ROOT / "plugins").rglob("*.py"):
        for name in imports(path):
            assert name[0] != "plugins", path
            assert name[0] != "robfw" or len(name) == 1 or name[1] in [*robfw.__all__, "testing"], (
                path,
                name,
            )


def test_discovery_and_the_query_command_load_nothing_heavy():
    code = (
        "import sys, robfw.cli, robfw.store.query, robfw.runner.worker\n"
        "robfw.estimator('trimmed_kmeans', k=2)\n"
        "print(*{'numba', 'scipy', 'pandas', 'matplotlib', 'sklearn', 'joblib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
