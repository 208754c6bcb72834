"""MCD, LTS and least squares by brute force, in exact rational arithmetic."""

import itertools
import math
from fractions import Fraction

import numpy as np


def rational_rows(x, intercept=True):
    return np.array([[Fraction(1)] * intercept + [Fraction(value) for value in row] for row in x.tolist()])


def eliminated(rows):
    """The Gram matrix after Gauss-Jordan steps on all columns but the last, and every pivot."""
    gram, pivots = rows.T @ rows, []
    for j in range(len(gram) - 1):
        pivots.append(gram[j, j])
        if gram[j, j]:
            row = gram[j] / gram[j, j]
            gram = gram - np.outer(gram[:, j], row)
            gram[j] = row
    return gram, [*pivots, gram[-1, -1]]


def least_squares(x, intercept=True):
    return eliminated(rational_rows(x, intercept))[0][:-1, -1].astype(float)


def log(value):
    return math.log(value.numerator) - math.log(value.denominator) if value else -math.inf


def best_subset(x, kept, objective, intercept=True):
    """The log of the least objective, which is a function of the pivots, and its rows."""
    rows = rational_rows(x, intercept)
    subsets = map(list, itertools.combinations(range(len(x)), kept))
    least, subset = min((objective(eliminated(rows[each])[1]), each) for each in subsets)
    return log(least), subset


def mcd(x, kept):
    return best_subset(x, kept, lambda pivots: math.prod(pivots[1:]) / (kept - 1) ** x.shape[1])


def lts(x, kept, intercept=True):
    return best_subset(x, kept, lambda pivots: pivots[-1], intercept)
