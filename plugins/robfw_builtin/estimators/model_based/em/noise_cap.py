"""The cap on the rows' mean membership of the noise, as in the ECM of Coretto and Hennig (2017).

As in their second CM-step, π_0 is lowered until the cap holds. Their other steps ignore the cap, and so lead
away from the maximum along it. Ours maximise the Lagrangian instead.
"""

import math

from robfw import Floats
from robfw_builtin.estimators.model_based.em.model import WEIGHT
from robfw_builtin.estimators.model_based.limits import AT_CAP, MAX_NEWTON_STEPS, TINY
from robfw_builtin.numerics.compiled import helper, reduction

_LEAST_LOG_FACTOR = math.log(TINY)
_LEAST_DIVISOR = 1e-305  # below the least factor, so that a row that only the noise explains stays noise
_TOLERANCE = 1e-12  # relative, and well within what the E-step allows for rounding


@reduction
def _noise_after(noise: Floats, rest: Floats, factor: float) -> tuple[float, float]:
    """The noise's total membership once its odds are times `factor`, and the derivative in log(factor)."""
    total = slope = 0.0
    for i in range(len(noise)):
        posterior = factor * noise[i] / max(factor * noise[i] + rest[i], _LEAST_DIVISOR)
        total += posterior
        slope += posterior * (1 - posterior)
    return total, slope


@helper
def lower_noise_weight(model: Floats, memberships: Floats, scratch: Floats, most: float) -> None:
    """Lower the noise's weight, and raise the others in proportion, until it has `most` rows."""
    k = len(model) - 1
    scratch[:] = 0.0
    for j in range(k):
        for i in range(len(scratch)):
            scratch[i] += memberships[j, i]
    low, high, log_factor = _LEAST_LOG_FACTOR, 0.0, 0.0
    for _ in range(MAX_NEWTON_STEPS):  # Newton's method, within a bracket
        total, slope = _noise_after(memberships[k], scratch, math.exp(log_factor))
        if abs(total - most) <= _TOLERANCE * most:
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
def apply_multiplier(model: Floats, memberships: Floats, cap: float, rows: int) -> None:
    """Where the cap binds, turn the components' memberships into those of the Lagrangian's M-step.

    Each p_ij is multiplied by 1 + λ p_i0 and rescaled, since a component that takes rows from the noise lets
    π_0 rise. That weight is stationary at λ = (mean of p_i0 - π_0) / mean of p_i0 (1 - p_i0).
    """
    k = len(model) - 1
    noise = variance = 0.0
    for i in range(rows):
        noise += memberships[k, i] / rows
        variance += memberships[k, i] * (1 - memberships[k, i]) / rows
    weight = model[k, WEIGHT, 0]
    if noise < AT_CAP * cap or not weight < noise or not variance > TINY:
        return
    multiplier, total = (noise - weight) / variance, (1 - weight) / (1 - noise)
    for j in range(k):
        for i in range(rows):
            memberships[j, i] *= (1 + multiplier * memberships[k, i]) / total
