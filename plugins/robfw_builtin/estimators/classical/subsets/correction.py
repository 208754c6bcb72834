"""The finite-sample correction factors for the scales of the MCD and LTS.

The best subset of a small Normal sample is tighter than the Normal's own inner part, since the search picks
it for being tight. Left uncorrected, LTS flags a fifth of 100 clean rows in 10 columns.
As in Pison, Van Aelst and Willems (2002), the correction comes from simulation: benchmarks/small_samples.py.
"""

import math
from typing import NamedTuple


class Correction(NamedTuple):
    """A variance is multiplied by exp(a (c - 1)^b ((p - d) / (h - p))^e), for the consistency factor c.

    The fields are a, b, d and e. The factor is 1 with no trimming, and in the limit.
    """

    size: float
    trimming_power: float
    offset: float
    crowding_power: float

    def factor(self, consistency: float, kept: int, dimension: int) -> float:
        """For a variance that has its degrees of freedom. `consistency` is the factor for the `kept` rows."""
        crowding = (dimension - self.offset) / (kept - dimension)
        trimming = max(consistency - 1, 0.0)
        return math.exp(self.size * trimming**self.trimming_power * crowding**self.crowding_power)


CORRECTIONS = {
    ("mcd", "raw"): Correction(0.951, 0.440, 0.416, 0.780),
    ("mcd", "reweighted"): Correction(1.444, 0.523, 0.801, 0.787),
    ("lts", "raw"): Correction(0.841, 0.857, 0.735, 0.941),
    ("lts", "reweighted"): Correction(0.519, 0.203, 0.0, 0.818),
}
