"""How the kernels hold a problem and a model.

A model is one array, (k + 1, 2p + 3, p). The last of its blocks is the noise, of which only the weight is
used. In a component's block, the rows are:

    WEIGHT          its weight, in the first column
    CENTER
    EIGENVALUES     of the scatter
    SCATTER + d     row d of the scatter
    SCATTER + p + a the eigenvector of eigenvalue a

A start sets only weights, centres and scatters. `constraints.constrain` fills in the rest. During a
climb, a quicker factorisation may stand in for the eigenvalues and eigenvectors.
"""

from typing import NamedTuple

from robfw import Floats
from robfw_builtin.estimators.compiled import helper

WEIGHT, CENTER, EIGENVALUES, SCATTER = range(4)
NORMAL, STUDENT_T, HUBER = range(3)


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


@helper
def copy_blocks(target: Floats, source: Floats, count: int) -> None:
    for j in range(count):
        for row in range(source.shape[1]):
            for d in range(source.shape[2]):
                target[j, row, d] = source[j, row, d]
