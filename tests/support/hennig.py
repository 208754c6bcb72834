"""The data sets of Hennig (2004), from SciPy's quantiles."""

import numpy as np
from scipy import stats


def quantiles(mean, size, scale=1.0):
    return stats.norm(mean, scale).ppf(np.arange(1, size + 1) / (size + 1))


A = np.append(quantiles(0, 25), quantiles(5, 25))
B = np.append(quantiles(0, 25), quantiles(50, 25))
C = np.append(quantiles(0, 45), quantiles(5, 5))

T1, T3 = {"family": "t", "df": 1}, {"family": "t", "df": 3}
RANGE, IMPROPER = {"noise": "range"}, {"noise": "improper", "noise_density": 0.0117}
