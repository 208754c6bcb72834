"""From a mixture's settings and a sample to its tuning and its fit."""

import math
import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.estimators.model_based.components import outlying
from robfw_builtin.estimators.model_based.covariances import Covariance, are_ample, shortage
from robfw_builtin.estimators.model_based.criteria import choice_of_k
from robfw_builtin.estimators.model_based.limits import LEAST_DF
from robfw_builtin.estimators.model_based.mixture.calibration import floor_share, log_improper_density
from robfw_builtin.estimators.model_based.mixture.likelihood import MAX_LOG, Likelihood
from robfw_builtin.estimators.model_based.mixture.settings import MixtureSettings
from robfw_builtin.estimators.model_based.ordering import copies_of_rows, original_fit, standard_start
from robfw_builtin.estimators.model_based.tuning.pilot import tuning_rng
from robfw_builtin.estimators.model_based.tuning.rounding import unround
from robfw_builtin.estimators.model_based.tuning.spread import Spread, measure_spread
from robfw_builtin.estimators.model_based.tuning.tuner import Tuner
from robfw_builtin.search import StandardForm
from robfw_builtin.settings import coordinates

_WIDEST_CLUSTER = 5  # typical spreads, as in the paper's examples


class MixtureFitting:
    """Fits and settings come back in the user's order. `given` and `tuner` are in that of `form`."""

    def __init__(self, settings: MixtureSettings, x: Floats) -> None:
        self._settings, self.form = settings, StandardForm(x)
        self._x = self.form.x
        self._family = settings.component_family(x.shape[1])

    @cached_property
    def given(self) -> Likelihood:
        """As the settings have it, with Appendix A.1 of Hennig (2004) for what they leave open."""
        settings, most = self._settings, self._most_components()
        spread = measure_spread(self._x, settings.k if isinstance(settings.k, int) else 1)
        spread = replace(spread, floors=self._floors(spread))
        return Likelihood(
            k=settings.k,
            most=most,
            family=self._family,
            spread=spread,
            covariance="full" if settings.covariance in (None, "auto") else settings.covariance,
            scale_ratio=settings.min_scale_ratio,
            ceiling=settings.max_scale_factor or math.inf,
            log_noise=self._log_noise(spread),
            max_noise=settings.noise_cap(),
        )

    @cached_property
    def tuner(self) -> Tuner:
        return Tuner(self._settings, self._x, self.given)

    def given_floors(self) -> Floats:
        return self.form.original_columns(self.given.spread.floors)

    def unrounded(self) -> Floats:
        """The user's rows with their ties spread out, so that a grid's gaps do not pass for valleys."""
        x, _ = unround(self._x, self.given.spread, tuning_rng())
        return self.form.original_rows(self.form.original_columns(x))

    @property
    def covariance(self) -> Covariance:
        """The structure of the scatters, as given or chosen."""
        return self.tuner.tuned.likelihood.covariance

    def fit(self, rng: np.random.Generator) -> robfw.Fit:
        fit, cut_short = self._maximise(self._settings.effort, rng)
        if too_few := self._shortage(fit):
            warnings.warn(too_few, stacklevel=4)
        return self._described(fit, choice_of_k(self._settings.k, self._settings.max_k, fit.k, cut_short))

    def tuning_fit(self) -> tuple[robfw.Fit, bool]:
        """A fit to tune with, which depends on the rows alone, and whether `max_k` held it back."""
        fit, cut_short = self._maximise(1.0, tuning_rng())
        return original_fit(self.form, fit, {}), cut_short

    def refit(self, start: robfw.Fit) -> robfw.Fit | None:
        likelihood = self.tuner.tuned.likelihood
        if start.k > likelihood.most or (isinstance(likelihood.k, int) and start.k != likelihood.k):
            return None
        fit = likelihood.refit(self._x, standard_start(self.form, start))
        return None if fit is None else self._described(fit, {})

    def frozen_settings(self) -> dict[str, Any]:
        """Those that give this sample's tuning to any other."""
        settings, likelihood = self._settings, self.tuner.tuned.likelihood
        if not self.tuner.tuned.is_global:
            raise robfw.NotApplicable(
                "no fixed tuning gives this fit: it passes over a higher maximum that gives outliers a "
                "component. Set min_scale and noise_density."
            )
        frozen: dict[str, Any] = {"k": likelihood.k, "max_cluster_scale": None}
        if settings.covariance is not None or likelihood.covariance != "full":
            frozen["covariance"] = likelihood.covariance
        if likelihood.scale_ratio is None:
            floors = self.form.original_columns(likelihood.spread.floors).tolist()
            frozen["min_scale"] = floors if len(set(floors)) > 1 else floors[0]
        if likelihood.ceiling < math.inf:
            frozen["max_scale_factor"] = likelihood.ceiling
        if likelihood.max_noise < 1:
            frozen["max_noise"] = likelihood.max_noise
        if settings.noise == "improper" and not isinstance(settings.noise_density, float):
            if not abs(likelihood.log_noise) < MAX_LOG:
                raise robfw.NotApplicable(
                    "float64 cannot hold the noise density in these units. Rescale them."
                )
            frozen["noise_density"] = math.exp(likelihood.log_noise)
        if settings.estimates_df():
            frozen["df"] = _common_df(self.tuning_fit()[0])
        return frozen

    def _maximise(self, effort: float, rng: np.random.Generator) -> tuple[robfw.Fit, bool]:
        settings, tuned = self._settings, self.tuner.tuned
        fit, wants_more = tuned.fit, False
        if fit is None:
            fit, wants_more = tuned.likelihood.maximise(self._x, effort, rng, tuned.start)
        elif effort > 1 and tuned.is_global:  # the search that the tuning began goes further
            fit, wants_more = tuned.likelihood.maximise(self._x, effort, tuning_rng(), tuned.start)
        wants_more |= self.tuner.pilot is not None and self.tuner.pilot.cut_short
        return fit, wants_more and fit.k == settings.max_k

    def _described(self, fit: robfw.Fit, extras: dict[str, Any]) -> robfw.Fit:
        """With what was chosen, and with outliers flagged."""
        settings, extras = self._settings, extras | self.tuner.extras(fit)
        if settings.estimates_df():
            extras["df"] = _common_df(fit)
        labels = None
        if quantile := settings.flagging_quantile():
            labels = np.where(outlying(self._x, fit.labels, fit, self._family, quantile), -1, fit.labels)
        return original_fit(self.form, fit, extras, labels)

    def _shortage(self, fit: robfw.Fit) -> str | None:
        """How the rows fall short of what was asked, if they do."""
        settings, (n, p), covariance = self._settings, self._x.shape, self.covariance
        asked = "full" if settings.covariance is None else covariance
        if too_few := shortage(n, settings.k, p, asked, covariance):
            return too_few
        if covariance != "full" or settings.has_constraint() or are_ample(n, fit.k, p):
            return None
        sizes = (len(copies_of_rows(self._x[fit.labels == j])) for j in range(fit.k))
        if flat := [size for size in sizes if 1 < size <= p]:
            return (
                f"too few rows: a component has {min(flat)} in {p} columns, so it may be a chance pattern "
                'that the floor lets win. Try covariance = "auto", or a higher min_scale.'
            )
        return None

    def _most_components(self) -> int:
        """The largest k to search. Data on which the likelihood has no maximum are refused."""
        settings, (n, p), copies = self._settings, self._x.shape, copies_of_rows(self._x)
        if isinstance(settings.k, int) and settings.k > len(copies):
            raise robfw.InputError(f"k = {settings.k} is more than the {len(copies)} distinct rows")
        most = settings.k if isinstance(settings.k, int) else min(settings.max_k or n, len(copies))
        if settings.min_scale_ratio is not None:
            tied = int(copies[:most].sum())
            # The others must outweigh them, even once the noise has all that it may.
            others = n - tied - (0 if settings.noise == "none" else settings.noise_cap() * n)
            if others <= 0 or (
                settings.family == "t" and tied * p >= others * (self._family.shape or LEAST_DF)
            ):
                raise robfw.InputError(
                    f"the likelihood is unbounded under min_scale_ratio: {most} components can shrink onto "
                    f"{tied} of the {n} rows. Use min_scale, or fewer components."
                )
        return most

    def _floors(self, spread: Spread) -> Floats:
        settings, (n, p) = self._settings, self._x.shape
        if settings.max_cluster_scale is not None:
            return np.full(p, floor_share(n) * settings.max_cluster_scale)
        if settings.min_scale is None:
            return spread.floors
        return self.form.standard_columns(coordinates(settings.min_scale, p, "min_scale"))

    def _log_noise(self, spread: Spread) -> float:
        settings = self._settings
        if settings.noise == "none":
            return -math.inf
        if settings.noise == "range":
            # On a constant column, the noise is as dense as a Normal component at the floor.
            sides = np.ptp(self._x, axis=0)
            return -float(np.log(np.where(sides > 0, sides, math.sqrt(2 * math.pi) * spread.floors)).sum())
        if isinstance(settings.noise_density, float):
            return math.log(settings.noise_density)
        widest = settings.max_cluster_scale or _WIDEST_CLUSTER * spread.typical
        return log_improper_density(self._family, np.full(self._x.shape[1], widest))


def _common_df(fit: robfw.Fit) -> float:
    """The harmonic mean of the components' degrees of freedom, by their weights."""
    assert fit.weights is not None
    return float(1 / np.average([1 / fit.extras[f"df[{j}]"] for j in range(fit.k)], weights=fit.weights))
