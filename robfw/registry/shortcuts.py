"""Installed plugins by name, for use from Python."""

import functools
import sys
from typing import Any

from robfw.plugin.errors import InputError
from robfw.plugin.factors import Contamination, DataSource, Estimator
from robfw.plugin.fitting import problem_finders
from robfw.plugin.problem import Problem
from robfw.registry.configure import configure
from robfw.registry.registry import Registry

_installed = functools.cache(Registry)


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
    The manual's page docs/data.md.
    """
    plugin: DataSource = _make("data", name, settings)
    return plugin


def contamination(name: str, /, **settings: Any) -> Contamination:
    """An installed contamination scheme.

    Parameters
    ----------
    name
        One that `robfw plugins` lists, as in `contamination("outliers", count=3)`.
    **settings
        As in an experiment file. A wrong name or setting raises InputError.

    Returns
    -------
    The plugin. Its `apply(sample, rng)` gives a contaminated `Sample`.

    References
    ----------
    The manual's page docs/data.md.
    """
    plugin: Contamination = _make("contamination", name, settings)
    return plugin


def estimator(name: str, /, **settings: Any) -> Estimator:
    """An installed estimator.

    Parameters
    ----------
    name
        One that `robfw plugins` lists, as in `estimator("kmeans", k=2)`.
    **settings
        As in an experiment file. A wrong name or setting raises InputError.

    Returns
    -------
    The plugin. Its `fit(x)` gives a `Fit`.

    References
    ----------
    The manual's page docs/estimators.md.
    """
    plugin: Estimator = _make("estimator", name, settings)
    return plugin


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
    The manual's page docs/measures.md.
    """
    return _make("measure", name, settings)


def problem_of(estimator: Estimator) -> Problem:
    """The problem that an estimator declares. For most it is clustering."""
    return declared_problem(estimator.problem, estimator.name)


problem_finders.append(problem_of)


def declared_problem(declared: object, by: str) -> Problem:
    if isinstance(declared, Problem):
        return declared
    if not isinstance(declared, str):
        raise InputError(f"{by}: a problem is declared by name or as an instance, not as {declared!r}")
    try:
        problem: Problem = _make("problem", declared, {})
    except InputError as error:
        raise InputError(
            f"{by}: {error} For one that is not installed, write problem = MyProblem()."
        ) from None
    return problem


def _make(kind: str, name: str, settings: dict[str, Any]) -> Any:
    cls = _installed().plugin(kind, name)
    sys.audit("robfw.plugin", cls)  # a worker notes that the calling plugin depends on this one
    try:
        return configure(cls, settings)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
