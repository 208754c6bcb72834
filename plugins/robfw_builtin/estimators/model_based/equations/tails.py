"""A component's density as a function of the squared distance Q, with the scores of any estimated tails."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.model_based.families import Family
from robfw_builtin.estimators.model_based.limits import LEAST_DF, MOST_BAD_SHARE, MOST_DF

_DF_UNIT = 0.2  # of 1 / df, which runs from 0 to 0.5
_DF_GAIN = 0.1  # about the inverse of the information on 1 / df, so that a step does not overshoot


class Tail(NamedTuple):
    """An estimated parameter of a family. theta holds a code for it, in which the likelihood is regular."""

    name: str
    encode: Callable[[float], float]
    decode: Callable[[float], float]
    low: float  # the bounds on the code
    high: float
    unit: float
    gain: float  # the step in the code for a unit of score


class Terms(NamedTuple):
    log_density: Floats
    u: Floats  # -2 d log_density / dQ
    scores: Floats  # (n, tails)


def estimated_tails(family: Family) -> tuple[Tail, ...]:
    if family.name == "contaminated":
        return (
            Tail("bad_share", math.log, math.exp, -math.inf, math.log(MOST_BAD_SHARE), 1.0, 1.0),
            Tail("inflation", math.log, math.exp, -math.inf, math.inf, 1.0, 1.0),
        )
    if family.name == "t" and not family.shape:
        return (Tail("df", _reciprocal, _reciprocal, 1 / MOST_DF, 1 / LEAST_DF, _DF_UNIT, _DF_GAIN),)
    return ()


def terms_at(family: Family, codes: Floats, squares: Floats) -> Terms:
    p, distances, scores = family.columns, np.sqrt(squares), np.empty((len(squares), len(codes)))
    if family.name == "contaminated":
        family = Family(family.name, math.exp(codes[0]), p, math.exp(codes[1]))
        good, bad = family.good_and_bad(distances)
        is_good, is_bad = np.exp(-np.logaddexp(0, bad - good)), np.exp(-np.logaddexp(0, good - bad))
        u = is_good + is_bad / family.inflation
        scores[:, 0] = is_bad - is_good * family.shape / (1 - family.shape)
        scores[:, 1] = is_bad * (squares / family.inflation - p) / 2
    elif family.name == "t":
        df = family.shape or 1 / codes[0]
        family, u = Family("t", df, p), (df + p) / (df + squares)
        if len(codes):
            from scipy.special import digamma

            peak = digamma((df + p) / 2) - digamma(df / 2) - p / df
            scores[:, 0] = -(df**2) / 2 * (peak - np.log1p(squares / df) + u * squares / df)
    else:
        u = family.shape / np.maximum(distances, family.shape) if family.shape else np.ones(len(squares))
    return Terms(family.log_peak - family.rho(distances), u, scores)


def _reciprocal(value: float) -> float:
    return 1 / value
