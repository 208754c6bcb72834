"""The self-tuned mixture and the audit on tables as people have them: rounded, tied, with codes and dates."""

import re

import numpy as np
import pandas as pd
import pytest

import robfw
from robfw_builtin.audit import audit, experiment, words
from robfw_builtin.audit.dates import as_date
from robfw_builtin.audit.evidence import DECISIVE
from robfw_builtin.audit.recommendation import recommend
from robfw_builtin.estimators.model_based.tuning.rounding import unround
from robfw_builtin.estimators.model_based.tuning.spread import measure_spread
from robfw_builtin.problems.partitions import best_agreement
from robfw_builtin.search import StandardForm

MIXTURE = robfw.estimator("mixture", noise="improper")


def quick(data, *k, **options):
    return audit(data, *k, searches=False, quiet=True, **options)


def said(result):
    return " ".join(str(result).split())


def stacked(*groups):
    return np.vstack(groups).astype(float), np.repeat(range(len(groups)), list(map(len, groups)))


def ratings(rng, sizes=(200, 110), p=6):
    """Most of the first group give 1 for each item, and the second use the whole scale."""
    tight, wide = rng.geometric(0.78, (sizes[0], p)), rng.normal(6.5, 2.7, (sizes[1], p)).round()
    return stacked(tight.clip(1, 10), wide.clip(1, 10))


def beside_two_clusters(rng, columns):
    x, truth = stacked(rng.normal(size=(100, 2)), rng.normal(6, 1, (100, 2)))
    return np.column_stack([x, columns]), truth


TWO_GROUPS = {
    "ratings": lambda rng: ratings(rng, (120, 70), 4),
    "ratings with a small group": lambda rng: ratings(rng, (180, 22), 4),
    "five points, tight at the top": lambda rng: stacked(
        5 - rng.poisson(0.2, (120, 5)), rng.normal(2.4, 1.1, (70, 5)).round().clip(1, 5)
    ),
    "counts": lambda rng: stacked(rng.poisson(0.4, (120, 4)), rng.negative_binomial(6, 0.4, (60, 4))),
    "only dummies": lambda rng: stacked(rng.random((80, 8)) < 0.08, rng.random((80, 8)) < 0.92),
    "dummies, one rare": lambda rng: beside_two_clusters(rng, rng.random((200, 3)) < [0.5, 0.2, 0.03]),
    "a heap at a limit": lambda rng: beside_two_clusters(rng, rng.normal(size=200).clip(max=0.3)),
    "a heap at zero": lambda rng: beside_two_clusters(rng, (rng.random(200) < 0.4) * rng.random(200)),
}


def test_a_wide_group_of_ratings_beside_a_tight_one_is_a_cluster():
    x, truth = ratings(np.random.default_rng(0))
    result = quick(x)
    assert result.k == 2 and not result.labels.outlier.any()
    assert np.sum(result.labels.cluster != truth) <= 3


@pytest.mark.parametrize("kind", TWO_GROUPS)
def test_ties_make_neither_clusters_nor_noise_in_any_units(kind):
    rng = np.random.default_rng(0)
    x, truth = TWO_GROUPS[kind](rng)
    units = 10 ** rng.uniform(-6, 6, x.shape[1])
    for estimator in MIXTURE, MIXTURE.replace(k=2):
        fit = estimator.fit((x + rng.integers(-9, 9, x.shape[1])) * units)
        assert fit.k == 2 and best_agreement(truth, fit.labels) >= 0.96 * len(x)


def test_a_fit_of_ratings_follows_the_units_and_ignores_the_order():
    rng = np.random.default_rng(1)
    x, _ = ratings(rng, (120, 70), 4)
    units, order = np.array([1e-6, 0.1, 3, 1e8]), rng.permutation(len(x))
    plain, changed = MIXTURE.fit(x), MIXTURE.fit((x * units)[order, ::-1])
    assert best_agreement(plain.labels[order], changed.labels) == len(x)
    assert np.sort(changed.centers[:, ::-1] / units, axis=0) == pytest.approx(np.sort(plain.centers, axis=0))
    assert np.array_equal(MIXTURE.frozen_at(x).fit(x).labels, plain.labels)


