"""Finding the code that a module depends on, by reading its imports without running them."""

import ast
import functools
import hashlib
import json
import sys
from collections.abc import Callable, Iterator
from importlib.util import decode_source
from pathlib import Path
from typing import NamedTuple


class Source(NamedTuple):
    text: str
    path: str
    is_package: bool


FindSource = Callable[[str], Source | None]


def digest(*parts: object) -> str:
    """A hash of JSON values that does not depend on the order of keys."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def find_in_folder(folder: Path, module: str) -> Source | None:
    """The source of a dotted module below `folder`. A compiled module stands in by its hash."""
    location = folder.joinpath(*module.split("."))
    for path, is_package in (
        (location / "__init__.py", True),
        (location.parent / f"{location.name}.py", False),
    ):
        if path.is_file():
            return Source(decode_source(path.read_bytes()), str(path), is_package)
    for path in sorted(location.parent.glob(f"{location.name}.*")):
        if path.suffix in (".so", ".pyd"):
            return Source(f"# {hashlib.sha256(path.read_bytes()).hexdigest()}", str(path), False)
    return None


def closure(root: str, find: FindSource) -> dict[str, Source]:
    """`root` and every module that it imports, at any depth, among those that `find` knows."""
    found: dict[str, Source] = {}
    pending, seen = [root], set()
    while pending:
        module = pending.pop()
        if not module or module in seen:
            continue
        seen.add(module)
        parent = module.rpartition(".")[0]
        pending.append(parent)
        if source := find(module):
            found[module] = source
            pending.extend(_imports(source, module if source.is_package else parent))
    return found


def module_fingerprint(name: str) -> str:
    """A hash of an imported module's source, and of what it imports from its own package or folder."""
    module = sys.modules[name]
    if local_sources := getattr(module.__loader__, "sources_of", None):
        sources: dict[str, Source] = local_sources(name)
    elif file := getattr(module, "__file__", None):
        sources = _installed_sources(name, Path(file))
    else:
        sources = {}
    return digest({dotted: source.text for dotted, source in sources.items()})


def _installed_sources(name: str, file: Path) -> dict[str, Source]:
    folder = file.parents[name.count(".") + (file.stem == "__init__")]
    package = name.partition(".")[0]
    # A lone module's folder may be all of site-packages, so only its fellow lone modules count as its own.
    is_lone = not (folder / package).is_dir()

    def find(module: str) -> Source | None:
        if module.partition(".")[0] == package or (is_lone and (folder / f"{module}.py").is_file()):
            return find_in_folder(folder, module)
        return None

    return closure(name, find)


@functools.lru_cache(maxsize=512)
def _imports(source: Source, package: str) -> tuple[str, ...]:
    return tuple(_imported_names(ast.parse(source.text, source.path), package))


def _imported_names(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parts = package.split(".") if package and node.level else []
            base = parts[: len(parts) - node.level + 1] + ([node.module] if node.module else [])
            yield ".".join(base)
            yield from (".".join([*base, alias.name]) for alias in node.names if alias.name != "*")
