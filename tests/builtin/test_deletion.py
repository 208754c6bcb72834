"""The fewest deletions, against refits of every subset."""

import itertools

import numpy as np
import pytest

import robfw
from robfw_builtin.deletion import branching, fewest_deletions, normal_counts
from robfw_builtin.deletion.bound import Bound
from robfw_builtin.deletion.linear import LinearModel
from robfw_builtin.deletion.question import Question
from support.deletions import KINDS, Case, hard_case, on_the_edge

LEAST_SQUARES = robfw.estimator("least_squares")


def search(case, criterion="sign", estimator=None):
    estimator = estimator or case.estimator()
    return fewest_deletions(
        estimator, case.sample(), "slope[0]", criterion=criterion, by=case.by, errors=case.errors
    )


def model_of(case, criterion="sign"):
    return LinearModel(
        Question(case.estimator(), case.sample(), "slope[0]", criterion, case.errors, case.by, 0)
    )


def edge_case(make, most, criterion):
    for seed in range(20):
        case = make(np.random.default_rng(seed))
        if criterion == "reversal":  # two rows must hold the estimate far up
            case.x[:2, -1] += 30 * case.x[:2, 0]
        if found := on_the_edge(case, most, criterion):
            return found


def line(rows, slope, seed=0, carriers=1):
    x = np.random.default_rng(seed).standard_normal((rows, carriers + 1))
    x[:, -1] += slope * x[:, 0]
    return x


@pytest.mark.parametrize("criterion", ["sign", "significance", "reversal"])
@pytest.mark.parametrize("kind", KINDS)
def test_branching_alone_finds_the_count_of_enumeration(kind, criterion, monkeypatch):
    monkeypatch.setattr(branching, "_ENUMERATED_WORK", 0)
    case, count = edge_case(lambda rng: hard_case(kind, 12, rng), 3 if criterion == "sign" else 2, criterion)
    model = model_of(case, criterion)
    proof = branching.Proof(model, None, lambda rows: case.margin(rows, criterion) < 0, 1e9, None)
    with np.errstate(all="ignore"):
        proof.run()
    assert proof.lower == proof.upper == count


