"""Hashing a module with the code that it depends on, found by reading its imports without running them."""

import ast
import functools
import hashlib
import json
import sys
from collections.abc import Callable, Iterable, Iterator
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


def module_file(folder: Path, module: str) -> Path | None:
    """The file of a dotted module below `folder`."""
    location = folder.joinpath(*module.split("."))
    if not location.parent.is_dir():  # as for most imported names, which are a module's members
        return None
    for path in location / "__init__.py", location.parent / f"{location.name}.py":
        if path.is_file():
            return path
    beside = sorted(location.parent.glob(f"{location.name}.*"))
    return next((path for path in beside if path.suffix in (".so", ".pyd")), None)


def read_source(file: Path) -> Source:
    """A compiled module stands in by its hash."""
    content = file.read_bytes()
    text = decode_source(content) if file.suffix == ".py" else f"_ = '{hashlib.sha256(content).hexdigest()}'"
    return Source(text, str(file), file.name == "__init__.py")


def find_in_folder(folder: Path, module: str) -> Source | None:
    file = module_file(folder, module)
    return read_source(file) if file else None


def closure(roots: Iterable[str], find: FindSource) -> dict[str, Source]:
    """The roots and every module that they import, at any depth, among those that `find` knows."""
    found: dict[str, Source] = {}
    pending, seen = list(roots), set()
    while pending:
        module = pending.pop()
        if not module or module in seen:
            continue
        seen.add(module)
        parent = module.rpartition(".")[0]
        pending.append(parent)
        if source := find(module):
            found[module] = source
            pending.extend(imported_by(source, module if source.is_package else parent))
    return found


def imported_by(source: Source, package: str = "") -> Iterator[str]:
    """Every name that may be a module which this source imports. Relative ones start from `package`."""
    for level, name in _parse(source).imports:
        parts = package.split(".") if package and level else []
        yield ".".join(parts[: len(parts) - level + 1] + ([name] if name else []))


def source_fingerprint(source: Source) -> str:
    """A hash of the code, which comments, docstrings and layout do not change."""
    return _parse(source).fingerprint


def module_fingerprint(name: str) -> str:
    """A hash of an imported module's code, and of what it imports from its own package or folder."""
    return digest({dotted: source_fingerprint(source) for dotted, source in module_sources(name).items()})


def module_sources(name: str) -> dict[str, Source]:
    """The sources behind `module_fingerprint`."""
    module = sys.modules[name]
    if local_sources := getattr(module.__loader__, "sources_of", None):
        return dict(local_sources(name))
    file = getattr(module, "__file__", None)
    return _installed_sources(name, Path(file)) if file else {}


def _installed_sources(name: str, file: Path) -> dict[str, Source]:
    folder = file.parents[name.count(".") + (file.stem == "__init__")]
    package = name.partition(".")[0]
    # A lone module's folder may be all of site-packages, so only its fellow lone modules count as its own.
    is_lone = not (folder / package).is_dir()

    def find(module: str) -> Source | None:
        if module.partition(".")[0] == package or (is_lone and (folder / f"{module}.py").is_file()):
            return find_in_folder(folder, module)
        return None

    return closure([name], find)


class _Parsed(NamedTuple):
    imports: list[tuple[int, str]]  # each with its number of leading dots
    fingerprint: str


@functools.lru_cache(maxsize=1024)
def _parse(source: Source) -> _Parsed:
    """`ast.dump` would not do for the hash: what it prints differs between versions of Python."""
    imports: list[tuple[int, str]] = []
    words: list[str] = []
    reads_docstrings = "__doc__" in source.text or "getdoc" in source.text
    pending: list[object] = [ast.parse(source.text, source.path)]
    for node in pending:  # which grows meanwhile
        if isinstance(node, ast.AST):
            names = []
            for name in node._fields:  # a plain loop, since every worker pays for this one
                if (value := getattr(node, name, None)) is not None and value != []:
                    names.append(name)
                    pending.append(value)
            words.append(f"{type(node).__name__}({' '.join(names)}")
            if type(node) is ast.Import or type(node) is ast.ImportFrom:
                imports += _imported_names(node)
        elif isinstance(node, list):
            items = [each for each in node if reads_docstrings or not _is_docstring(each)]
            words.append(f"[{len(items)}")
            pending += items
        else:
            words.append(hex(node) if type(node) is int else ascii(node))  # a huge integer has no repr
    return _Parsed(imports, digest(words))


def _is_docstring(node: object) -> bool:
    return (
        isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and type(node.value.value) is str
    )


def _imported_names(node: ast.Import | ast.ImportFrom) -> list[tuple[int, str]]:
    if isinstance(node, ast.Import):
        return [(0, alias.name) for alias in node.names]
    base = node.module or ""
    names = [base, *(f"{base}.{alias.name}".lstrip(".") for alias in node.names if alias.name != "*")]
    return [(node.level, name) for name in names]
