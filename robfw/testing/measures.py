"""Checks of a measure, on the combinations that a problem gives as examples."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

from robfw.plugin.errors import NotApplicable
from robfw.plugin.measures import AggregateMeasure, AnyMeasure, require_applicable
from robfw.plugin.trial import Combination
from robfw.registry.shortcuts import declared_problem
from robfw.runner.outcomes import evaluator
from robfw.runner.task import ONCE, Outcome
from robfw.testing.verdicts import Check, Remark, or_refusal, require, require_repeatable

_REPLICATES = 6


def measure_checks(measure: AnyMeasure) -> list[Check]:
    problem = declared_problem(measure.checked_on, measure.name)
    examples: Mapping[str, Mapping[str, Any]] = problem.example_factors()

    def evaluate(factors: Mapping[str, Any]) -> None:
        or_refusal(partial(_evaluate, measure, Combination(**factors)))

    @cache
    def plain() -> dict[str, Any]:
        """The factors of the first example that the measure applies to."""
        reason: object = f"the problem {problem.name} has no example_factors"
        for change in examples.values():
            try:
                evaluate(factors := {**next(iter(examples.values())), **change})
            except (NotApplicable, Remark) as error:
                reason = error
            else:
                return factors
        raise Remark(f"it applies to none of the combinations tried: {reason}")

    def hard(name: str) -> None:
        evaluate(plain() | dict(examples[name]))

    def repeatable() -> None:
        combination = Combination(**plain())
        require_repeatable(lambda _: _evaluate(measure, combination))

    # Samples and fits are read-only, so a measure that writes into them fails all of these.
    checks: dict[str, Callable[[], object]] = {"shapes and untouched input": plain, "repeatable": repeatable}
    checks |= {name: partial(hard, name) for name in list(examples)[1:]}
    return [Check(measure, name, run) for name, run in checks.items()]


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
