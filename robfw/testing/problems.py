"""Checks of a problem, on its own example."""

import numpy as np

from robfw.plugin.fit import Fit
from robfw.plugin.problem import Problem
from robfw.plugin.values import Parameters
from robfw.testing.verdicts import Check, require, require_repeatable


def problem_checks(problem: Problem) -> list[Check]:
    def truth() -> Parameters:
        parameters = problem.example_sample(2).parameters
        names = problem.of_interest(parameters)
        require(
            names and not isinstance(names, str) and all(name in parameters for name in names),
            f"of_interest gives {names!r}, and the example's true parameters are {list(parameters)}",
        )
        return parameters

    def discrepancy() -> None:
        true = truth()
        moved = {name: array + 0.25 for name, array in true.items()}
        to_itself, to_other = (problem.discrepancy(problem.align(each, true), true) for each in (true, moved))
        require(to_other > 0, f"the discrepancy between different parameters is {to_other}")
        require(abs(to_itself) <= 1e-6 * to_other, f"the truth's discrepancy from itself is {to_itself}")

    def alignment() -> None:
        true = truth()
        aligned = problem.align(true, true)
        require(
            aligned.keys() == true.keys() and all(np.allclose(aligned[name], true[name]) for name in true),
            "aligning the truth with itself changed it",
        )

    def placements() -> None:
        sample, rng = problem.example_sample(2), np.random.default_rng(0)
        fit, wanted = Fit(labels=sample.labels, parameters=truth()), (3, sample.x.shape[1])
        for name, (weight, draw, spared) in problem.placements(sample.x, fit, fit.components, rng).items():
            require(weight > 0, f"{name} has the weight {weight}")
            require((shape := np.shape(draw(3))) == wanted, f"{name} gave the shape {shape} for {wanted}")
            require(set(spared) <= set(range(len(sample.x))), f"{name} spares rows that the sample lacks")

    return [
        Check(problem, "parameters of interest", truth),
        Check(problem, "repeatable", lambda: require_repeatable(lambda _: problem.example_sample(2))),
        Check(problem, "discrepancy", discrepancy),
        Check(problem, "alignment", alignment),
        Check(problem, "placements", placements),
    ]
