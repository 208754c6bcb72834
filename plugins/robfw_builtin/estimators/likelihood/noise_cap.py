"""The cap on the share of noise, as the second CM-step of Coretto and Hennig (2017) keeps it."""

import math

from robfw import Floats
from robfw_builtin.estimators.likelihood.model import WEIGHT
from robfw_builtin.numerics.compiled import helper, reduction

_LEAST_LOG_FACTOR = -690.0
_MAX_STEPS = 100


@reduction
def _noise_after(noise: Floats, rest: Floats, factor: float) -> tuple[float, float]:
    """The noise's total membership once its odds are times `factor`, and the derivative in log(factor)."""
    total = slope = 0.0
    for i in range(len(noise)):
        chance = factor * noise[i] / max(factor * noise[i] + rest[i], 1e-305)
        total += chance
        slope += chance * (1 - chance)
    return total, slope


@helper
def lower_noise_weight(model: Floats, shares: Floats, scratch: Floats, most: float) -> None:
    """Lower the noise's weight, and raise the others in proportion, until it has `most` rows."""
    k = len(model) - 1
    for i in range(len(scratch)):
        scratch[i] = 0.0
    for j in range(k):
        for i in range(len(scratch)):
            scratch[i] += shares[j, i]
    low, high, log_factor = _LEAST_LOG_FACTOR, 0.0, 0.0
    for _ in range(_MAX_STEPS):  # Newton's method, within a bracket
        total, slope = _noise_after(shares[k], scratch, math.exp(log_factor))
        if abs(total - most) <= 1e-12 * most:
            break
        low, high = (low, log_factor) if total > most else (log_factor, high)
        log_factor -= (total - most) / slope
        if not low < log_factor < high:
            log_factor = (low + high) / 2
    model[k, WEIGHT, 0] *= math.exp(log_factor)
    weight = 0.0
    for j in range(k + 1):
        weight += model[j, WEIGHT, 0]
    for j in range(k + 1):
        model[j, WEIGHT, 0] /= weight
