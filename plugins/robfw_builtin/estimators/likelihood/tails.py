"""Components whose tails are estimated: the t with free degrees of freedom, and the contaminated Normal.

A block's TAIL is the logarithm of the degrees of freedom, or of the bad share, over its starting value.
INFLATION is the same for the contaminated Normal's inflation. So a start need not set them.

The E-step leaves each row's distance in `damping`. The M-step fits the tails to those, and then turns them
into the rows' weights, which makes it an ECM step: the likelihood cannot fall.
"""

import math

from robfw import Floats
from robfw_builtin.estimators.likelihood.model import CONTAMINATED, FREE_T, INFLATION, TAIL
from robfw_builtin.estimators.tail_bounds import LEAST_DF, MOST_BAD_SHARE, MOST_DF
from robfw_builtin.numerics.compiled import helper, inlined, reduction
from robfw_builtin.numerics.elementary import exp_nonpositive, log_one_plus

FIRST_DF, FIRST_BAD_SHARE, FIRST_INFLATION = 10.0, 0.1, 9.0
_DF = (math.log(LEAST_DF / FIRST_DF), math.log(MOST_DF / FIRST_DF))
_BAD_SHARE = (math.log(1e-9 / FIRST_BAD_SHARE), math.log(MOST_BAD_SHARE / FIRST_BAD_SHARE))
_INFLATION = (math.log(1 / FIRST_INFLATION), 680.0)  # whose exponential float64 still holds
_DIFFERENCE = 1e-3  # in log(df), for the derivatives of the t's constant
FAR = 1e140  # a distance whose square can still be summed


@helper
def clip_tails(family: int, block: Floats) -> None:
    low, high = _DF if family == FREE_T else _BAD_SHARE
    block[TAIL, 0] = min(max(block[TAIL, 0], low), high)
    block[INFLATION, 0] = min(max(block[INFLATION, 0], _INFLATION[0]), _INFLATION[1])


@helper
def degrees_of_freedom(tail: float) -> float:
    return FIRST_DF * math.exp(tail)


@helper
def t_excess(df: float, p: int) -> float:
    """The t's log density at its centre, less the Normal's."""
    return math.lgamma((df + p) / 2) - math.lgamma(df / 2) - p / 2 * math.log(df / 2)


@inlined
def contaminated_terms(block: Floats) -> tuple[float, float, float]:
    """The log weights at the centre of the good and the bad part, and the inflation's inverse."""
    share = FIRST_BAD_SHARE * math.exp(block[TAIL, 0])
    log_inflation = math.log(FIRST_INFLATION) + block[INFLATION, 0]
    bad = math.log(share) - block.shape[1] / 2 * log_inflation
    return math.log1p(-share), bad, math.exp(-log_inflation)


@reduction
def _t_sums(shares: Floats, distances: Floats, df: float) -> tuple[float, float, float]:
    """The weighted sums of log(1 + Q / df), of w = Q / (df + Q) and of w squared."""
    logs = firsts = seconds = 0.0
    for i in range(len(shares)):
        scaled = min(distances[i], FAR) ** 2 / df
        w = scaled / (1 + scaled)
        logs += shares[i] * log_one_plus(scaled)
        firsts += shares[i] * w
        seconds += shares[i] * w * w
    return logs, firsts, seconds


@helper
def _fit_df(block: Floats, shares: Floats, distances: Floats, size: float) -> None:
    """One Newton step in log(df), shortened until it gains."""
    p, tail = block.shape[1], block[TAIL, 0]
    df = degrees_of_freedom(tail)
    logs, firsts, seconds = _t_sums(shares, distances, df)
    here = t_excess(df, p)
    below, above = t_excess(df * math.exp(-_DIFFERENCE), p), t_excess(df * math.exp(_DIFFERENCE), p)
    slope = size * (above - below) / (2 * _DIFFERENCE) + ((df + p) * firsts - df * logs) / 2
    curvature = size * (above - 2 * here + below) / _DIFFERENCE**2
    curvature += df * (firsts - logs / 2) - (df + p) / 2 * (firsts - seconds)
    step = slope / max(-curvature, abs(slope), 1e-300)
    for _ in range(4):
        tried = min(max(tail + step, _DF[0]), _DF[1])
        if tried == tail:
            return
        other = degrees_of_freedom(tried)
        cost = ((other + p) * _t_sums(shares, distances, other)[0] - (df + p) * logs) / 2
        if size * (t_excess(other, p) - here) >= cost:
            block[TAIL, 0] = tried
            return
        step /= 3


@inlined
def _chances(log_odds: float) -> tuple[float, float]:
    """Of an event and of its opposite, each to full precision."""
    odds = exp_nonpositive(-abs(log_odds))
    likelier, other = 1 / (1 + odds), odds / (1 + odds)
    return (likelier, other) if log_odds > 0 else (other, likelier)


@reduction
def _fit_contamination(block: Floats, shares: Floats, damping: Floats, size: float) -> None:
    good, bad, deflation = contaminated_terms(block)
    bad_rows = bad_squares = 0.0
    for i in range(len(shares)):
        square = min(damping[i], FAR) ** 2
        chance = shares[i] * _chances(bad - good + square * (1 - deflation) / 2)[0]
        bad_rows += chance
        bad_squares += chance * square
    if bad_squares > 0:
        block[TAIL, 0] = math.log(bad_rows / size / FIRST_BAD_SHARE)
        block[INFLATION, 0] = math.log(bad_squares / bad_rows / block.shape[1] / FIRST_INFLATION)
        clip_tails(CONTAMINATED, block)
    fitted = contaminated_terms(block)[2]
    for i in range(len(shares)):
        is_bad, is_good = _chances(bad - good + min(damping[i], FAR) ** 2 * (1 - deflation) / 2)
        damping[i] = math.sqrt(is_good + is_bad * fitted)


@inlined
def t_damping(df: float, p: int, distance: float) -> float:
    scaled = distance / math.sqrt(df)
    return math.sqrt(1 + p / df) / (math.sqrt(1 + scaled * scaled) if scaled < FAR else scaled)


@helper
def fit_tails(family: int, block: Floats, shares: Floats, damping: Floats, size: float) -> None:
    """Update one component's tails, and turn its rows' distances into the roots of their weights."""
    if family != FREE_T:
        _fit_contamination(block, shares, damping, size)
        return
    _fit_df(block, shares, damping, size)
    df = degrees_of_freedom(block[TAIL, 0])
    for i in range(len(damping)):
        damping[i] = t_damping(df, block.shape[1], damping[i])
