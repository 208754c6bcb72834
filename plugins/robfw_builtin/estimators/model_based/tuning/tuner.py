"""Which of the rules in this folder a mixture's settings call for."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import robfw
from robfw import Floats
from robfw_builtin.estimators.model_based.covariances import (
    AUTO,
    UNIT_FREE,
    Covariance,
    are_ample,
    is_tied,
    trusted,
)
from robfw_builtin.estimators.model_based.mixture.likelihood import Likelihood
from robfw_builtin.estimators.model_based.mixture.settings import MixtureSettings
from robfw_builtin.estimators.model_based.tuning.otrimle import choose_otrimle_density, otrimle_criterion
from robfw_builtin.estimators.model_based.tuning.pilot import Pilot, fit_pilot
from robfw_builtin.estimators.model_based.tuning.rules import (
    Tuned,
    choose_covariance,
    default_covariance,
    follow_pilot,
)


@dataclass
class Tuner:
    """From the likelihood that the settings give to the one that is maximised. Often they are the same."""

    settings: MixtureSettings
    x: Floats  # in standard form
    given: Likelihood

    @cached_property
    def pilot(self) -> Pilot | None:
        """It is needed wherever likelihoods with different noise densities would have to be compared."""
        settings, given, rule = self.settings, self.given, self._density_rule()
        if rule is None or (rule == "otrimle" and isinstance(settings.k, int)):
            return None
        covariances = self._covariances() or [given.covariance]
        prefers_full = settings.covariance is None
        return fit_pilot(self.x, given.spread, given.k, given.most, covariances, prefers_full)

    @cached_property
    def tuned(self) -> Tuned:
        settings, x = self.settings, self.x
        if pilot := self.pilot:
            is_full = settings.covariance is None and are_ample(len(x), pilot.fit.k, x.shape[1])
            likelihood = replace(
                self.given, k=pilot.fit.k, covariance="full" if is_full else pilot.covariance
            )
            if self._density_rule() == "auto":
                return follow_pilot(x, likelihood, pilot, bound=settings.tunes_itself())
            tuned = Tuned(likelihood)
        elif settings.covariance == "auto":
            tuned = choose_covariance(x, self.given, self._covariances())
        else:
            tuned = default_covariance(x, self.given) if self._covariances() else Tuned(self.given)
        return choose_otrimle_density(x, tuned.likelihood) if self._density_rule() == "otrimle" else tuned

    def extras(self, fit: robfw.Fit) -> dict[str, Any]:
        """What was chosen."""
        settings, likelihood, extras = self.settings, self.tuned.likelihood, dict[str, Any]()
        if self._covariances():
            extras |= {
                "covariance_tied": is_tied(likelihood.covariance),
                "covariance_diagonal": likelihood.covariance in ("diagonal", "tied_diagonal"),
                "covariance_spherical": likelihood.covariance == "spherical",
            }
        if self._density_rule() == "auto" and settings.tunes_itself():
            extras["max_scale_factor"] = likelihood.ceiling if likelihood.ceiling < math.inf else None
            extras["global_maximum"] = self.tuned.is_global
        if self._density_rule() == "otrimle":
            extras["otrimle_criterion"] = otrimle_criterion(self.x, fit)
        return extras

    def _density_rule(self) -> str | None:
        """How the noise density is chosen, unless it is given or comes from Appendix A.1."""
        settings = self.settings
        if settings.noise != "improper" or isinstance(settings.noise_density, float):
            return None
        has_floor = settings.min_scale is not None or settings.max_cluster_scale is not None
        return settings.noise_density or (None if has_floor else "auto")

    def _covariances(self) -> tuple[Covariance, ...]:
        """Those to choose among, if there is a choice."""
        if self.settings.covariance is None and self.settings.tunes_itself():
            return trusted(UNIT_FREE, *self.x.shape) if self.x.shape[1] > 1 else ()
        return trusted(AUTO, *self.x.shape) if self.settings.covariance == "auto" else ()
