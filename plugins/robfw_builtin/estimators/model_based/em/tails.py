"""ECM (Meng and Rubin 1993) for estimated tails: the t's degrees of freedom, and the contaminated Normal.

The E-step leaves each row's distance in `root_u`. A first CM-step fits the tails to those, and turns them
into √u_ij for the CM-step in `maximisation`. Neither can lower the likelihood.

- For the t, log(df) takes one Newton step on the sum of p_ij log f_j(x_i). The usual ECM solves for df with
  the u_ij held fixed, which converges far more slowly.
- For the contaminated Normal (Punzo and McNicholas 2016), v_ij is the posterior probability of the bad part.
  The bad share is the mean of v_ij, the inflation is the mean of Q_ij / p in the bad part, and
  u_ij = 1 - v_ij + v_ij / inflation.

A block's TAIL is the logarithm of the degrees of freedom, or of the bad share, over its starting value.
INFLATION is the same for the inflation. So a start need not set them.
"""

import math

from robfw import Floats
from robfw_builtin.estimators.model_based import families
from robfw_builtin.estimators.model_based.em.model import CONTAMINATED, FREE_T, INFLATION, TAIL
from robfw_builtin.estimators.model_based.limits import FAR, LEAST_DF, MOST_BAD_SHARE, MOST_DF, TINY
from robfw_builtin.numerics.compiled import helper, inlined, reduction
from robfw_builtin.numerics.elementary import exp_nonpositive, log_one_plus

FIRST_DF = 10.0  # moderate tails, from which either bound is a few steps away
FIRST_BAD_SHARE = 0.1  # Tukey's contaminated Normal has a tenth of its rows
FIRST_INFLATION = 9.0  # at three times the scale
_LEAST_BAD_SHARE = 1e-9  # EM only approaches 0
_MOST_LOG_INFLATION = 680.0  # whose exponential float64 still holds
_DIFFERENCE = 1e-3  # in log(df), for the derivatives of the t's constant
_BACKTRACKS = 4  # of a Newton step that loses: the next iteration tries again anyway
_SHORTENING = 3  # at each of those, so that the last is a 27th of the first

_DF = (math.log(LEAST_DF / FIRST_DF), math.log(MOST_DF / FIRST_DF))
_BAD_SHARE = (math.log(_LEAST_BAD_SHARE / FIRST_BAD_SHARE), math.log(MOST_BAD_SHARE / FIRST_BAD_SHARE))
_INFLATION = (math.log(1 / FIRST_INFLATION), _MOST_LOG_INFLATION)

t_excess = helper(families.t_excess)


@helper
def clip_tails(family: int, block: Floats) -> None:
    low, high = _DF if family == FREE_T else _BAD_SHARE
    block[TAIL, 0] = min(max(block[TAIL, 0], low), high)
    block[INFLATION, 0] = min(max(block[INFLATION, 0], _INFLATION[0]), _INFLATION[1])


@helper
def degrees_of_freedom(tail: float) -> float:
    return FIRST_DF * math.exp(tail)


@inlined
def contaminated_terms(block: Floats) -> tuple[float, float, float]:
    """The log weights at the centre of the good and the bad part, and the inflation's inverse."""
    share = FIRST_BAD_SHARE * math.exp(block[TAIL, 0])
    log_inflation = math.log(FIRST_INFLATION) + block[INFLATION, 0]
    bad = math.log(share) - block.shape[1] / 2 * log_inflation
    return math.log1p(-share), bad, math.exp(-log_inflation)


@reduction
def _t_sums(memberships: Floats, distances: Floats, df: float) -> tuple[float, float, float]:
    """The weighted sums of log(1 + Q / df), of w = Q / (df + Q) and of w squared."""
    logs = firsts = seconds = 0.0
    for i in range(len(memberships)):
        scaled = min(distances[i], FAR) ** 2 / df
        w = scaled / (1 + scaled)
        logs += memberships[i] * log_one_plus(scaled)
        firsts += memberships[i] * w
        seconds += memberships[i] * w * w
    return logs, firsts, seconds


@helper
def _fit_df(block: Floats, memberships: Floats, distances: Floats, size: float) -> None:
    """One Newton step in log(df), shortened until it gains."""
    p, tail = block.shape[1], block[TAIL, 0]
    df = degrees_of_freedom(tail)
    logs, firsts, seconds = _t_sums(memberships, distances, df)
    here = t_excess(df, p)
    below, above = t_excess(df * math.exp(-_DIFFERENCE), p), t_excess(df * math.exp(_DIFFERENCE), p)
    slope = size * (above - below) / (2 * _DIFFERENCE) + ((df + p) * firsts - df * logs) / 2
    curvature = size * (above - 2 * here + below) / _DIFFERENCE**2
    curvature += df * (firsts - logs / 2) - (df + p) / 2 * (firsts - seconds)
    step = slope / max(-curvature, abs(slope), TINY)
    for _ in range(_BACKTRACKS):
        tried = min(max(tail + step, _DF[0]), _DF[1])
        if tried == tail:
            return
        other = degrees_of_freedom(tried)
        cost = ((other + p) * _t_sums(memberships, distances, other)[0] - (df + p) * logs) / 2
        if size * (t_excess(other, p) - here) >= cost:
            block[TAIL, 0] = tried
            return
        step /= _SHORTENING


@inlined
def _probabilities(log_odds: float) -> tuple[float, float]:
    """Of an event and of its opposite, each to full precision."""
    odds = exp_nonpositive(-abs(log_odds))
    likelier, other = 1 / (1 + odds), odds / (1 + odds)
    return (likelier, other) if log_odds > 0 else (other, likelier)


@reduction
def _fit_contamination(block: Floats, memberships: Floats, root_u: Floats, size: float) -> None:
    good, bad, deflation = contaminated_terms(block)
    bad_rows = bad_squares = 0.0
    for i in range(len(memberships)):
        square = min(root_u[i], FAR) ** 2
        posterior = memberships[i] * _probabilities(bad - good + square * (1 - deflation) / 2)[0]
        bad_rows += posterior
        bad_squares += posterior * square
    if bad_squares > 0:
        block[TAIL, 0] = math.log(bad_rows / size / FIRST_BAD_SHARE)
        block[INFLATION, 0] = math.log(bad_squares / bad_rows / block.shape[1] / FIRST_INFLATION)
        clip_tails(CONTAMINATED, block)
    fitted = contaminated_terms(block)[2]
    for i in range(len(memberships)):
        is_bad, is_good = _probabilities(bad - good + min(root_u[i], FAR) ** 2 * (1 - deflation) / 2)
        root_u[i] = math.sqrt(is_good + is_bad * fitted)


@helper
def fit_tails(family: int, block: Floats, memberships: Floats, root_u: Floats, size: float) -> None:
    """Update one component's tails, and turn its rows' distances into the roots of their weights."""
    if family != FREE_T:
        _fit_contamination(block, memberships, root_u, size)
        return
    _fit_df(block, memberships, root_u, size)
    df = degrees_of_freedom(block[TAIL, 0])
    for i in range(len(root_u)):
        scaled = root_u[i] / math.sqrt(df)
        root_u[i] = math.sqrt(1 + block.shape[1] / df) / (
            math.sqrt(1 + scaled**2) if scaled < FAR else scaled
        )
