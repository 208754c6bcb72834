"""From TOML to an Experiment. Every error names the file, the table and the key."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from robfw.definition.experiment import (
    FACTORS,
    NONE,
    Exclusion,
    Experiment,
    Table,
    Target,
    Varied,
    takes_missing,
)
from robfw.plugin.base import Plugin
from robfw.plugin.errors import InputError, suggest
from robfw.plugin.file import File
from robfw.plugin.measures import Measure, PopulationMeasure
from robfw.registry.configure import explain, show
from robfw.registry.fresh import require_timely_import
from robfw.registry.local import LocalCode, read_local_code
from robfw.registry.registry import KINDS, RESERVED_KEYS, Registry

_TABLE_KEYS = (*KINDS, "exclude", "precision")
_MAX_DEPTH = 50  # far more than any setting needs, and far less than overflows Python's stack
_MAX_DIGITS = 300  # so that every integer can be printed, or made a float


class _Header(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    name: str = Field(min_length=1)
    seed: int = Field(default=0, ge=0)
    common_random_numbers: bool = False
    replicates: int = Field(default=1, ge=1)
    timeout: float | None = Field(default=None, gt=0, le=1e8)
    baseline: str | None = None
    plugins: list[str] = []


class _Precision(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    quantity: str = Field(min_length=1)
    mcse: float = Field(gt=0, allow_inf_nan=False)
    measure: str | None = None
    min_replicates: int = Field(default=50, ge=10)


def load_experiment(path: Path) -> Experiment:
    return parse_experiment(path, File.read(str(path)).text())


def parse_experiment(
    path: Path, text: str, local: LocalCode | None = None, meant: Iterable[type[Plugin]] = ()
) -> Experiment:
    """`local` stands in for the plugin files on disk. The installed classes in `meant` must not be hidden."""
    document = _document(path, text)
    given = {"name": path.stem} | {key: value for key, value in document.items() if key not in _TABLE_KEYS}
    try:
        header = _Header.model_validate(given)
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error, given, [*_Header.model_fields, *_TABLE_KEYS])}") from None
    try:
        local = local or read_local_code(header.plugins, path.parent)
        require_timely_import(local, header.timeout)
        registry = Registry(local)
    except InputError as error:
        raise InputError(f"{path}: plugins: {error}") from error
    for cls in meant:
        if registry.plugin(cls.plugin_kind, cls.name) is not cls:
            raise InputError(
                f"{path}: the installed {cls.plugin_kind} {cls.name} is given, and one of your own has "
                "that name too. Rename yours to use both."
            )

    document["contamination"] = document.get("contamination") or [{"use": "none"}]
    tables = {
        kind: [_table(where, kind, entries, registry) for where, entries in _listed(path, document, kind)]
        for kind in KINDS
    }
    for kind in KINDS:
        if not tables[kind]:
            raise InputError(f"{path}: there is no [[{kind}]] table. `robfw plugins` lists what one can use.")
    return Experiment(
        path=path,
        text=text,
        name=header.name,
        seed=header.seed,
        common_random_numbers=header.common_random_numbers,
        replicates=header.replicates,
        timeout=header.timeout,
        baseline=header.baseline,
        local=local,
        registry=registry,
        tables=tables,
        exclusions=[_exclusion(where, entries) for where, entries in _listed(path, document, "exclude")],
        targets=[
            _target(where, entries, tables["measure"])
            for where, entries in _listed(path, document, "precision")
        ],
    )


def _lookalike(text: str, error: tomllib.TOMLDecodeError) -> str:
    """A word processor's spaces, quotes and dashes look like the plain ones."""
    if not (place := re.search(r"at line (\d+), column (\d+)", str(error))):
        return ""
    character = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
    if character.isascii() or character.isalpha():
        return ""
    return f". The character there is {unicodedata.name(character, ascii(character))}. Type a plain one."


def _document(path: Path, text: str) -> dict[str, Any]:
    too_deep = InputError(f"{path}: lists and tables are nested more than {_MAX_DEPTH} deep")
    too_long = InputError(f"{path}: an integer has more than {_MAX_DIGITS} digits")
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}{_lookalike(text, error)}") from None
    except RecursionError:
        raise too_deep from None
    except ValueError:  # Python's own limit on digits
        raise too_long from None
    # Dotted keys and hexadecimal numbers get past the parser at any size.
    values, limit = list(document.values()), 10**_MAX_DIGITS
    for _ in range(_MAX_DEPTH):
        if any(isinstance(value, int) and abs(value) >= limit for value in values):
            raise too_long
        nested = (
            each.values() if isinstance(each, dict) else each
            for each in values
            if isinstance(each, dict | list)
        )
        values = [value for each in nested for value in each]
    if values:
        raise too_deep
    return document


