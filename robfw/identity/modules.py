"""The user's importable modules: where each is, and what it holds."""

import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from robfw.identity.code import module_file
from robfw.identity.objects import members_of, shallow_fingerprint
from robfw.identity.ownership import SHIPPED, is_tracked


def find_module(name: str, search_path: Sequence[str] | None = None) -> Path | None:
    """The file that a new process would import, if it is tracked. Nothing is imported."""
    top, _, rest = name.partition(".")
    specs = (each.find_spec(top, search_path if each is PathFinder else None) for each in sys.meta_path)
    if not top or not (spec := next(filter(None, specs), None)):
        return None
    if rest:
        found = (module_file(Path(folder), rest) for folder in spec.submodule_search_locations or ())
        file = next(filter(None, found), None)
    else:
        file = Path(spec.origin) if spec.origin and spec.has_location else None
    return file.absolute() if file and is_tracked(file.absolute()) else None


def ignore_users_bytecode() -> None:
    """For a process of robfw's own. Python trusts a .pyc whose source has the same size and second."""
    get_code = SourceFileLoader.get_code

    def from_source(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        if fullname.partition(".")[0] in SHIPPED or not is_tracked(Path(loader.path).absolute()):
            return get_code(loader, fullname)
        sys.audit("robfw.module", fullname, loader.path)  # before it can fail, so that its repair is noticed
        return loader.source_to_code(loader.get_data(loader.path), loader.path)

    SourceFileLoader.get_code = from_source  # type: ignore[method-assign, assignment]


def attributes_of(module: ModuleType) -> Iterator[tuple[str, Any]]:
    """Its globals, and under dotted names the attributes of the classes and functions that it defines."""
    for name, value in list(vars(module).items()):
        is_submodule = isinstance(value, ModuleType) and value.__name__ == f"{module.__name__}.{name}"
        if not name.startswith("__") and not is_submodule:
            yield name, value
            if isinstance(value, type | FunctionType) and defines(module, name, value):
                yield from ((f"{name}.{key}", member) for key, member in members_of(value).items())


def defines(module: ModuleType, name: str, value: Any) -> bool:
    """Whether the value is what a `def` or `class` statement of the module made under this name."""
    if not (callable(value) or isinstance(value, classmethod)):
        return False
    is_own = getattr(value, "__module__", None) == module.__name__
    return is_own and getattr(value, "__qualname__", None) == name


def attribute_fingerprints(module: ModuleType) -> dict[str, str]:
    return {
        name: shallow_fingerprint(value, is_definition=defines(module, name, value))
        for name, value in attributes_of(module)
    }
