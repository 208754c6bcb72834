"""Plugins that cost next to nothing, or a chosen amount of arithmetic, for timing the runner."""

import numpy as np

import robfw


def spin(steps: int) -> int:
    """Work, and not waiting for a clock, which would hide time lost to other processes."""
    return sum(step * step for step in range(steps))


class Draws(robfw.DataSource):
    name = "draws"
    n: int = 10

    def draw(self, rng: np.random.Generator) -> robfw.Sample:
        return robfw.Sample(x=rng.standard_normal(self.n))


class Mean(robfw.Estimator):
    name = "mean"
    shift: float = 0.0
    steps: int = 0

    def fit(self, x: robfw.Floats, rng: np.random.Generator) -> robfw.Fit:
        spin(self.steps)
        return robfw.Fit(labels=np.zeros(len(x), dtype=int), objective=x.mean() + self.shift)


class Objective(robfw.Measure):
    name = "objective"

    def evaluate(self, trial: robfw.Trial) -> dict[str, float | None]:
        return {"objective": trial.fit.objective}


@robfw.hookimpl
def robfw_data_sources() -> list[type[robfw.DataSource]]:
    return [Draws]


@robfw.hookimpl
def robfw_estimators() -> list[type[robfw.Estimator]]:
    return [Mean]


@robfw.hookimpl
def robfw_measures() -> list[type[robfw.Measure]]:
    return [Objective]
