"""Maximum likelihood for mixtures of location-scale components (Hennig 2004)."""

import math
from typing import TYPE_CHECKING, Any, Self

import numpy as np

import robfw
from robfw_builtin.estimators.model_based.equations.mixture import MixtureEquations
from robfw_builtin.estimators.model_based.equations.restriction import Restriction
from robfw_builtin.estimators.model_based.mixture.bounds import mixture_bounds
from robfw_builtin.estimators.model_based.mixture.calibration import log_improper_density
from robfw_builtin.estimators.model_based.mixture.settings import MixtureSettings
from robfw_builtin.settings import coordinates, thorough_likelihood_effort

if TYPE_CHECKING:
    from robfw_builtin.estimators.model_based.mixture.fitting import MixtureFitting


class Mixture(MixtureSettings):
    """A Normal, t, Huber or contaminated mixture, with or without noise, at its likelihood's global maximum.

    These are the estimators of Hennig (2004): (2.1), (2.8) or (4.8), under (2.11) or (2.12), with the number
    of components fixed or chosen by (2.20). Given no floor, ratio or density, it tunes itself to the data.

    Returns
    -------
    `fit` gives labels (-1 for noise), centres, scatters, weights and memberships, with the log-likelihood as
    `objective`. Its `extras` hold the criteria, whatever was chosen from the data, and `searches` and
    `times_reached`: how many independent searches were made, and how many ended at this value.

    References
    ----------
    Hennig (2004), Breakdown points for maximum likelihood estimators of location-scale mixtures.
    """

    name = "mixture"

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [
            {},
            {"k": 2, "family": "t", "df": 3},
            {"k": 2, "noise": "improper"},
            {"k": 2, "family": "t", "df": "auto", "covariance": "auto"},
            {"k": 2, "family": "contaminated"},
        ]

    def check_shape(self, rows: int, columns: int) -> None:
        if isinstance(self.k, int) and self.k > rows:
            raise ValueError(f"k = {self.k} is more than the {rows} rows")

    def prepare(self) -> None:
        from robfw_builtin.estimators.model_based.kernels import compile_kernels

        compile_kernels()

    def fit(self, x: robfw.Floats, rng: np.random.Generator) -> robfw.Fit:
        return self.fitting(x).fit(rng)

    def more_thorough(self) -> Self:
        return self.replace(effort=thorough_likelihood_effort(self.effort))

    def frozen_at(self, x: robfw.Floats) -> Self | None:
        has_bound = self.min_scale is not None or self.min_scale_ratio is not None
        has_density = self.noise != "improper" or isinstance(self.noise_density, float)
        if has_bound and has_density and self.covariance != "auto" and not self.estimates_df():
            return None
        return self.replace(**self.fitting(x).frozen_settings())

    def has_scale_floor(self) -> bool:
        """A ratio is none, since all the scales can shrink together."""
        return self.min_scale_ratio is None

    def refit(self, x: robfw.Floats, start: robfw.Fit) -> robfw.Fit | None:
        return self.fitting(x).refit(start)

    def merit(self, fit: robfw.Fit) -> float | None:
        return fit.objective if isinstance(self.k, int) else fit.extras[self.k] / 2

    def breakdown_bounds(self, question: robfw.BreakdownQuestion, rng: np.random.Generator) -> robfw.Bounds:
        return mixture_bounds(self.frozen_at(question.x) or self, question, rng)

    def estimating_function(self, columns: int) -> robfw.EstimatingFunction:
        if not isinstance(self.k, int):
            raise robfw.NotApplicable(f"the {self.k.upper()} chooses k, so the parameters are not fixed")
        if self.noise == "range":
            raise robfw.NotApplicable("range noise takes its density from the sample's extremes")
        if self.covariance == "auto":
            raise robfw.NotApplicable("the covariance is chosen on the sample. Set one.")
        family, log_noise = self.component_family(columns), -math.inf
        if self.noise == "improper":
            if isinstance(self.noise_density, float):
                log_noise = math.log(self.noise_density)
            elif self.noise_density is None and self.max_cluster_scale is not None:
                log_noise = log_improper_density(family, np.full(columns, self.max_cluster_scale))
            else:
                raise robfw.NotApplicable(
                    "the noise density is calibrated on the sample. Set noise_density or max_cluster_scale."
                )
        restriction = Restriction(
            floors=coordinates(self.min_scale or 1.0, columns, "min_scale"),
            covariance=self.covariance or "full",
            ratio=self.min_scale_ratio and self.min_scale_ratio**-2,
            ceiling=(self.max_scale_factor or math.inf) ** 2,
        )
        is_fixed = self.min_scale is not None or self.min_scale_ratio is not None
        floors = None if is_fixed else lambda x: self.fitting(x).given_floors()
        return MixtureEquations(self.k, family, restriction, floors, log_noise, self.noise_cap())

    def fitting(self, x: robfw.Floats) -> "MixtureFitting":
        from robfw_builtin.estimators.model_based.mixture.fitting import MixtureFitting

        return MixtureFitting(self, x)
