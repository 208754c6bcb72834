"""The checks of `robfw check`, for a plugin's own tests.

@robfw.testing.parametrize(Median(), Median(shift=1))
def test_median(check):
    check()
"""

from typing import Any

from robfw.plugin.base import Plugin
from robfw.plugin.factors import Contamination, DataSource, Estimator
from robfw.plugin.measures import AnyMeasure
from robfw.plugin.problem import Problem
from robfw.testing.estimators import estimator_checks
from robfw.testing.inputs import GROSS, SHIFT, with_outliers
from robfw.testing.measures import measure_checks
from robfw.testing.problems import problem_checks
from robfw.testing.samples import contamination_checks, data_source_checks
from robfw.testing.verdicts import Check, Remark, Verdict, require

__all__ = [
    "GROSS",
    "SHIFT",
    "Check",
    "Remark",
    "Verdict",
    "check_plugin",
    "checks_of",
    "parametrize",
    "require",
    "with_outliers",
]


def checks_of(plugin: Plugin | type[Plugin]) -> list[Check]:
    """Every check for a plugin. A class stands for its `examples()`."""
    if isinstance(plugin, type):
        return [check for settings in plugin.examples() for check in checks_of(plugin(**settings))]
    if isinstance(plugin, Estimator):
        return estimator_checks(plugin)
    if isinstance(plugin, DataSource):
        return data_source_checks(plugin)
    if isinstance(plugin, Contamination):
        return contamination_checks(plugin)
    if isinstance(plugin, AnyMeasure):
        return measure_checks(plugin)
    if isinstance(plugin, Problem):
        return problem_checks(plugin)
    raise TypeError(f"{plugin!r} is not a robfw plugin")


def check_plugin(plugin: Plugin | type[Plugin]) -> list[Verdict]:
    """Run every check of `robfw check` in this process.

    Parameters
    ----------
    plugin
        A plugin of any kind, or a class, which stands for its `examples()`.

    Returns
    -------
    Each check's verdict: "passed", or "noted" with something that its author should know.

    Raises
    ------
    AssertionError
        One that lists all the checks that fail.
    """
    verdicts = [check.verdict() for check in checks_of(plugin)]
    if failed := [f"{each.check}: {each.message}" for each in verdicts if each.status == "failed"]:
        raise AssertionError(
            "\n".join([f"{plugin.name} fails {len(failed)} of {len(verdicts)} checks", *failed])
        )
    return verdicts


def parametrize(*plugins: Plugin | type[Plugin]) -> Any:
    """Make a pytest test of each check.

    Parameters
    ----------
    plugins
        Plugins of any kind, or classes, which stand for their `examples()`.

    Returns
    -------
    A decorator for a test that takes the argument `check` and calls it.
    """
    import pytest

    checks = [check for plugin in plugins for check in checks_of(plugin)]
    return pytest.mark.parametrize(
        "check", checks, ids=[f"{each.plugin.name}: {each.name}" for each in checks]
    )
