"""How often the sandwich's 95% intervals for TCLUST's centres hold the population's, in samples of 500."""

import numpy as np

import robfw
from robfw_builtin.inference import uncertainty
from robfw_builtin.problems.matching import match_centers
from robfw_builtin.theory.limit import limit_law
from robfw_builtin.theory.population import population_of
from theory_and_simulation import CLEAN, CONSTRAINED

SAMPLES, ROWS = 200, 500


def main() -> None:
    for name in "tclust 2, free", "tclust 2, tied eigenvalues", "tclust 3, determinant":
        data, _, estimator = CONSTRAINED[name]
        limit, rng = limit_law(estimator, population_of(data, CLEAN)), np.random.default_rng(2027)
        centers = limit.estimand[[each.startswith("center") for each in limit.names]].reshape(-1, 2)
        covered = []
        for _ in range(SAMPLES):
            try:
                found = uncertainty(estimator, data.replace(n=ROWS).draw(rng).x, method="sandwich", rng=rng)
            except robfw.NotApplicable:
                continue
            assert found.fit.centers is not None
            (low, high), wanted = (
                found.intervals().T,
                centers[match_centers(found.fit.centers, centers)].ravel(),
            )
            covered.append((low <= wanted) & (wanted <= high))
        rates = np.mean(covered, axis=0)
        print(
            f"{name:28} refused {1 - len(covered) / SAMPLES:.1%}, covered {rates.mean():.3f}, "
            f"by coordinate from {rates.min():.3f} to {rates.max():.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
