"""Installed plugins by name, for use from Python."""

import functools
import sys
from typing import Any

from robfw.plugin.errors import InputError
from robfw.plugin.factors import Contamination, DataSource, Estimator
from robfw.plugin.problem import Problem
from robfw.registry.configure import configure
from robfw.registry.registry import Registry

_installed = functools.cache(Registry)


def data_source(name: str, /, **settings: Any) -> DataSource:
    """The data source with this name and these settings."""
    plugin: DataSource = _make("data", name, settings)
    return plugin


def contamination(name: str, /, **settings: Any) -> Contamination:
    """The contamination with this name and these settings."""
    plugin: Contamination = _make("contamination", name, settings)
    return plugin


def estimator(name: str, /, **settings: Any) -> Estimator:
    """The estimator with this name and these settings: `estimator("kmeans", k=2).fit(x)`."""
    plugin: Estimator = _make("estimator", name, settings)
    return plugin


def measure(name: str, /, **settings: Any) -> Any:
    """The measure with this name and these settings. It may be of any of the three kinds."""
    return _make("measure", name, settings)


def problem_of(estimator: Estimator) -> Problem:
    """The problem that an estimator declares. For most it is clustering."""
    return declared_problem(estimator.problem, estimator.name)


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