@pytest.mark.parametrize("p", [1, 3])
def test_one_group_of_ratings_or_counts_stays_one(p):
    rng = np.random.default_rng(p)
    for x in rng.poisson(0.6, (200, p)), rng.normal(3, 1, (200, p)).round().clip(1, 5):
        fit = MIXTURE.fit(x)
        assert fit.k == 1 and np.mean(fit.labels < 0) <= 0.02


def test_noise_around_rounded_clusters_and_a_slip_among_ratings_are_still_outliers():
    rng = np.random.default_rng(0)
    x, truth = stacked(rng.normal(size=(100, 2)), rng.normal(7, 1, (100, 2)), rng.uniform(-20, 27, (90, 2)))
    found = recommend(x.round())
    assert (found.method, found.k) == ("mixture", 2)
    assert found.is_outlier[truth == 2].mean() > 0.85 and found.is_outlier[truth < 2].mean() < 0.02
    x, _ = ratings(rng, (120, 70), 4)
    x[5, 2] = 77
    assert np.flatnonzero(recommend(x).is_outlier).tolist() == [5]


def unrounded(x):
    x = StandardForm(x).x
    return x, unround(x, measure_spread(x), np.random.default_rng(0))[0]


def test_a_tie_stays_in_its_cell_and_other_rows_stay_as_they_are():
    rng = np.random.default_rng(0)
    x, spread_out = unrounded(0.5 * ratings(rng)[0])
    assert np.abs(spread_out - x).max() <= 0.25 and len(np.unique(spread_out)) == x.size
    x = rng.normal(size=(300, 3))
    x[:40], x[40:80, 1] = 0.1, 9999  # a point mass, and a code for missing values
    assert np.array_equal(*unrounded(x))


def districts(rng, count=18):
    """Most rows share their values with a few others, as a town's tracts do, and so are tight groups."""
    towns = np.repeat(rng.normal(0, 1, (count, 4)), 4, axis=0) + rng.normal(0, 0.01, (4 * count, 4))
    return np.vstack([rng.normal(0, 0.02, (3 * count - 4, 4)), towns])


def test_where_no_method_suits_nobody_is_flagged_but_for_a_remote_value():
    x = districts(np.random.default_rng(0), 35)
    x[7, 0] = 1e9
    result = quick(x)
    assert result.k == 1 and "None of the audit's methods suits" in said(result)
    assert "recommended" not in said(result)
    assert (
        np.flatnonzero(result.labels.outlier).tolist() == [7] and result.labels.cluster_mixture.isna().all()
    )


def test_k_means_is_recommended_and_tested_where_the_mixture_would_flag_most_rows(few_resamples):
    rng = np.random.default_rng(0)
    x, truth = stacked(districts(rng), districts(rng) + 12)
    result = audit(x, budget=1, jobs=1, quiet=True)
    assert best_agreement(truth, result.labels.cluster.to_numpy()) == len(x)
    assert result.labels.cluster.equals(result.labels.cluster_kmeans)
    assert "They come from k-means" in said(result) and result.labels.probability.isna().all()
    # One far point takes one of the two centres.
    assert result.clusters.points.tolist() == [1, 1] and "Doubtful rows" not in result.page()


def check_agreement(result, frame):
    """What a reader may rely on in any verdict whose number of clusters was chosen."""
    text, findings, labels = said(result), result._findings, result.labels
    assert not re.search(r"fits? better|One cloud fits about|second fit of|a second fit lacks it", text)
    assert all(each.fault or each.lead <= DECISIVE for each in findings.found.evidence.alternatives)
    assert labels.outlier.mean() <= 0.5 and not experiment.design(findings).lacking
    if re.search("One cloud fits|No clear gap parts", text):
        assert "the evidence for them is weak" in text
    for j in range(result.k):
        for side, name in re.findall(r"(high|low) (\w+) \(", words.portrait(findings, labels.cluster == j)):
            excess = frame[name][labels.cluster == j].median() - frame[name].median()
            assert excess >= 0 if side == "high" else excess <= 0


@pytest.mark.parametrize("seed", range(5))
def test_the_verdict_on_an_untidy_table_agrees_with_itself(seed):
    rng = np.random.default_rng(seed)
    n, k = rng.integers(40, 130), rng.integers(1, 5)
    z = rng.normal(0, rng.uniform(1, 4), (k, 3))[rng.integers(k, size=n)] + rng.standard_t(5, (n, 3))
    forms = [np.round, np.exp, lambda v: v > 0, lambda v: v.clip(0), lambda v: v.round().clip(-2, 2), np.sinh]
    columns = [
        forms[form](z[:, d]) * 10 ** rng.uniform(-3, 3) for d, form in enumerate(rng.permutation(6)[:3])
    ]
    frame = pd.DataFrame(dict(zip("abc", columns, strict=True)))
    check_agreement(quick(frame), frame)


