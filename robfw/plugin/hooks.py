"""The hooks through which a module offers plugins."""

from collections.abc import Callable, Mapping, Sequence

import pluggy

from robfw.plugin.factors import Contamination, DataSource, Estimator
from robfw.plugin.measures import AnyMeasure
from robfw.plugin.problem import Problem

hookspec = pluggy.HookspecMarker("robfw")
hookimpl = pluggy.HookimplMarker("robfw")


@hookspec
def robfw_data_sources() -> Sequence[type[DataSource]] | None:
    """Data source classes."""


@hookspec
def robfw_contaminations() -> Sequence[type[Contamination]] | None:
    """Contamination classes."""


@hookspec
def robfw_estimators() -> Sequence[type[Estimator]] | None:
    """Estimator classes."""


@hookspec
def robfw_measures() -> Sequence[type[AnyMeasure]] | None:
    """Measure classes, of any of the three kinds."""


@hookspec
def robfw_problems() -> Sequence[type[Problem]] | None:
    """Problem classes."""


@hookspec
def robfw_views() -> Mapping[str, str] | None:
    """SQL views by name, each a SELECT over the public views."""


@hookspec
def robfw_queries() -> Mapping[str, str] | None:
    """SQL by name, for `robfw query NAME`."""


@hookspec
def robfw_figures() -> Mapping[str, Callable[..., None]] | None:
    """Functions of a `robfw.Canvas` by name, which draw an experiment's figures. Only a report calls this."""


@hookspec
def robfw_commands() -> Mapping[str, Callable[..., None]] | None:
    """Typer command functions by name, for `robfw NAME`. Only the command line calls this."""
