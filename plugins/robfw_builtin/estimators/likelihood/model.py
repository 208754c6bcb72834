"""How the kernels hold a problem and a model.

A model is one array, (k + 1, SCATTER + 2p, p). The last of its blocks is the noise, of which only the weight
is used. In a component's block, the rows are:

    WEIGHT          its weight, in the first column
    TAIL, INFLATION the estimated shape of its tails, in the first column, as `tails` codes it
    CENTER
    EIGENVALUES     of the scatter
    SCATTER + d     row d of the scatter
    SCATTER + p + a the eigenvector of eigenvalue a

A start sets only weights, centres and scatters. `constraints.constrain` fills in the rest. During a
climb, a quicker factorisation may stand in for the eigenvalues and eigenvectors.
"""

import math
from typing import NamedTuple

import numpy as np

from robfw import Floats
from robfw_builtin.numerics.compiled import helper

WEIGHT, TAIL, INFLATION, CENTER, EIGENVALUES, SCATTER = range(6)
NORMAL, STUDENT_T, HUBER, FREE_T, CONTAMINATED = range(5)  # the last two estimate their tails
FULL, DIAGONAL, SPHERICAL = range(3)
MAX_CONDITION = 1e12


class Problem(NamedTuple):
    columns: Floats  # (p, n), with the rows in the order of their first column
    family: int
    shape: float  # the degrees of freedom, or Huber's corner
    log_peak: float  # the standard density at its centre
    log_noise: float  # the noise density; -inf for none
    floor: float  # the least eigenvalue
    ratio: float  # the greatest ratio of any two components' eigenvalues; inf for none
    condition: float  # the greatest ratio of one component's eigenvalues
    kept: int  # rows in a trimmed classification likelihood; 0 for a mixture likelihood
    ceiling: float = math.inf  # the greatest eigenvalue
    by_determinant: bool = False  # whether `ratio` bounds the geometric means of the eigenvalues instead
    form: int = FULL
    tied: bool = False  # whether all components have one scatter
    max_noise: float = 1.0  # the cap on the rows' mean probability of being noise
    least_rows: float = 0.0  # a maximum with a lighter component does not count
    background: Floats = np.empty(0)  # (n,) added to `log_noise`, for noise that is not uniform
    team: int = 0  # if these are only some of the rows, how `numerics.team` reaches the others


def subsample(problem: Problem, size: int, rng: np.random.Generator) -> Problem:
    n = problem.columns.shape[1]
    rows = np.sort(rng.choice(n, size, replace=False))
    return problem._replace(columns=problem.columns.take(rows, axis=1), kept=-(-problem.kept * size // n))


def pass_cost(problem: Problem, k: int) -> int:
    """About the products in one step: for the rows' distances and moments, and for the eigenvalues."""
    p, n = problem.columns.shape
    return int(n * k * (min(p, n) ** 2 + 20) + 10 * min(p, n) ** 3 * math.ceil(k / 8))


@helper
def copy_blocks(target: Floats, source: Floats, count: int) -> None:
    for j in range(count):
        for row in range(source.shape[1]):
            for d in range(source.shape[2]):
                target[j, row, d] = source[j, row, d]