@pytest.mark.parametrize("by_pairs", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_the_bound_admits_every_set_that_only_just_changes_the_sign(kind, by_pairs):
    rng, finite = np.random.default_rng(1), 0
    case = hard_case(kind, 90, rng)
    units = np.unique(case.units())
    effects = [case.refit([unit])[0] for unit in units]
    for size in 1, 2, 4:
        deleted = np.argsort(np.nan_to_num(effects, nan=np.inf))[:size]
        moved = case.shifted(-case.refit(deleted)[0] - 1e-12)
        ceiling = Bound(model_of(moved).whole, units, size).ceiling(by_pairs=by_pairs)
        assert ceiling.totals[deleted].sum() >= ceiling.needed and not ceiling.rules_out(size)
        finite += np.isfinite(ceiling.needed)
    assert finite or kind in ("leverage", "masked", "two factors", "weights", "heavy")


@pytest.mark.parametrize("kind", ["heavy", "leverage", "two factors", "weights", "groups"])
def test_both_bounds_equal_enumeration_and_the_rows_overturn_the_sign(kind):
    case, count = edge_case(lambda rng: hard_case(kind, 11, rng), 3, "sign")
    found = search(case).proved()
    assert found.lower_count == found.count == len(found.steps) == count
    assert found.estimate == pytest.approx(case.refit(case.units()[found.rows])[0], rel=1e-4)
    assert found.estimate < 0


@pytest.mark.parametrize("criterion", ["significance", "reversal"])
@pytest.mark.parametrize("errors", ["hc1", "hc3", "clustered"])
def test_the_test_is_under_the_errors_that_were_chosen(errors, criterion):
    chosen = {"clusters": np.arange(14) // 2} if errors == "clustered" else {"errors": errors}
    case, count = edge_case(lambda rng: Case(rng.standard_t(2, (14, 2)), **chosen), 3, criterion)
    found = search(case, criterion).proved()
    assert found.lower_count == found.count == count
    path = found.path()
    expected = [case.refit(found.rows[:each])[0] for each in range(count + 1)]
    assert path.counts.tolist() == list(range(count + 1)) and path.estimates == pytest.approx(expected)


def test_two_groups_and_a_difference_in_differences_are_exact_without_any_branching():
    rng = np.random.default_rng(3)
    treated = np.arange(12) % 2
    two_groups = Case(np.column_stack([treated, rng.standard_t(2, 12)]))
    unit, after = np.repeat(np.arange(12), 2), np.tile([0, 1], 12)
    term, y = treated[unit] * after, rng.standard_normal(24)
    pooled = Case(np.column_stack([term, treated[unit], after, y]), by=unit)
    fixed_effects = Case(np.column_stack([term, after, np.eye(12)[unit, 1:], y]), by=unit)
    for case in two_groups, pooled, fixed_effects:
        case, count = on_the_edge(case, 3, "sign")
        found = search(case).proved(effort=0)
        assert found.lower_count == found.count == count > 1


def test_a_set_that_only_leaves_the_term_undefined_is_no_answer():
    x = np.array([[1, 9], [1, 8], [0, 1], [0, 2], [0, 3], [0, 2.5]])
    for table in x, np.column_stack([x[:, 0], [1, 1, 2, 1, 1, 1], x[:, 1]]):
        found = fewest_deletions(LEAST_SQUARES, table, "slope[0]").proved()
        assert found.count is None and found.is_impossible and not len(found.rows)


def test_a_whole_level_of_a_nuisance_factor_may_go():
    x, level = line(24, -1), np.arange(24) // 4
    x[level == 0] = [[-9, -30], [9, 30], [-9, -30], [9, 30]]  # the reference level
    case = Case(np.column_stack([x[:, 0], np.eye(6)[level, 1:], x[:, 1]]), by=level)
    for estimator in LEAST_SQUARES, robfw.estimator("m_regression"):
        assert search(case, estimator=estimator).rows.tolist() == [0, 1, 2, 3]


def test_the_bound_stops_at_a_set_that_brings_the_estimate_to_exactly_zero():
    x = np.array([[0, 1], [0, 2], [0, 3], [1, 1], [1, 2], [1, 3], [1, 9]])
    for weights in None, [1, 2, 1, 1, 2, 1, 1]:  # by sorting, and by branching
        found = search(Case(x, weights=weights)).proved()
        assert (found.lower_count, found.count) == (1, 2) and found.estimate < -0.1


@pytest.mark.parametrize("size", [1e6, 1e12, 1e100])
def test_one_far_row_that_makes_the_sign_is_found(size):
    x = line(30, -1, carriers=2)
    x[7, [0, 2]] = size
    found = fewest_deletions(LEAST_SQUARES, x, "slope[0]").proved()
    assert found.rows.tolist() == [7] and found.lower_count == 1


def test_two_groups_with_a_far_response_need_that_row_and_what_the_others_need():
    x = np.column_stack([np.arange(40) % 2, line(40, 0)[:, 0] + 0.7 * (np.arange(40) % 2)])
    plain, spoilt = (search(Case(each)).proved() for each in (x, np.vstack([x, [1, 1e14]])))
    assert spoilt.lower_count == spoilt.count == plain.count + 1 > 3


@pytest.mark.parametrize("size", [1e4, 1e8, 1e13])
def test_equal_far_rows_do_not_make_the_others_one_group(size):
    x = line(25, 0.6)
    plain, spoilt = (search(Case(each)).proved() for each in (x, np.vstack([x, [[size, size]] * 2])))
    assert spoilt.lower_count == spoilt.count == plain.count + 2


def test_units_and_origins_change_nothing():
    x = line(60, 0.6, carriers=3)
    plain, moved = (
        fewest_deletions(LEAST_SQUARES, each, "slope[0]").proved()
        for each in (x, x * [1e-9, 1e6, 1, -1e9] + [0, 0, 1e9, 0])
    )
    assert plain.lower_count == plain.count == moved.lower_count == moved.count > 2


def test_the_proof_reports_progress_and_keeps_to_its_effort():
    found, reports = fewest_deletions(LEAST_SQUARES, line(80, 1, carriers=4), "slope[0]"), []
    proved = found.proved(lambda *report: reports.append(report), effort=0.02)
    assert found.lower_count is None and 5 < proved.lower_count < proved.count
    assert reports[-1] == (1, proved.lower_count, proved.count) and len(reports) > 5
    assert all(a[0] <= b[0] and a[1] <= b[1] for a, b in itertools.pairwise(reports))


class Plain(robfw.Estimator):
    """Least squares that offers nothing but its fit."""

    name = "plain"
    problem = "regression"

    def fit(self, x, rng):
        intercept, *slopes = np.linalg.lstsq(np.column_stack([np.ones(len(x)), x[:, :-1]]), x[:, -1])[0]
        return robfw.Fit(parameters={"intercept": intercept, "slope": slopes})


@pytest.mark.parametrize(("rows", "slope"), [(30, 0.4), (700, 0.05)])
def test_an_estimator_with_nothing_but_a_fit_gets_the_exact_count_and_no_bound(rows, slope):
    x = line(rows, slope, carriers=2)
    exact, found = (fewest_deletions(each, x, "slope[0]").proved() for each in (LEAST_SQUARES, Plain()))
    assert found.count == exact.lower_count > 2 and found.lower_count is None


def test_leaving_rows_out_guides_a_function_that_is_no_regression():
    x = line(50, 0)[:, 0] + 0.4
    fewest = np.argmax(np.cumsum(np.sort(x)[::-1]) > x.sum()) + 1
    assert fewest_deletions(np.mean, x, "center[0,0]").count == fewest > 3


def test_the_median_needs_the_surplus_of_its_side():
    x = np.concatenate([np.linspace(1, 2, 24), -np.linspace(3, 4, 17)])
    assert fewest_deletions(robfw.estimator("median"), x, "center[0,0]").count == 24 - 17


def test_mm_does_not_rest_on_the_rows_that_least_squares_rests_on():
    x = line(60, -0.6)
    x[:2] = [6, 9], [5, 8]
    mm = robfw.estimator("mm_regression")
    assert sorted(fewest_deletions(LEAST_SQUARES, x, "slope[0]").rows) in ([0], [1], [0, 1])
    found = fewest_deletions(mm, x, "slope[0]")
    assert 4 < found.count < 20
    assert mm.fit(x).parameters["slope"] < 0 < mm.fit(np.delete(x, found.rows, axis=0)).parameters["slope"]


def test_terms_go_by_name_and_mistakes_are_named():
    sample = robfw.Sample(x=line(30, 0.01, carriers=2), columns=["dose", "age", "y"])
    by_name, by_number = (fewest_deletions(LEAST_SQUARES, sample, each) for each in ("age", "slope[1]"))
    assert by_name.rows.tolist() == by_number.rows.tolist()
    assert fewest_deletions(LEAST_SQUARES, sample, "dose", criterion="significance").proved().lower_count == 0
    with pytest.raises(robfw.InputError, match=r"no parameter 'doze'.*dose"):
        fewest_deletions(LEAST_SQUARES, sample, "doze")
    with pytest.raises(robfw.InputError, match="only sign, significance, reversal"):
        fewest_deletions(LEAST_SQUARES, sample, "dose", criterion="size")


def test_normal_samples_need_about_the_exact_counts_and_planted_rows_are_fragile():
    counts = []
    for seed in range(5):
        estimate, reach = (case := Case(line(100, 0, seed))).refit()
        counts.append(search(case.shifted(1.5 * reach - estimate)).count)  # a t value of 2.98
    usual = normal_counts(100, 2, 2.98)
    assert abs(usual.median - np.median(counts)) <= 2
    assert usual.is_fragile(4) and not usual.is_fragile(usual.median - 2) and not usual.is_fragile(None)
    assert not normal_counts(100, 2, 0.1).is_fragile(1)


def test_the_search_passes_the_exact_fits_of_tied_responses():
    rng, huber = np.random.default_rng(2), robfw.estimator("m_regression")
    x = np.c_[carrier := rng.normal(size=20), carrier + rng.normal(size=20) / 2 > 0]
    left = np.delete(x, fewest_deletions(huber, x, "slope[0]").rows, axis=0)
    assert huber.fit(left).parameters["slope"][0] < -1e-6
