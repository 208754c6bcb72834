"""Writes docs/reference/*.md from the built-in plugins and the commands. `make reference` runs it."""

import inspect
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import starmap
from pathlib import Path
from typing import Any, get_type_hints

import typer
from pydantic.fields import FieldInfo

import robfw
from robfw.cli import application
from robfw.registry.registry import BUILT_IN, Registry
from robfw.terminal.catalogue import default_of
from robfw_builtin.contaminations.scheme import Scheme

FOLDER = Path(__file__).parents[1] / "reference"

_NOTICE = "<!-- Written by `make reference`. To change it, edit the code's docstrings and descriptions. -->"
_KINDS = {
    "estimator": (
        "estimators",
        "Estimators",
        "Each has a page under [Methods](../methods/index.md).",
    ),
    "data": ("data", "Data sources", "The guide is [Simulate data and contamination](../guides/data.md)."),
    "contamination": (
        "contaminations",
        "Contaminations",
        "The guide is [Simulate data and contamination](../guides/data.md#choose-a-scheme).",
    ),
    "measure": (
        "measures",
        "Measures",
        "Each has a page under [Measures](../measures/index.md), with the quantities that it stores.",
    ),
    "problem": ("problems", "Problems", "The guide is [Problems](../plugins/problem.md)."),
}
_LIMITS = {"ge": "at least", "gt": "over", "le": "at most", "lt": "under"}
_PRACTICAL = 1000  # a greater limit only guards against overflow or a slip


def pages() -> dict[Path, str]:
    plugins = [plugin for plugin, provider in Registry().listing() if provider == BUILT_IN]
    blocks = {
        name: [f"# {title}", guide, *_plugins([each for each in plugins if each.plugin_kind == kind])]
        for kind, (name, title, guide) in _KINDS.items()
    }
    blocks["commands"] = ["# Commands", *_commands("robfw", typer.main.get_command(application()))]
    return {FOLDER / f"{name}.md": "\n\n".join([_NOTICE, *each]) + "\n" for name, each in blocks.items()}


def _plugins(plugins: Sequence[type[robfw.Plugin]]) -> Iterator[str]:
    """An overview, and then each plugin. The settings that contaminations share are given once."""
    about = {each: _markdown(each.__doc__) for each in plugins}
    yield _table(
        ["name", "what it is"],
        [[f"[`{each.name}`](#{each.name})", about[each].partition("\n")[0]] for each in plugins],
    )
    if any(issubclass(each, Scheme) for each in plugins):
        yield from ("## Shared settings", "Every scheme but `none` and `independent_cells` has these.")
        yield _settings(Scheme.model_fields)
    for plugin in plugins:
        shared = Scheme.model_fields if issubclass(plugin, Scheme) else {}
        own = {
            name: field
            for name, field in plugin.model_fields.items()
            if name not in shared or field.default != shared[name].default
        }
        yield from (f"## `{plugin.name}`", about[plugin], *([_settings(own)] if own else []))


def _settings(fields: Mapping[str, FieldInfo]) -> str:
    return _table(["setting", "default", "meaning"], starmap(_setting, fields.items()))


def _setting(name: str, field: FieldInfo) -> tuple[str, str, str]:
    default = "required" if field.is_required() else default_of(field)
    meaning = re.sub(r'"[^"]*"', r"`\g<0>`", field.description or "")
    limits = [
        f"{words} {limit:g}"
        for each in field.metadata
        for key, words in _LIMITS.items()
        if (limit := getattr(each, key, None)) is not None and abs(limit) < _PRACTICAL
    ]
    meaning += f" ({' and '.join(limits)})" if len(limits) > 1 else ""
    return f"`{name}`", default if default in ("required", "unset", "computed") else f"`{default}`", meaning


def _commands(name: str, command: Any) -> Iterator[str]:
    if hasattr(command, "commands"):
        for word, each in command.commands.items():
            yield from _commands(f"{name} {word}", each)
        return
    yield from (f"## `{name}`", _markdown(command.help))
    types = get_type_hints(inspect.unwrap(command.callback))
    rows = (_parameter(each, types[each.name]) for each in command.params)
    yield _table(["argument or option", "default", "meaning"], rows)


def _parameter(parameter: Any, kind: Any) -> tuple[str, str, str]:
    is_option = parameter.param_type_name == "option"
    names = [*parameter.opts, *parameter.secondary_opts] if is_option else [parameter.name.upper()]
    default = parameter.default
    if isinstance(default, bool):
        default = parameter.opts[0] if default else None
    choices = ", ".join(f"`{each}`" for each in getattr(kind, "__members__", ()))
    return (
        ", ".join(f"`{each}`" for each in names),
        "required" if parameter.required else "" if default is None else f"`{default}`",
        (parameter.help or "") + f" One of {choices}." * bool(choices),
    )


def _markdown(docstring: str | None) -> str:
    """NumPy's underlined headings become a paragraph's first word."""
    return re.sub(r"^(\w+)\n-+\n", r"**\1.** ", inspect.cleandoc(docstring or ""), flags=re.MULTILINE)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
