"""Maximum likelihood for mixtures of location-scale components (Hennig 2004)."""

import math
import warnings
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

import robfw
from robfw_builtin.estimators.calibration import floor_share, log_improper_density
from robfw_builtin.estimators.families import Family, FamilyName, usual_corner
from robfw_builtin.estimators.mixture_bounds import mixture_bounds
from robfw_builtin.estimators.mixture_equations import MixtureEquations
from robfw_builtin.settings import Effort, Positive, coordinates, thorough_effort

if TYPE_CHECKING:
    from robfw_builtin.estimators.likelihood.climb import Maximum
    from robfw_builtin.estimators.likelihood.frame import Frame
    from robfw_builtin.estimators.likelihood.search import Search
    from robfw_builtin.estimators.likelihood.spread import Spread

_CONSTRAINTS = ("min_scale", "max_cluster_scale", "min_scale_ratio")
_WIDEST_CLUSTER = 5  # typical spreads, as in the paper's examples


class Mixture(robfw.Estimator):
    """A Normal, t or Huber mixture, with or without noise, at the global maximum of its likelihood.

    These are the estimators of Hennig (2004): (2.1), (2.8) or (4.8), under (2.11) or (2.12), with the number
    of components fixed or chosen by (2.20).
    """

    name = "mixture"

    k: Annotated[int, Field(ge=1)] | Literal["bic", "aic"] = Field(
        default="bic", description='the number of components, or "bic" or "aic" to choose it'
    )
    max_k: int | None = Field(default=None, ge=1, description="the most to choose from; if unset, no limit")
    family: FamilyName = Field(default="normal", description='"normal", "t" or "huber"')
    df: Positive | None = Field(default=None, description="the t's degrees of freedom")
    corner: Positive | None = Field(
        default=None, description="where Huber's tails begin; 1.345 in one column"
    )
    noise: Literal["none", "range", "improper"] = Field(
        default="none",
        description='"none", uniform on the data\'s "range", or "improper" with a fixed density',
    )
    noise_density: Positive | None = Field(default=None, description="of improper noise; calibrated if unset")
    min_scale: Positive | tuple[Positive, ...] | None = Field(
        default=None,
        description="the floor on root eigenvalues, or one for each column; by default from the data",
    )
    max_cluster_scale: Positive | None = Field(
        default=None, description="the widest scale of a cluster, which gives the floor and the noise density"
    )
    min_scale_ratio: float | None = Field(
        default=None, ge=1e-6, le=1, description="in place of a floor, the least ratio of any two scales"
    )
    effort: Effort = 1.0

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{}, {"k": 2, "family": "t", "df": 3}, {"k": 2, "noise": "improper"}]

    @model_validator(mode="after")
    def _check_settings(self) -> Self:
        if len(given := [name for name in _CONSTRAINTS if getattr(self, name) is not None]) > 1:
            raise ValueError(f"{' and '.join(given)} each bound the scales. Keep one.")
        if self.family == "t" and self.df is None:
            raise ValueError('family = "t" needs df')
        if self.min_scale_ratio is not None:
            unbounded = "the likelihood is unbounded under min_scale_ratio"
            if self.noise != "none":
                raise ValueError(
                    f"{unbounded} with noise: all scales can shrink onto single rows while the noise "
                    "takes the rest (Hennig 2004, Lemma A.1). Use min_scale."
                )
            if isinstance(self.k, str) and self.max_k is None:
                raise ValueError(
                    f"{unbounded} with no limit on k: every row can have a shrinking component of its own "
                    "(Hennig 2004, Lemma A.1). Set max_k, or use min_scale."
                )
        return self

    @model_validator(mode="after")
    def _check_unused(self) -> Self:
        """A setting with no effect is refused, unless its subject is stated, as it is when varied."""
        for setting, subject, is_used in (
            ("df", "family", self.family == "t"),
            ("corner", "family", self.family == "huber"),
            ("noise_density", "noise", self.noise == "improper"),
        ):
            if getattr(self, setting) is not None and not is_used and subject not in self.model_fields_set:
                raise ValueError(f'{setting} has no effect while {subject} is "{getattr(self, subject)}"')
        return self

    def prepare(self) -> None:
        from robfw_builtin.estimators.likelihood.frame import compile_kernels

        compile_kernels(trimming=False)

    def fit(self, x: robfw.Floats, rng: np.random.Generator) -> robfw.Fit:
        from robfw_builtin.estimators.likelihood.subsample import SubsampleSearch

        most, spread = self._most_components(x), self._spread(x)
        frame = self._frame(x, spread)
        search = SubsampleSearch(frame.problem, self.effort, rng)
        if 0 < spread.groups.max() <= most:
            search.suggest(spread.groups[frame.order])
        return self._as_fit(x, spread, frame, *self._maximise(search, x, most))

    def more_thorough(self) -> Self:
        return self.replace(effort=thorough_effort(self.effort))

    def frozen_at(self, x: robfw.Floats) -> Self | None:
        has_floor = self.min_scale is not None or self.min_scale_ratio is not None
        if has_floor and (self.noise != "improper" or self.noise_density is not None):
            return None
        spread = self._spread(x)
        floors = self._floors(x, spread).tolist()
        frozen = self.replace(min_scale=floors if len(set(floors)) > 1 else floors[0], max_cluster_scale=None)
        if self.noise == "improper" and self.noise_density is None:
            return frozen.replace(noise_density=math.exp(self._log_noise(x, spread)))
        return frozen

    def refit(self, x: robfw.Floats, start: robfw.Fit) -> robfw.Fit | None:
        from robfw_builtin.estimators.likelihood.search import local_maximum

        if start.k > self._most_components(x) or (isinstance(self.k, int) and start.k != self.k):
            return None
        spread = self._spread(x)
        frame = self._frame(x, spread)
        maximum = local_maximum(frame.problem, frame.start_from(start))
        return self._as_fit(x, spread, frame, maximum, {}) if math.isfinite(maximum.value) else None

    def merit(self, fit: robfw.Fit) -> float | None:
        return fit.objective if isinstance(self.k, int) else fit.extras[self.k] / 2

    def breakdown_bounds(self, question: robfw.BreakdownQuestion, rng: np.random.Generator) -> robfw.Bounds:
        return mixture_bounds(self.frozen_at(question.x) or self, question, rng)

    def estimating_function(self, columns: int) -> robfw.EstimatingFunction:
        if not isinstance(self.k, int):
            raise robfw.NotApplicable(f"the {self.k.upper()} chooses k, so the parameters are not fixed")
        if self.noise == "range":
            raise robfw.NotApplicable("range noise takes its density from the sample's extremes")
        family, log_noise = self.component_family(columns), -math.inf
        if self.noise == "improper":
            if self.noise_density is not None:
                log_noise = math.log(self.noise_density)
            elif self.max_cluster_scale is not None:
                log_noise = log_improper_density(family, np.full(columns, self.max_cluster_scale))
            else:
                raise robfw.NotApplicable(
                    "the noise density is calibrated on the sample. Set noise_density or max_cluster_scale."
                )
        floors = None if self.min_scale_ratio else lambda x: self._floors(x, self._spread(x))
        return MixtureEquations(self.k, family, log_noise, floors, self.min_scale_ratio)

    def component_family(self, columns: int) -> Family:
        if self.family == "huber":
            return Family("huber", self.corner or usual_corner(columns), columns)
        return Family(self.family, (self.df or 0.0) if self.family == "t" else 0.0, columns)

    def _spread(self, x: robfw.Floats) -> "Spread":
        from robfw_builtin.estimators.likelihood.spread import measure_spread

        return measure_spread(x, self.k if isinstance(self.k, int) else 1)

    def _as_fit(
        self, x: robfw.Floats, spread: "Spread", frame: "Frame", maximum: "Maximum", extras: dict[str, float]
    ) -> robfw.Fit:
        n, k = len(x), len(maximum.model) - 1
        parameters, deviance = self._parameter_count(k, x.shape[1]), 2 * frame.log_likelihood(maximum)
        extras |= {"bic": deviance - parameters * math.log(n), "aic": deviance - 2 * parameters}
        if self.min_scale_ratio is None:
            extras["min_scale"] = self._floors(x, spread).min()
        if self.noise != "none":
            extras["noise_weight"] = maximum.model[-1, 0, 0]
            extras["log_noise_density"] = logarithm = self._log_noise(x, spread)
            extras["noise_density"] = math.exp(logarithm) if abs(logarithm) < 700 else math.nan
        return frame.fit(maximum, extras)

    def _maximise(self, search: "Search", x: robfw.Floats, most: int) -> "tuple[Maximum, dict[str, float]]":
        if isinstance(self.k, int):
            return search.for_k(self.k), {}
        n, p = x.shape
        each = self._parameter_count(2, p) - self._parameter_count(1, p)
        maximum, cut_short = search.choose(each * (math.log(n) / 2 if self.k == "bic" else 1.0), most)
        limited = cut_short and most == self.max_k
        if limited:
            warnings.warn(
                f"the {self.k.upper()} would choose more than max_k = {most} components", stacklevel=4
            )
        return maximum, {} if self.max_k is None else {"limited_by_max_k": limited}

    def _parameter_count(self, k: int, p: int) -> int:
        """In one column, 3k - 1 without noise and 3k with it."""
        return k * (1 + p + p * (p + 1) // 2) - (self.noise == "none")

    def _most_components(self, x: robfw.Floats) -> int:
        """The largest k to search. Data on which the likelihood has no maximum are refused."""
        from robfw_builtin.estimators.likelihood.frame import copies_of_rows

        (n, p), copies = x.shape, copies_of_rows(x)
        if isinstance(self.k, int) and self.k > len(copies):
            raise robfw.InputError(f"k = {self.k} is more than the {len(copies)} distinct rows")
        most = self.k if isinstance(self.k, int) else min(self.max_k or n, len(copies))
        if self.min_scale_ratio is not None:
            tied = int(copies[:most].sum())
            if tied == n or (self.family == "t" and tied * p >= (n - tied) * (self.df or 0)):
                raise robfw.InputError(
                    f"the likelihood is unbounded under min_scale_ratio: {most} components can shrink onto "
                    f"{tied} of the {n} rows. Use min_scale, or fewer components."
                )
        return most

    def _frame(self, x: robfw.Floats, spread: "Spread") -> "Frame":
        from robfw_builtin.estimators.likelihood.frame import Frame, condition_limit

        family = self.component_family(x.shape[1])
        if self.min_scale_ratio is not None:
            return Frame(x, family, np.full(x.shape[1], spread.floors.max()), ratio=self.min_scale_ratio**-2)
        floors = self._floors(x, spread)
        condition = condition_limit(np.maximum(spread.typical / floors, 1))
        return Frame(x, family, floors, log_noise=self._log_noise(x, spread), condition=condition)

    def _floors(self, x: robfw.Floats, spread: "Spread") -> robfw.Floats:
        if self.max_cluster_scale is not None:
            return np.full(x.shape[1], floor_share(len(x)) * self.max_cluster_scale)
        return (
            spread.floors if self.min_scale is None else coordinates(self.min_scale, x.shape[1], "min_scale")
        )

    def _log_noise(self, x: robfw.Floats, spread: "Spread") -> float:
        if self.noise == "none":
            return -math.inf
        if self.noise == "range":
            # On a constant column, the noise is as dense as a Normal component at the floor.
            sides = np.ptp(x, axis=0)
            return -float(
                np.log(np.where(sides > 0, sides, math.sqrt(2 * math.pi) * self._floors(x, spread))).sum()
            )
        if self.noise_density is not None:
            return math.log(self.noise_density)
        p = x.shape[1]
        widest = (
            np.full(p, self.max_cluster_scale) if self.max_cluster_scale else _WIDEST_CLUSTER * spread.typical
        )
        return log_improper_density(self.component_family(p), widest)
