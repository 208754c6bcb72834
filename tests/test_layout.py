"""Imports point one way, and stay light."""

import ast
import subprocess
import sys

import robfw
from conftest import ROOT

ROOMS = [
    "machine",
    "plugin",
    "registry",
    "definition",
    "design",
    "runner",
    "store",
    "report",
    "study",
    "replay",
    "api",
    "testing",
    "cli",
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "robfw":
            yield ["robfw", node.attr]


def test_each_room_imports_only_earlier_ones_and_no_plugin():
    for path in (ROOT / "robfw").rglob("*.py"):
        room = path.relative_to(ROOT / "robfw").parts[0].removesuffix(".py")
        allowed = ROOMS if room.startswith("__") else ROOMS[: ROOMS.index(room) + 1]
        for name in imports(path):
            assert name[0] not in ("robfw_builtin", "plugins", "numba", "scipy"), path
            assert name[0] != "robfw" or name[1] in allowed, (path, name)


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
