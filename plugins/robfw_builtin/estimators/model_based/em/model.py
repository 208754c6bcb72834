"""How the kernels hold a problem and a model.

A model is one array, (k + 1, SCATTER + 2p, p). The last of its blocks is the noise, of which only the weight
is used. In a component's block, the rows are:

    WEIGHT          π_j, in the first column
    TAIL, INFLATION the estimated shape of its tails, in the first column, as `tails` codes it
    CENTER          a_j
    EIGENVALUES     of Σ_j
    SCATTER + d     row d of Σ_j
    SCATTER + p + a the eigenvector of eigenvalue a

A start sets only weights, centres and scatters. `constraints.constrain` fills in the rest. While EM runs,
a quicker factorisation may stand in for the eigenvalues and eigenvectors.
"""

import math
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.model_based.limits import MAX_CONDITION
from robfw_builtin.numerics.lanes import NARROW

WEIGHT, TAIL, INFLATION, CENTER, EIGENVALUES, SCATTER = range(6)
NORMAL, STUDENT_T, HUBER, FREE_T, CONTAMINATED = range(5)  # the last two estimate their tails
FULL, DIAGONAL, SPHERICAL = range(3)

_PRODUCTS_PER_DENSITY = 20  # the cost of an exponential and of the rest of the E-step
_PRODUCTS_PER_CUBE = 10  # times p³, for the eigenvalues of up to NARROW scatters at once


class Problem(NamedTuple):
    columns: Floats  # (p, n), with the rows in the order of their first column
    family: int
    shape: float  # the degrees of freedom, or Huber's corner
    log_peak: float  # the standard density at its centre
    floor: float  # the least eigenvalue
    log_noise: float = -math.inf  # log b
    ratio: float = math.inf  # the greatest ratio of any two components' eigenvalues
    condition: float = MAX_CONDITION  # the greatest ratio of one component's eigenvalues
    kept: int = 0  # rows in a trimmed classification likelihood; 0 for a mixture likelihood
    ceiling: float = math.inf  # the greatest eigenvalue
    by_determinant: bool = False  # whether `ratio` bounds the geometric means of the eigenvalues instead
    form: int = FULL
    tied: bool = False  # whether all components have one scatter
    max_noise: float = 1.0  # the cap on the rows' mean probability of being noise
    least_rows: float = 0.0  # a maximum with a lighter component does not count
    background: Floats = np.empty(0)  # (n,) added to `log_noise`, for noise that is not uniform
    team: int = 0  # if these are only some of the rows, how `numerics.team` reaches the others

    @property
    def rows(self) -> int:
        return int(self.columns.shape[1])

    def take(self, rows: Ints) -> "Problem":
        """The same problem on a subsample."""
        kept = -(-self.kept * len(rows) // self.rows)
        background = self.background[rows] if len(self.background) else self.background
        return self._replace(columns=self.columns.take(rows, axis=1), kept=kept, background=background)


def row_products(n: int, k: int, p: int) -> int:
    """About the multiplications for the rows' distances and moments in one step."""
    return n * k * (p * p + _PRODUCTS_PER_DENSITY)


def step_products(problem: Problem, k: int) -> int:
    """The same, with those for the eigenvalues."""
    p = min(problem.columns.shape)
    return row_products(problem.rows, k, p) + _PRODUCTS_PER_CUBE * int(p) ** 3 * math.ceil(k / NARROW)
