"""Checks of a measure, on combinations of the installed plugins."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from robfw.plugin.arrays import Floats
from robfw.plugin.errors import NotApplicable
from robfw.plugin.factors import Contamination, Estimator
from robfw.plugin.measures import AggregateMeasure, AnyMeasure, require_applicable
from robfw.plugin.trial import Combination
from robfw.plugin.values import Fit
from robfw.registry import shortcuts
from robfw.runner.outcomes import evaluator
from robfw.runner.task import ONCE, Outcome
from robfw.testing.verdicts import Check, Remark, or_refusal, require, require_repeatable

_REPLICATES = 6


class _LabelsOnly(Estimator):
    name = "labels_only"
    finds_clusters: bool = True

    def fit(self, x: Floats, rng: np.random.Generator) -> Fit:
        return Fit(labels=x[:, 0] > np.median(x[:, 0]) if self.finds_clusters else np.full(len(x), -1))


def measure_checks(measure: AnyMeasure) -> list[Check]:
    def plain() -> Combination:
        """The first of the usual combinations that the measure applies to."""
        reason: Exception | None = None
        for scheme in shortcuts.contamination("point_mass", at=30, count=2), shortcuts.contamination("none"):
            try:
                or_refusal(partial(_evaluate, measure, _combination(contamination=scheme)))
            except (NotApplicable, Remark) as error:
                reason = error
            else:
                return _combination(contamination=scheme)
        raise Remark(f"it applies to none of the combinations tried: {reason}")

    def hard(change: Callable[[], dict[str, Any]]) -> None:
        or_refusal(
            partial(_evaluate, measure, _combination(**{"contamination": plain().contamination} | change()))
        )

    def repeatable() -> None:
        combination = plain()
        require_repeatable(lambda _: _evaluate(measure, combination))

    changes: dict[str, Callable[[], dict[str, Any]]] = {
        "outliers at 1e100": lambda: {
            "contamination": shortcuts.contamination("point_mass", at=1e100, count=9)
        },
        "replaced rows": lambda: {
            "contamination": shortcuts.contamination("point_mass", at=30, count=2, mode="replace")
        },
        "shifted by 1e9": lambda: {"data": shortcuts.data_source("normal", n=60, means=[1e9, 1e9 + 8])},
        "one cluster": lambda: {"estimator": shortcuts.estimator("kmeans", k=1)},
        "a fit with labels only": lambda: {"estimator": _LabelsOnly()},
        "a fit with no cluster": lambda: {"estimator": _LabelsOnly(finds_clusters=False)},
    }
    # Samples and fits are read-only, so a measure that writes into them fails all of these.
    checks: dict[str, Callable[[], object]] = {"shapes and untouched input": plain, "repeatable": repeatable}
    checks |= {name: partial(hard, change) for name, change in changes.items()}
    return [Check(measure, name, run) for name, run in checks.items()]


def _combination(contamination: Contamination, **factors: Any) -> Combination:
    usual: dict[str, Any] = {
        "data": shortcuts.data_source("normal", n=60, means=[[0, 0], [8, 0]]),
        "estimator": shortcuts.estimator("trimmed_kmeans", k=2, alpha=0.1),
    }
    return Combination(contamination=contamination, **usual | factors)


def _evaluate(measure: AnyMeasure, combination: Combination) -> Outcome:
    """What a run would store."""
    require_applicable(measure, combination)
    replicate, collected = 0, []
    if isinstance(measure, AggregateMeasure):
        collect, replicate = evaluator(measure, ()), ONCE
        collected = [str(collect(combination.trial(each)).details) for each in range(_REPLICATES)]
    outcome = evaluator(measure, collected)(combination.trial(replicate))
    require(outcome.values, "it must return a dict from names to numbers, or a robfw.Result of one")
    return outcome
