"""An experiment's document as TOML, in its own order."""

from collections.abc import Mapping
from typing import Any

import tomli_w


def as_text(document: Mapping[str, Any]) -> str:
    """Nested tables are inline. `tomli_w` would move them last, which reorders levels and their names."""
    listed = {key: value for key, value in document.items() if _is_tables(value)}
    sections = [_entries({key: value for key, value in document.items() if key not in listed})]
    sections += [[f"[[{_key(key)}]]", *_entries(table)] for key, tables in listed.items() for table in tables]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _is_tables(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, dict) for each in value)


def _entries(table: Mapping[str, Any]) -> list[str]:
    return [f"{_key(key)} = {_inline(value)}" for key, value in table.items()]


def _key(key: str) -> str:
    return tomli_w.dumps({key: 0}).removesuffix(" = 0\n")


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(_entries(value))}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return tomli_w.dumps({"key": value}).removeprefix("key = ").removesuffix("\n")
