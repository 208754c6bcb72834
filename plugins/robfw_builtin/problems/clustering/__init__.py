"""The default problem."""

import math
from collections.abc import Callable

import numpy as np

import robfw
from robfw import Floats, Parameters, Placement
from robfw_builtin.problems.clustering.criteria import (
    Dissolution,
    DissolutionOrMerging,
    LostComponents,
    Merging,
)
from robfw_builtin.problems.clustering.examples import clustering_factors, two_clusters
from robfw_builtin.problems.matching import match_centers, partners, places_of
from robfw_builtin.problems.placements import Placements


class Clustering(robfw.Problem):
    """Clusters in no particular order, of which the centres are of interest."""

    name = "clustering"
    has_clusters = True
    known_parameters = ("centers", "scatters", "weights")

    def of_interest(self, parameters: Parameters) -> list[str]:
        return ["centers"]

    def discrepancy(self, parameters: Parameters, reference: Parameters) -> float:
        """The farthest that a centre of the reference is from its partner."""
        return float(center_shifts(parameters["centers"], reference["centers"]).max(initial=0.0))

    def align(self, parameters: Parameters, reference: Parameters) -> Parameters:
        """Each cluster in the place of its partner. NaN stands for a lost one, and extra ones are dropped."""
        own, wanted = (places_of(each["centers"], each.get("scatters")) for each in (parameters, reference))
        matched = partners(own, wanted, reference["centers"].shape[1])
        aligned = dict(parameters)
        for name, array in parameters.items():
            if array.ndim:
                aligned[name] = np.full((len(wanted), *array.shape[1:]), np.nan)
                aligned[name][matched[matched >= 0]] = array[matched >= 0]
        return aligned

    def criteria(self) -> dict[str, type[robfw.Criterion]]:
        return {
            "parameter": LostComponents,
            "classification": Dissolution,
            "merging": Merging,
            "classification_or_merging": DissolutionOrMerging,
        }

    def placements(
        self, x: Floats, fit: robfw.Fit, aims: robfw.Ints, rng: np.random.Generator
    ) -> dict[str, Placement]:
        around = Placements(x, fit, aims, rng)
        patterns = around.general() | {
            "bridge": Placement(0.26, around.bridge),
            "flanks": Placement(0.22, around.flanks),
        }
        # The order decides which one a random number picks, and so which witness a seed leads to.
        return {name: patterns[name] for name in ("gross", "group", "bridge", "copies", "flanks", "cloud")}

    def outlying_directions(self, x: Floats, fit: robfw.Fit) -> list[Floats]:
        """None but the first axis: gross outliers take a component as soon in any direction."""
        return []

    def example_sample(self, columns: int) -> robfw.Sample:
        return two_clusters(columns)

    def estimator_checks(
        self, fit: robfw.Fitter, plain: Callable[[], Floats]
    ) -> dict[str, Callable[[], object]]:
        from robfw_builtin.problems.clustering.checks import clustering_checks

        return clustering_checks(fit, plain)

    def example_factors(self) -> dict[str, dict[str, robfw.Plugin]]:
        return clustering_factors()


def center_shifts(centers: Floats, reference: Floats) -> Floats:
    """How far each centre of the reference is from its partner, and infinity if it has none."""
    centers, shifts = centers[~np.isnan(centers).any(axis=1)], np.full(len(reference), np.inf)
    for center, partner in zip(centers, match_centers(centers, reference), strict=True):
        if partner >= 0:
            shifts[partner] = math.dist(center, reference[partner])
    return shifts
