"""A mixture's likelihood once all its tuning is fixed, and the search for its maximum."""

import math
from dataclasses import dataclass

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.estimators.covariances import Covariance, most_to_choose, scatter_parameters
from robfw_builtin.estimators.criteria import Count, penalty_per_parameter
from robfw_builtin.estimators.families import Family
from robfw_builtin.estimators.likelihood.choice import Criterion, classification_cost
from robfw_builtin.estimators.likelihood.climb import Maximum
from robfw_builtin.estimators.likelihood.frame import Frame, condition_limit
from robfw_builtin.estimators.likelihood.maxima import local_maximum
from robfw_builtin.estimators.likelihood.model import MAX_CONDITION
from robfw_builtin.estimators.likelihood.optimum import Task, maximise, maximise_roughly
from robfw_builtin.estimators.likelihood.spread import Spread
from robfw_builtin.estimators.recurrence import Found

MAX_LOG = 700  # of a density that float64 holds


@dataclass(frozen=True)
class Likelihood:
    """The scales lie above `spread.floors` and below `ceiling` times those, or else within `scale_ratio`."""

    k: Count
    most: int  # components
    family: Family
    spread: Spread
    covariance: Covariance
    scale_ratio: float | None
    ceiling: float
    log_noise: float
    max_noise: float

    def frame(self, x: Floats) -> Frame:
        floors, ratio, condition = self.spread.floors, math.inf, condition_limit(self.spread)
        if self.scale_ratio is not None:
            floors, ratio = np.full(len(floors), floors.max()), self.scale_ratio**-2
            condition = MAX_CONDITION
        return Frame(
            x,
            self.family,
            floors,
            covariance=self.covariance,
            log_noise=self.log_noise,
            max_noise=self.max_noise,
            ceiling=self.ceiling,
            ratio=ratio,
            condition=condition,
        )

    def maximise(
        self, x: Floats, effort: float, rng: np.random.Generator, start: robfw.Fit | None = None
    ) -> tuple[robfw.Fit, bool]:
        """The best fit found, and whether more than `most` components were seen to do better."""
        frame = self.frame(x)
        found, cut_short = maximise(self._task(frame, start), effort, rng)
        return self._as_fit(frame, found.best, found.extras()), cut_short

    def maximise_roughly(
        self, x: Floats, breadth: float, rng: np.random.Generator, start: robfw.Fit | None = None
    ) -> robfw.Fit:
        frame = self.frame(x)
        return self._as_fit(frame, maximise_roughly(self._task(frame, start), breadth, rng), {})

    def climb(self, x: Floats, start: robfw.Fit, *, rough: bool = False) -> robfw.Fit | None:
        """The local maximum that a start leads to."""
        frame = self.frame(x)
        maximum = local_maximum(frame.problem, frame.start_from(start), rough=rough)
        return (
            self._as_fit(frame, maximum, Found(maximum, 1, 1).extras())
            if math.isfinite(maximum.value)
            else None
        )

    def _task(self, frame: Frame, start: robfw.Fit | None) -> Task:
        model = None if start is None else frame.start_from(start)
        if isinstance(self.k, int):
            return Task(frame.problem, self.k, self.spread.groups, model)
        penalty = (self._parameters(2) - self._parameters(1)) * penalty_per_parameter(self.k, frame.rows)
        most = min(self.most, most_to_choose(self.covariance, frame.rows))
        return Task(frame.problem, Criterion(penalty, most, self.k == "icl"), self.spread.groups, model)

    def _parameters(self, k: int) -> int:
        """In one column, 3k - 1 without noise and 3k with it."""
        family = self.family
        tails = 0 if family.shape else {"t": 1, "contaminated": 2}.get(family.name, 0)
        scatters = scatter_parameters(self.covariance, k, family.columns)
        return k * (1 + family.columns + tails) + scatters - (self.log_noise == -math.inf)

    def _as_fit(self, frame: Frame, maximum: Maximum, counts: dict[str, float]) -> robfw.Fit:
        parameters, deviance = self._parameters(len(maximum.model) - 1), 2 * frame.log_likelihood(maximum)
        bic = deviance - parameters * math.log(frame.rows)
        extras = {"bic": bic, "aic": deviance - 2 * parameters, "icl": bic - 2 * classification_cost(maximum)}
        extras["parameters"] = parameters
        if self.scale_ratio is None:
            extras["min_scale"] = self.spread.floors.min()
        if self.log_noise > -math.inf:
            extras["noise_weight"] = maximum.model[-1, 0, 0]
            extras["log_noise_density"] = self.log_noise
            extras["noise_density"] = math.exp(self.log_noise) if abs(self.log_noise) < MAX_LOG else math.nan
        return frame.fit(maximum, extras | counts)
