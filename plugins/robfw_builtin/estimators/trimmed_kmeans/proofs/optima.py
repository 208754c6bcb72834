"""V(j, m), the least total penalty of m clean rows about j centres, as far as it is found and proved."""

import math

import numpy as np

from robfw import MAX_MAGNITUDE, Fit, Floats
from robfw_builtin.estimators.penalties import Penalty
from robfw_builtin.estimators.trimmed_kmeans.fit.problem import Problem
from robfw_builtin.estimators.trimmed_kmeans.totals import is_certifiable, nearest_distances, total_of
from robfw_builtin.problems.divergence import REACH, data_radius
from robfw_builtin.search import Best

TIE = 1 + 1e-9  # totals that are closer than this may be ordered either way by rounding


def prove(
    problem: Problem, fit: Fit, budget: float, rng: np.random.Generator, enough: float = math.inf
) -> tuple[Fit, float]:
    """This fit or a better one, with its gap; and a lower bound on the optimum, as `total_of` has totals.

    The work stops early once it is settled whether the optimum is above `enough`.
    """
    if problem.is_exact:
        return problem.exact
    if not is_certifiable(problem.penalty):
        return fit, 0.0
    from robfw_builtin.estimators.trimmed_kmeans.proofs.certificate import certify  # slow to load

    assert fit.centers is not None
    centers = problem.standard_centers(fit.centers)
    best, least = certify(problem.sample, centers, budget, enough, rng)
    if best is not centers:  # none of the searches got there
        solution, searches = problem.sample.descend(best[None]), int(fit.extras.get("searches", 0))
        fit = problem.fit_of(Best(solution, solution.total, searches, times_reached=0))
    return problem.with_gap(fit, least), least


class Optima:
    """The optima of one sample. Totals are as `total_of` gives them.

    A row that the sample lacks, or that has no centre, costs the penalty's limit.

    Parameters
    ----------
    effort, budget
        For the thorough search and the certificate with which `is_proved_to_exceed` checks a total.
    """

    def __init__(
        self, x: Floats, penalty: Penalty, effort: float, budget: float, rng: np.random.Generator
    ) -> None:
        self.x, self.penalty, self._effort, self._budget, self._rng = x, penalty, effort, budget, rng
        self.limit = math.inf if penalty.is_unbounded() else total_of(penalty, np.array([MAX_MAGNITUDE]))
        self._distinct, copies = np.unique(x, axis=0, return_counts=True)
        self._distinct, self._copies = self._distinct[np.argsort(-copies)], -np.sort(-copies)
        self._centers: dict[tuple[int, int], Floats] = {}
        self._distances: dict[int, list[Floats]] = {}  # sorted, for every set of j centres that was met
        self._proved: dict[tuple[int, int], float] = {}

    def without(self, rows: np.ndarray) -> "Optima":
        return Optima(np.delete(self.x, rows, axis=0), self.penalty, self._effort, self._budget, self._rng)

    def centers(self, j: int, m: int) -> Floats:
        """Those that a search of its own finds for V(j, m)."""
        m = min(m, len(self.x))
        if (j, m) not in self._centers:
            if m <= self._copies[:j].sum():
                self._centers[j, m] = self.consider(j, self._distinct[:j])
            else:
                fit = Problem(self.x, j, m, self.penalty).search(min(self._effort, 1.0), self._rng)
                self._centers[j, m] = self.consider(j, fit.centers)
        return self._centers[j, m]

    def found(self, j: int, m: int, removed: int = 0) -> float:
        """A total that is attained, and so at least V(j, m), whichever `removed` rows are taken away."""
        if m <= 0:
            return 0.0
        lacking = m if j == 0 else min(m, m + removed - len(self.x))
        surcharge = lacking * self.limit if lacking > 0 else 0.0
        if lacking == m or surcharge == math.inf:
            return surcharge
        self.centers(j, m + removed)
        return surcharge + min(
            total_of(self.penalty, each[removed : removed + m]) for each in self._distances[j]
        )

    def seems_to_exceed(self, j: int, m: int, level: float) -> bool:
        """Whether V(j, m) is above `level`, if the search missed nothing."""
        if j == 0 and m > 0:  # the rule for breakdown calls a centre lost well before it is infinitely far
            return total_of(self.penalty, np.full(m, (REACH - 1) * data_radius(self.x))) > level * TIE
        return self.found(j, m) > level * TIE

    def is_proved_to_exceed(self, j: int, m: int, level: float) -> bool:
        """The same with a proof. The attempt may find a better total, and so change what seems to hold."""
        if not self.seems_to_exceed(j, m, level):
            return False
        if j == 0:
            return True
        level, n = level * TIE, len(self.x)
        if m > n:
            level, m = level - (m - n) * self.limit, n
        if level <= 0 or self._proved.get((j, m), 0.0) > level:
            return True
        if self.found(j, m) <= level:
            return False
        problem = Problem(self.x, j, m, self.penalty)
        fit = problem.search(self._effort, self._rng)
        fit, self._proved[j, m] = prove(problem, fit, self._budget, self._rng, enough=level)
        self._centers[j, m] = self.consider(j, fit.centers)
        return self._proved[j, m] > level

    def consider(self, j: int, centers: Floats | None) -> Floats:
        """Let these centres compete in every V(j, m)."""
        assert centers is not None
        self._distances.setdefault(j, []).append(np.sort(nearest_distances(self.x, centers)))
        return centers
