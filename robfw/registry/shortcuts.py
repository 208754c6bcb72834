"""Installed plugins by name, for use from Python."""

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeAlias, cast
from weakref import WeakValueDictionary

from pydantic import BeforeValidator, ValidationInfo

from robfw.identity.ownership import SHIPPED
from robfw.plugin import lookup
from robfw.plugin.base import Plugin
from robfw.plugin.errors import InputError
from robfw.plugin.factors import Contamination, DataSource, Estimator
from robfw.plugin.file import FileReader
from robfw.plugin.problem import Problem
from robfw.plugin.trust import Code, settings_with_code
from robfw.registry.configure import configure
from robfw.registry.registry import Origin, Registry, local_plugins

_installed = functools.cache(Registry)
_wrapped: WeakValueDictionary[tuple[int, str], type[Estimator]] = WeakValueDictionary()


def data_source(name: str, /, **settings: Any) -> DataSource:
    """An installed data source.

    Parameters
    ----------
    name
        One that `robfw plugins` lists, as in `data_source("normal", n=50)`.
    **settings
        As in an experiment file. A wrong name or setting raises InputError.

    Returns
    -------
    The plugin. Its `draw(rng)` gives a `Sample`.

    References
    ----------
    The manual's page docs/guides/data.md.
    """
    plugin: DataSource = _make("data", name, settings)
    return plugin


def contamination(name: str | Mapping[str, Any], /, **settings: Any) -> Contamination:
    """An installed contamination scheme.

    Parameters
    ----------
    name
        One that `robfw plugins` lists, as in `contamination("outliers", count=3)`. Or a table with `use` and
        settings, which may also name a scheme of the experiment's local files.
    **settings
        As in an experiment file. A wrong name or setting raises InputError.

    Returns
    -------
    The plugin. Its `apply(sample, rng)` gives a contaminated `Sample`.

    References
    ----------
    The manual's page docs/guides/data.md.
    """
    if isinstance(name, Mapping):
        return _scheme_in({**name, **settings})
    plugin: Contamination = _make("contamination", name, settings)
    return plugin


def _scheme_in(table: object, read: FileReader | None = None) -> Contamination:
    settings = dict(table) if isinstance(table, Mapping) else {}
    if not isinstance(name := settings.pop("use", None), str):
        raise InputError('each scheme is a table with its name, such as {use = "outliers", count = 3}')
    local = local_plugins.get(("contamination", name))
    return cast(Contamination, _make("contamination", name, settings, local, read))


def _checked_table(given: object, info: ValidationInfo) -> dict[str, Any]:
    def table_of(scheme: Contamination) -> dict[str, Any]:
        return {"use": scheme.name} | {key: value for key, value in scheme if key in scheme.model_fields_set}

    scheme = _scheme_in(table_of(given) if isinstance(given, Contamination) else given, info.context)
    if isinstance(given, Contamination) and type(given) is not type(scheme):
        raise InputError(f"{type(given).__name__} has the name of another scheme. Offer it in a plugin file.")
    if unset := scheme.unset():
        raise InputError(f"{scheme.name} has no {unset[0]} set")
    return table_of(scheme)


def _are_data(tables: list[dict[str, Any]]) -> bool:
    return all(
        _installed().origin("contamination", each["use"]) is Origin.BUILT_IN
        and not settings_with_code(_installed().plugin("contamination", each["use"]), each)
        for each in tables
    )


SchemeTables: TypeAlias = Annotated[
    tuple[Annotated[dict[str, Any], BeforeValidator(_checked_table)], ...], Code(unless=_are_data)
]
"""The type of a setting that lists schemes. `robfw.contamination(table)` makes each."""


def estimator(name: str | Callable[..., Any] | Estimator, /, **settings: Any) -> Estimator:
    """An installed estimator, or a plain function as one.

    Parameters
    ----------
    name
        One that `robfw plugins` lists, as in `estimator("kmeans", k=2)`. Or a function, with the settings of
        the estimator `python`. An estimator or its class will do too.
    **settings
        As in an experiment file. A wrong name or setting raises InputError.

    Returns
    -------
    The plugin. Its `fit(x)` gives a `Fit`.

    References
    ----------
    The manual's page docs/methods/index.md.
    """
    if isinstance(name, Estimator):
        return name.replace(**settings) if settings else name
    if not isinstance(name, str) and not callable(name):
        raise InputError(f"an estimator is given as itself, by name or as a function, not as {name!r:.60}")
    if name == "python" and callable(settings.get("function")):
        name = settings.pop("function")
    if isinstance(name, str):
        plugin: Estimator = _make("estimator", name, settings)
        return plugin
    return cast(Estimator, configure(estimator_class(name), settings))


def estimator_class(given: Callable[..., Any], label: str | None = None) -> type[Estimator]:
    """For a function, a class that is named by the label or after it. It never hides an installed one."""
    if isinstance(given, type):
        if not issubclass(given, Estimator):
            raise InputError(f"{given.__name__} is a class, but no robfw.Estimator")
        return given
    name = label or getattr(getattr(given, "func", given), "__name__", type(given).__name__).strip("<>")
    is_taken = any(cls.name == name and issubclass(cls, Estimator) for cls, _ in _installed().listing())
    name += "_function" * is_taken
    if (key := (id(given), name)) not in _wrapped:  # the class keeps the function, and so its id
        _wrapped[key] = cast(Any, _installed().plugin("estimator", "python")).wrapping(given, name)
    return _wrapped[key]


def measure(name: str, /, **settings: Any) -> Any:
    """An installed measure.

    Parameters
    ----------
    name
        One that `robfw plugins` lists, as in `measure("breakdown_point")`.
    **settings
        As in an experiment file. A wrong name or setting raises InputError.

    Returns
    -------
    A `Measure`, a `PopulationMeasure` or an `AggregateMeasure`.

    References
    ----------
    The manual's page docs/measures/index.md.
    """
    return _make("measure", name, settings)


def problem_of(estimator: Estimator) -> Problem:
    """The problem that an estimator declares. For most it is clustering."""
    declared, cls = estimator.problem, type(estimator)
    if isinstance(declared, str) and (local := local_plugins.get(("problem", declared))):
        is_built_in = cls.__module__.partition(".")[0] in SHIPPED and cls.problem is declared
        if not is_built_in:  # a built-in that always has one problem means the built-in of that name
            return cast(Problem, _make("problem", declared, {}, local))
    return declared_problem(declared, estimator.name)


lookup.problem_of, lookup.estimator = problem_of, estimator


def declared_problem(declared: object, by: str) -> Problem:
    if isinstance(declared, Problem):
        return declared
    if not isinstance(declared, str):
        raise InputError(f"{by}: a problem is declared by name or as an instance, not as {declared!r}")
    try:
        problem: Problem = _make("problem", declared, {})
    except InputError as error:
        raise InputError(
            f"{by}: {error} For one that no plugin offers, write problem = MyProblem()."
        ) from None
    return problem


def _make(
    kind: str,
    name: str,
    settings: dict[str, Any],
    local: type[Plugin] | None = None,
    read: FileReader | None = None,
) -> Any:
    cls = local or _installed().plugin(kind, name)
    sys.audit("robfw.plugin", cls)  # a worker notes that the calling plugin depends on this one
    try:
        return configure(cls, settings, read) if settings or kind != "problem" else _plain_problem(cls)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


@functools.lru_cache(maxsize=64)
def _plain_problem(cls: type[Plugin]) -> Plugin:
    """Measures ask for it several times in each trial."""
    return configure(cls, {})
