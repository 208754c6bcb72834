"""Settings whose meaning is declared, and not read from their names."""

from typing import Annotated

import numpy as np
import pytest

import robfw
from robfw_builtin.inference import tolerance_zone

PLUGIN = """
from typing import Annotated
import numpy as np
import robfw

class Spikes(robfw.Contamination):
    name = "spikes"
    spoilt: Annotated[int, robfw.Role("count")]
    probability: Annotated[float, robfw.Role(None)] = 0.0  # that a spike points upwards

    def apply(self, sample, rng):
        assert self.probability == 1
        return sample.add(np.full(self.spoilt, 1e50))

@robfw.hookimpl
def robfw_contaminations():
    return [Spikes]
"""
STUDY = """
plugins = ["spikes.py"]
data = [{ use = "normal", n = 11 }]
contamination = [{ use = "spikes", probability = 1.0 }]
estimator = [{ use = "median" }]
measure = [{ use = "breakdown_point" }]
"""


def test_a_search_sets_the_count_by_its_role_and_keeps_a_probability_that_is_no_amount(project):
    project.write("spikes.py", PLUGIN)
    assert project.run(STUDY).failed == 0
    assert project.rows("select min_count from breakdown") == [(11,)]


def test_the_papers_zone_sets_the_trimming_by_its_role():
    class Wrapped(robfw.Estimator):
        name = "wrapped"
        trim: Annotated[float, robfw.Role("alpha")] = 0.5

        def fit(self, x, rng):
            return robfw.estimator("trimmed_kmeans", k=1, alpha=self.trim).fit(x, rng)

    class OtherDefault(Wrapped):
        trim: float = 0.4

    x = np.random.default_rng(0).normal(size=200)
    expected = tolerance_zone(robfw.estimator("trimmed_kmeans", k=1), x, rule="paper").radius
    assert tolerance_zone(OtherDefault(), x, rule="paper").radius == expected


def test_an_unknown_role_is_refused():
    with pytest.raises(robfw.InputError, match="Did you mean 'count'"):
        robfw.Role("counts")


def test_a_threshold_over_a_renamed_fraction_needs_no_count(project):
    shared = """
    spoilt: Annotated[int | None, robfw.Role("count")] = None
    share: Annotated[float | None, robfw.Role("fraction")] = None

    def apply(self, sample, rng):
        return sample.add(np.full(round(100 * self.share), 1e50))

@robfw"""
    start, end = PLUGIN.index("\n    spoilt"), PLUGIN.index(".hookimpl")
    project.write("spikes.py", PLUGIN[:start] + shared + PLUGIN[end:])
    measure = '"breakdown_threshold", setting = "share", between = [0, 0.2], steps = 4'
    project.run(STUDY.replace(", probability = 1.0", "").replace('"breakdown_point"', measure))
    # Eleven rows break the median of eleven, and a share of 0.105 is rounded to that many.
    assert project.rows("select value from results where quantity = 'threshold'") == [(pytest.approx(0.105),)]
