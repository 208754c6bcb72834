"""The cap on the share of noise. The second CM-step of Coretto and Hennig (2017) keeps to it.

Their other steps ignore the cap, and so lead away from the maximum along it. Ours has its multiplier.
"""

import math

from robfw import Floats
from robfw_builtin.estimators.likelihood.model import WEIGHT
from robfw_builtin.numerics.compiled import helper, reduction

_LEAST_LOG_FACTOR = -690.0
_MAX_STEPS = 100
_AT_CAP = 1 - 1e-6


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


@helper
def favour_doubtful_rows(model: Floats, shares: Floats, cap: float, rows: int) -> None:
    """Where the cap binds, turn the components' memberships into those of the Lagrangian's M-step.

    Each is times 1 + multiplier * the row's chance of noise, since a component that takes a doubtful row
    lets the noise's weight rise. The multiplier is the one at which that weight is stationary.
    """
    k = len(model) - 1
    noise = doubt = 0.0
    for i in range(rows):
        noise += shares[k, i] / rows
        doubt += shares[k, i] * (1 - shares[k, i]) / rows
    weight = model[k, WEIGHT, 0]
    if noise < _AT_CAP * cap or not weight < noise or not doubt > 1e-300:
        return
    multiplier, total = (noise - weight) / doubt, (1 - weight) / (1 - noise)
    for j in range(k):
        for i in range(rows):
            shares[j, i] *= (1 + multiplier * shares[k, i]) / total
