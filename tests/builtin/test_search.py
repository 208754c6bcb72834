"""The public search driver, as a plugin's author would use it."""

import itertools
import math

import numpy as np
import pytest

import robfw
from robfw_builtin.search import Best, StandardForm, restart, stratified_rows, through_subsamples


def counts(best):
    return best.solution, best.searches, best.times_reached


def test_restarts_end_at_the_fourth_recurrence_of_the_least_and_take_no_more():
    values = iter([5, 3, 3, 3, 2, 7, 2, 2, 9, 2, 1])
    assert counts(restart(values, float)) == (2, 10, 4)
    assert list(values) == [1]


def test_restarts_end_at_the_limit_or_with_the_searches():
    assert counts(restart(itertools.count(100, -1), float, max_searches=5, effort=2)) == (91, 10, 1)
    assert counts(restart([3, math.nan, 2], float)) == (2, 3, 1)
    assert counts(restart([math.nan, 2], float)) == (2, 2, 1)
    assert counts(restart([math.inf] * 5 + [2], float)) == (2, 6, 1)
    assert counts(restart([1, 1], float, first=Best(1, 1.0, 7, 2))) == (1, 9, 4)
    with pytest.raises(ValueError, match="at least one search"):
        restart([], float)


def test_a_recombination_counts_only_if_it_beats_both_and_pairs_share_no_search():
    pairs = []

    def recombine(better, other, round_number):
        pairs.append((better, other, round_number))
        return better - 10 if round_number == 2 else better + 10

    assert counts(restart([4, 3, 5, 6, 8], float, recombine=recombine)) == (-7, 5, 1)
    assert pairs == [(3, 4, 1), (5, 6, 1), (3, 5, 2)]


@pytest.mark.parametrize("seed", range(5))
def test_more_effort_is_never_worse(seed):
    def found(effort):
        rng = np.random.default_rng(seed)
        draws = (int(rng.integers(40)) for _ in itertools.count())
        return restart(draws, float, effort=effort, recombine=lambda one, *_: one - (rng.random() < 0.1)).loss

    losses = [found(each) for each in (0.01, 0.1, 0.5, 1, 3)]
    assert losses == sorted(losses, reverse=True) and losses[-1] < losses[0]


def test_subsamples_are_nested_and_keep_a_point_masss_share():
    values, seen = np.sort(np.append(np.zeros(3000), 1 + np.arange(7000))), []

    def refine(rough, part, sample):
        assert np.isin(part, sample).all()
        seen.append((len(part), len(sample)))
        return rough

    share = through_subsamples(
        values,
        10_000,
        100,
        take=np.take,
        solve=lambda part: np.mean(part == 0),
        refine=refine,
        rng=np.random.default_rng(0),
    )
    assert seen == [(156, 1250), (1250, 10_000)] and share == pytest.approx(0.3, abs=1 / 156)
    assert stratified_rows(5, 5, np.random.default_rng(0)).tolist() == [0, 1, 2, 3, 4]


class Medoids(robfw.Estimator):
    """Two medoids, by alternating from random pairs of rows."""

    name = "medoids"
    effort: float = 1.0

    def fit(self, x, rng):
        form = StandardForm(x)
        distances = np.abs(form.x[:, None] - form.x).sum(axis=2)

        def local_optima():
            while True:
                medoids = rng.choice(len(x), 2, replace=False)
                for _ in range(10):
                    labels = distances[medoids].argmin(axis=0)
                    medoids = (np.eye(2)[labels].T @ distances).argmin(axis=1)
                yield medoids

        best = restart(local_optima(), lambda each: distances[each].min(axis=0).sum(), effort=self.effort)
        return robfw.Fit(
            labels=form.original_rows(distances[best.solution].argmin(axis=0)),
            centers=form.original_columns(form.x[best.solution]),
            objective=best.loss,
            extras=best.extras(),
        )


def test_a_strangers_estimator_reaches_the_enumerated_optimum_in_any_order():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 3)) + 3 * (np.arange(30) % 3)[:, None]
    rows, columns = rng.permutation(30), [2, 0, 1]
    fit, mixed = Medoids(effort=3).fit(x), Medoids(effort=3).fit(x[rows][:, columns])
    distances = np.abs(x[:, None] - x).sum(axis=2)
    assert fit.objective == pytest.approx(np.minimum(distances[:, None], distances).sum(axis=2).min())
    assert np.array_equal(mixed.labels, fit.labels[rows]) and np.array_equal(
        mixed.centers, fit.centers[:, columns]
    )
    assert mixed.extras == fit.extras


@pytest.mark.parametrize(
    ("name", "settings"),
    [("mcd", {}), ("lts", {}), ("mm_regression", {}), ("trimmed_kmeans", {"k": 2}), ("tclust", {"k": 2})],
)
def test_every_built_in_search_goes_on_until_the_best_has_recurred(name, settings):
    x = np.random.default_rng(0).normal(size=(24, 2)) + 30 * (np.arange(24) % 3 == 0)[:, None]
    extras = robfw.estimator(name, **settings).fit(x).extras
    assert 4 <= extras["times_reached"] <= extras["searches"]
    assert extras["times_reached"] == 4 if settings else extras["searches"] in (8, 16)  # eight at a time