def _listed(path: Path, document: dict[str, Any], key: str) -> list[tuple[str, dict[str, Any]]]:
    """The tables under `key`, each with the words that locate it."""
    tables = document.get(key, [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"{path}: {key} must be written as [[{key}]] tables, with double brackets")
    return [(f"{path}: [[{key}]] table {number}", table) for number, table in enumerate(tables, 1)]


def _table(where: str, kind: str, entries: dict[str, Any], registry: Registry) -> Table:
    use = entries.get("use")
    if not isinstance(use, str):
        raise InputError(f'{where}: use = "NAME" must name the plugin. `robfw plugins` lists them.')
    try:
        plugin = registry.plugin(kind, use)
    except InputError as error:
        raise InputError(f"{where}: use: {error}") from None
    label = entries.get("label", use)
    if not isinstance(label, str) or not label.strip():
        raise InputError(f"{where}: label = {show(label)}: should be text")
    where = f"{where} ({label})"

    own_keys = framework_keys(plugin)
    settings = {key: value for key, value in entries.items() if key not in own_keys}
    vary, link = entries.get("vary", {}), entries.get("link", {})
    known, seen = [*plugin.model_fields, *["missing"] * takes_missing(plugin)], dict[str, str]()
    for prefix, group in ("", settings), ("vary.", vary), ("link.", link):
        if not isinstance(group, dict):
            raise InputError(f"{where}: {prefix[:-1]} needs a setting's name, as in {prefix}SETTING = ...")
        for key in group:
            if key not in known:
                hint = suggest(key, [*known, *(() if prefix else own_keys)])
                if prefix and key in own_keys:
                    hint = f"Only the plugin's settings can be varied or linked, and {key} is not one."
                elif key in _Header.model_fields:
                    hint = "If it is for the whole experiment, move it above the first table."
                raise InputError(f"{where}: unknown key {prefix + key!r}. {hint}")
            if seen.setdefault(key, prefix + key) != prefix + key:
                raise InputError(f"{where}: {seen[key]} and {prefix}{key} are both set. Keep one.")
    varied = {key: _varied(f"{where}: vary.{key} = {show(values)}", values) for key, values in vary.items()}
    links = {key: _link(f"{where}: link.{key} = {show(to)}", kind, to) for key, to in link.items()}
    replicates = _replicates(where, plugin, entries.get("replicates")) if "replicates" in own_keys else None
    return Table(where, plugin, label, settings, varied, links, replicates)


def framework_keys(plugin: type[Plugin]) -> tuple[str, ...]:
    """The keys of its table that are not settings. A measure may have taken `replicates` for a setting."""
    takes_replicates = plugin.plugin_kind == "measure" and "replicates" not in plugin.model_fields
    return (*RESERVED_KEYS, "replicates") if takes_replicates else RESERVED_KEYS


def _varied(where: str, values: object) -> list[Varied]:
    if not isinstance(values, list | dict) or not values:
        raise InputError(f"{where}: should be a list of one level or more, or a table of them by name")
    if isinstance(values, list):
        return [Varied(None, value) for value in values]
    if not all(name.strip() for name in values):
        raise InputError(f"{where}: a level's name should not be blank")
    return [Varied(name, value) for name, value in values.items()]


def _replicates(where: str, measure: type[Plugin], given: object) -> int | None:
    if given in (None, NONE):
        return None
    if type(given) is not int or given < 1:
        raise InputError(f"{where}: replicates = {show(given)}: should be a whole number, 1 or more")
    if issubclass(measure, PopulationMeasure):
        raise InputError(
            f"{where}: {measure.name} is computed once for a combination, so it has no replicates"
        )
    return given


def _link(where: str, kind: str, target: object) -> tuple[str, str]:
    # Links point backward only, which is what lets all estimators see the same sample.
    earlier = FACTORS[: list(KINDS).index(kind)]
    if not earlier:
        raise InputError(f"{where}: data come first, so they cannot follow another factor")
    factor, _, attribute = str(target).partition(".")
    if factor not in earlier or not attribute:
        raise InputError(f"{where}: should be {' or '.join(f'{each}.SETTING' for each in earlier)}")
    return factor, attribute


def _exclusion(where: str, entries: dict[str, Any]) -> Exclusion:
    if not entries:
        raise InputError(f"{where} is empty. Give it one or more of: {', '.join(KINDS)}.")
    names = {}
    for key, value in entries.items():
        if key not in KINDS:
            raise InputError(f"{where}: unknown key {key!r}. {suggest(key, KINDS)}")
        names[key] = tuple(value) if isinstance(value, list) else (value,)
        if not names[key] or not all(isinstance(name, str) for name in names[key]):
            raise InputError(f"{where}: {key} = {show(value)}: should be a label or level name, or a list")
    return Exclusion(where, names)


def _target(where: str, entries: dict[str, Any], measures: list[Table]) -> Target:
    try:
        given = _Precision.model_validate(entries)
    except ValidationError as error:
        raise InputError(f"{where}: {explain(error, entries, _Precision.model_fields)}") from None
    labels = list(dict.fromkeys(table.label for table in measures if issubclass(table.plugin, Measure)))
    if not labels:
        raise InputError(f"{where}: no measure gives a value for each trial, so none has a standard error")
    if given.measure is None and len(labels) > 1:
        raise InputError(
            f"{where}: measure is missing. Say which gives {given.quantity}: {', '.join(labels)}."
        )
    measure = labels[0] if given.measure is None else given.measure
    return Target(where, measure, given.quantity, given.mcse, given.min_replicates)
