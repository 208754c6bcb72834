"""Hennig's estimator: a mixture's likelihood once all its tuning is fixed, and its maximum."""

import math
from dataclasses import dataclass

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.estimators.model_based.covariances import Covariance, most_to_choose, scatter_parameters
from robfw_builtin.estimators.model_based.criteria import Count, penalty_per_parameter
from robfw_builtin.estimators.model_based.em.model import WEIGHT
from robfw_builtin.estimators.model_based.em.squarem import Maximum, local_maximum
from robfw_builtin.estimators.model_based.families import Family
from robfw_builtin.estimators.model_based.frame import Frame
from robfw_builtin.estimators.model_based.limits import MAX_CONDITION
from robfw_builtin.estimators.model_based.search.choice import Criterion, classification_cost
from robfw_builtin.estimators.model_based.search.maxima import LONG_RUN, ROUGH_RUN
from robfw_builtin.estimators.model_based.search.optimum import Task, maximise, maximise_roughly, screen
from robfw_builtin.estimators.model_based.tuning.spread import Spread
from robfw_builtin.search import Best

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
        floors, ratio, condition = self.spread.floors, math.inf, self.spread.condition_limit()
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
        return self._as_fit(frame, found.solution, found.extras()), cut_short

    def maximise_roughly(
        self, x: Floats, breadth: float, rng: np.random.Generator, start: robfw.Fit | None = None
    ) -> robfw.Fit:
        frame = self.frame(x)
        return self._as_fit(frame, maximise_roughly(self._task(frame, start), breadth, rng), {})

    def screen(self, x: Floats, breadth: float, rng: np.random.Generator) -> robfw.Fit:
        """A quick fit for a given k, from random starts alone."""
        frame = self.frame(x)
        return self._as_fit(frame, screen(self._task(frame, None), breadth, rng), {})

    def refit(self, x: Floats, start: robfw.Fit, *, rough: bool = False) -> robfw.Fit | None:
        """The local maximum that a start leads to."""
        frame = self.frame(x)
        maximum = local_maximum(frame.problem, frame.start_from(start), ROUGH_RUN if rough else LONG_RUN)
        counts = Best(maximum, -maximum.value).extras()
        return self._as_fit(frame, maximum, counts) if math.isfinite(maximum.value) else None

    def _task(self, frame: Frame, start: robfw.Fit | None) -> Task:
        if isinstance(self.k, int):
            return Task(frame, self.k, self.spread.groups, start)
        penalty = (self._parameters(2) - self._parameters(1)) * penalty_per_parameter(self.k, frame.rows)
        most = min(self.most, most_to_choose(self.covariance, frame.rows))
        return Task(frame, Criterion(penalty, most, self.k == "icl"), self.spread.groups, start)

    def _parameters(self, k: int) -> int:
        """In one column, 3k - 1 without noise and 3k with it."""
        family = self.family
        tails = 0 if family.shape else {"t": 1, "contaminated": 2}.get(family.name, 0)
        scatters = scatter_parameters(self.covariance, k, family.columns)
        return k * (1 + family.columns + tails) + scatters - (self.log_noise == -math.inf)

    def _as_fit(self, frame: Frame, maximum: Maximum, counts: dict[str, float]) -> robfw.Fit:
        parameters, deviance = self._parameters(maximum.k), 2 * frame.log_likelihood(maximum)
        bic = deviance - parameters * math.log(frame.rows)
        extras = {"bic": bic, "aic": deviance - 2 * parameters, "icl": bic - 2 * classification_cost(maximum)}
        extras["parameters"] = parameters
        if self.scale_ratio is None:
            extras["min_scale"] = self.spread.floors.min()
        if self.log_noise > -math.inf:
            extras["noise_weight"] = maximum.model[-1, WEIGHT, 0]
            extras["log_noise_density"] = self.log_noise
            extras["noise_density"] = math.exp(self.log_noise) if abs(self.log_noise) < MAX_LOG else math.nan
        return frame.fit(maximum, extras | counts)