def test_a_value_far_above_the_median_is_not_called_low():
    rng = np.random.default_rng(0)
    x, _ = stacked(rng.normal(1, 0.2, (70, 2)), rng.normal(20, 0.2, (20, 2)), rng.normal(60, 0.2, (30, 2)))
    frame = pd.DataFrame(x, columns=["a", "b"])
    findings = (result := quick(frame))._findings
    check_agreement(result, frame)
    # With the first group flagged, the second is compared with the third alone.
    findings.found.is_outlier[:70] = True
    assert "low" not in words.portrait(findings, np.arange(70, 90))


def test_a_cluster_that_a_second_fit_lacks_is_dropped_or_if_asked_for_owned_up_to():
    rng = np.random.default_rng(0)
    x, _ = stacked(rng.normal(size=(50, 2)), rng.normal(7, 1, (50, 2)), rng.normal(40, 1, (50, 2)))

    def lacks_the_third(found):
        return tuple(range(2, found.k))

    assert recommend(x).k == 3 and recommend(x, second_fit=lacks_the_third).k == 2
    assert recommend(x, 3, second_fit=lacks_the_third).unconfirmed == (2,)


def test_a_number_that_was_asked_for_is_not_headlined_as_found():
    text = said(quick(np.random.default_rng(0).normal(size=(120, 2)), 2))
    assert "One cloud fits better" in text and "rows, but the data do not support that number." in text


def test_month_and_day_are_left_out_and_listed_unless_asked_for(project, command):
    days, rng = pd.date_range("2023-04-01", periods=150), np.random.default_rng(0)
    frame = pd.DataFrame({"flow": rng.normal(50, 8, 150).round(1), "days": rng.integers(1, 29, 150)})
    frame = frame.assign(Month=days.month, Day=days.day)
    listed = "clustered on flow and days. Left out: Month (part of a date) and Day (part of a date)."
    assert listed in said(quick(frame))
    assert "clustered on flow and Day." in said(quick(frame, 1, columns=["flow", "Day"]))
    project.write("river.csv", frame.to_csv(index=False))
    assert listed in " ".join(command("audit", "river.csv", "-k", "1", "--no-searches")[1].split())


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [
        *[("Year", 1990, 2024), ("year", 70, 82), ("YrSold", 2006, 2010), ("year_of_birth", 1931, 2004)],
        *[("MONTH", 5, 9), ("arrival_date_month", 1, 12), ("month", 202301, 202312), ("Qtr", 1, 4)],
        *[("Day", 1, 31), ("DayOfWeek", 0, 6), ("day of the year", 1, 366), ("week_no", 1, 52)],
        *[("pickup_hour", 0, 23), ("Monat", 1, 12)],
    ],
)
def test_parts_of_dates_are_known_by_name_and_range(name, first, last):
    assert as_date(name, [None, *np.linspace(first, last, 30).round()]) == "part of a date"


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *[(name, range(1, 13)) for name in ("days", "duration_days", "months", "age_month", "stay (day)")],
        *[(name, range(1, 24)) for name in ("hours per week", "cigarettes_per_day", "drinks_day", "weight")],
        *[("Day", range(1, 400)), ("day", [1.5, 3, 7]), ("year", range(1, 9)), ("sales_month", [900, 4000])],
        *[("sick_day", [1, 1, 1, 2, 3, 9]), ("Mo", [0.2, 1.4]), ("income per year", [1800, 1950, 2100])],
    ],
)
def test_durations_and_rates_are_measurements(name, values):
    assert as_date(name, values) is None


def test_no_rival_number_wins_by_taking_a_flat_cluster_for_noise():
    rng = np.random.default_rng(5)
    x, _ = stacked(rng.uniform(0, 3, (61, 4)), rng.normal(20, 1, (10, 4)), rng.normal(35, 4, (4, 4)))
    result = quick(x)
    assert result.k == 2 and not result.labels.cluster[:61].any()
    assert "has a higher BIC, but it takes a whole cluster for noise" in said(result)
