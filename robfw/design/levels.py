"""The levels of one factor: a table's varied settings crossed, and its links followed."""

import contextlib
import itertools
import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, cast

from robfw.definition.experiment import COMMON, NONE, Experiment, Table, takes_missing
from robfw.design.reference import PluginRef
from robfw.identity.classes import code_fingerprint, plugin_key, text_fingerprint
from robfw.identity.code import digest
from robfw.identity.history import History, Revision, subjects_of
from robfw.identity.ownership import SHIPPED
from robfw.identity.probes import identity_of
from robfw.plugin.base import Plugin, identity_settings
from robfw.plugin.declaration import Declaration
from robfw.plugin.errors import describe, suggest
from robfw.plugin.factors import Contamination, Estimator
from robfw.plugin.measures import AnyMeasure
from robfw.plugin.roles import searched_in
from robfw.registry.configure import SettingError, show
from robfw.registry.registry import Origin
from robfw.registry.shortcuts import problem_of


@dataclass(frozen=True, eq=False)
class Choice:
    """One value for each of a table's varied settings. Its links are still open."""

    table: Table
    name: str
    settings: Mapping[str, Any]
    varied: Mapping[str, str | None]  # the settings in the name, each with its value's short name if any


@dataclass(frozen=True, eq=False)
class Level(PluginRef):
    """A configured plugin, under its name in the design."""

    name: str
    label: str
    varied: Mapping[str, str | None]  # as in its `Choice`
    plugin: Plugin
    revision: Revision

    def reference(self) -> PluginRef:
        """The part that goes to a worker."""
        return PluginRef(*(getattr(self, each.name) for each in fields(PluginRef)))


def choices_of(tables: list[Table]) -> list[Choice]:
    choices: dict[str, Choice] = {}
    for table in tables:
        fixed = {key: _with_none(value) for key, value in table.settings.items()}
        for values in itertools.product(*table.vary.values()):
            varied = {key: _with_none(each.value) for key, each in zip(table.vary, values, strict=True)}
            names = {key: each.short_name for key, each in zip(table.vary, values, strict=True)}
            shown = ", ".join(f"{key}={names[key] or _in_name(value)}" for key, value in varied.items())
            name = f"{table.label}({shown})" if varied else table.label
            if name in choices:
                is_repeat = choices[name].table is table
                fix = "Remove the repeat." if is_repeat else "Give one table another label."
                raise table.error(f"two levels are named {name!r}. {fix}")
            choices[name] = Choice(table, name, fixed | varied, names)
    return list(choices.values())


def _with_none(value: Any) -> Any:
    if isinstance(value, dict):
        return None if value == NONE else {key: _with_none(item) for key, item in value.items()}
    return [_with_none(item) for item in value] if isinstance(value, list) else value


def _check_declaration(plugin: Plugin, table: Table) -> None:
    try:
        declaration = plugin.declaration() if isinstance(plugin, AnyMeasure) else Declaration()
        mode = plugin.declared_mode() if isinstance(plugin, Contamination) else None
    except Exception as error:
        raise table.error(f"its declaration raised {describe(error)}") from error
    if not isinstance(declaration, Declaration):
        raise table.error(f"declaration must return a robfw.Declaration, not {type(declaration).__name__}")
    if mode not in ("add", "replace", "delete", None):
        raise table.error(f'declared_mode must return "add", "replace", "delete" or None, not {mode!r}')


def _has_own_problem(plugin: Plugin) -> bool:
    """Whether it is an estimator whose problem is not built in."""
    with contextlib.suppress(Exception):  # a faulty declaration is reported where the problem is needed
        if isinstance(plugin, Estimator):
            return type(problem_of(plugin)).__module__.partition(".")[0] not in SHIPPED
    return False


def _in_name(value: Any) -> str:
    is_plain = isinstance(value, str | float)
    return str(value) if is_plain else json.dumps(value, default=str, ensure_ascii=False)


class LevelMaker:
    """Turns choices into levels, making each distinct one once."""

    def __init__(self, experiment: Experiment, measures: list[Choice], history: History) -> None:
        self._files, self._registry = experiment.files, experiment.registry
        self._history, self._common = history, experiment.common_random_numbers
        self._levels: dict[tuple[Choice, str], Level] = {}
        self._code: dict[type[Plugin], tuple[str, str]] = {}
        self._offered: dict[Level, dict[str, Any]] = {}
        self._stand_ins: dict[str, Any] = {}
        for choice in measures:
            if not choice.table.link:
                self._stand_ins |= cast(AnyMeasure, self.make(choice, {}).plugin).searches()

    def make(self, choice: Choice, earlier: Mapping[str, Level]) -> Level:
        if not choice.table.link and (level := self._levels.get((choice, "{}"))):
            return level
        linked = {key: self._follow(choice.table, key, earlier) for key in choice.table.link}
        key = (choice, repr(linked))
        if key not in self._levels:
            self._levels[key] = self._configure(choice, {**choice.settings, **linked}, earlier)
        return self._levels[key]

    def _follow(self, table: Table, key: str, earlier: Mapping[str, Level]) -> Any:
        factor, attribute = table.link[key]
        level = earlier[factor]
        where = f'link.{key} = "{factor}.{attribute}"'
        if level not in self._offered:
            try:
                self._offered[level] = level.plugin.offered()
            except Exception as error:
                raise table.error(f"{where}: {factor} {level.name} raised {describe(error)}") from error
        offered = self._offered[level] | dict.fromkeys(level.left_out)
        if offered.get(attribute) is None:
            known = [name for name, value in offered.items() if value is not None]
            hint = "Set it, or exclude this pairing." if attribute in offered else suggest(attribute, known)
            raise table.error(f"{where}: {factor} {level.name} has no {attribute}. {hint}")
        return offered[attribute]

    def _configure(self, choice: Choice, given: dict[str, Any], earlier: Mapping[str, Level]) -> Level:
        table, cls = choice.table, choice.table.plugin
        missing = given.pop("missing", "keep") if takes_missing(cls) else "keep"
        if missing not in ("keep", "drop"):
            raise table.error(f'missing = {show(missing)}: should be "keep" or "drop"')
        searched = searched_in(cls, self._stand_ins) if issubclass(cls, Contamination) else {}
        required = [key for key, field in cls.model_fields.items() if field.is_required()]
        left_out = tuple(key for key in required if key in searched and key not in given)
        given |= {key: searched[key] for key in left_out}
        try:
            plugin, files = self._files.configure(cls, given)
        except SettingError as error:
            raise table.error(f"{error}{self._advice(choice, given, error.key, earlier)}") from None
        try:
            if cls not in self._code:
                self._code[cls] = code_fingerprint(cls), text_fingerprint(cls)
            code, _ = fingerprints = self._code[cls]
            if cls.fingerprint is not Plugin.fingerprint:
                fingerprints = (own := str(plugin.fingerprint())), own
            settings = identity_settings(plugin, self._files.folder)
            settings_hash = digest(settings)
        except Exception as error:
            raise table.error(f"cannot hash its settings and code: {describe(error)}") from error
        _check_declaration(plugin, table)
        revision = self._history.choose(plugin_key(cls), *fingerprints)
        recomputed = [self._history.recomputed[each] for each in subjects_of(cls, settings_hash)]
        stem = digest(
            plugin.name,
            settings | ({"missing": missing} if missing == "drop" else {}),
            revision.token,
            *left_out,
            *[COMMON] * self._common,
            *(recomputed if any(recomputed) else ()),
        )
        variant = self._history.variants.get(stem, "")
        is_built_in = self._registry.origin(cls.plugin_kind, cls.name) is Origin.BUILT_IN
        own_problem = _has_own_problem(plugin)
        return Level(
            kind=cls.plugin_kind,
            plugin_name=plugin.name,
            location=f"{type(plugin).__module__}:{type(plugin).__qualname__}",
            given=given,
            files=files,
            settings_hash=settings_hash,
            code=code,
            token=revision.token,
            stem=stem,
            variant=variant,
            identity=identity_of(stem, variant),
            is_probed=not is_built_in or getattr(plugin, "runs_users_code", False) or own_problem,
            left_out=left_out,
            drops_incomplete=missing == "drop",
            has_own_problem=own_problem,
            shares_stream=self._common,
            name=choice.name,
            label=table.label,
            varied=choice.varied,
            plugin=plugin,
            revision=revision,
        )

    def _advice(
        self, choice: Choice, given: dict[str, Any], key: str | None, earlier: Mapping[str, Level]
    ) -> str:
        table = choice.table
        if key is None:  # the settings are at fault together, as they may be in only some levels
            return f" (in {choice.name})" if choice.varied else ""
        if key in table.link:
            factor = table.link[key][0]
            return f" (link.{key} took it from {factor} {earlier[factor].name})"
        if key in table.vary:
            return f" (in vary.{key}{f', level {name!r}' if (name := choice.varied[key]) else ''})"
        values = given.get(key)
        if isinstance(values, list) and values:
            try:
                self._files.configure(table.plugin, given | {key: values[0]})
            except SettingError as error:
                if error.key == key:
                    return ""
            return f". To try each of these, write vary.{key} = {show(values)}"
        return ""
