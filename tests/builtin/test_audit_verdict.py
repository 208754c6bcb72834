"""What the audit concludes, through its Python interface."""

import logging
import threading

import numpy as np
import pandas as pd
import pytest

import robfw
from audit_verdicts import KINDS, normal_clusters, planted
from robfw_builtin.audit import audit, experiment, progress
from robfw_builtin.audit.outliers import DistanceLaw
from robfw_builtin.audit.recommendation import recommend
from robfw_builtin.estimators.model_based.components import mahalanobis
from robfw_builtin.estimators.model_based.tuning import pilot
from robfw_builtin.problems.partitions import adjusted_rand

SECOND_FORGER = np.array([111, 116, 138, 148, 160, 161, 162, 167, 168, 171, 180, 182, 187, 192, 194]) - 1


def quick(data, *k, **options):
    return audit(data, *k, searches=False, quiet=True, **options)


def said(result):
    return " ".join(str(result).split())


def blobs(centers, size, seed=0):
    truth = np.repeat(range(len(centers)), size)
    return np.array(centers)[truth] + np.random.default_rng(seed).normal(
        size=(len(truth), len(centers[0]))
    ), truth


def test_the_second_forgers_notes_are_a_cluster_or_with_k_2_a_tight_group_of_outliers(banknotes):
    chosen, given = quick(banknotes), quick(banknotes, 2)
    cluster = chosen.labels.cluster
    assert chosen.k == 3 and (cluster[SECOND_FORGER] == 2).all() and "Cluster 2 is small" in said(chosen)
    assert (cluster[:100] == 0).sum() == 99 and not (cluster[100:] == 0).any()
    assert (given.labels.outlier_group[SECOND_FORGER] == 0).all() and "form a tight group" in said(given)


@pytest.mark.parametrize("kind", KINDS)
def test_clean_clusters_have_no_outlier_and_a_planted_one_is_found(kind):
    rng = np.random.default_rng(5)
    x, centers, roots = normal_clusters(rng, kind, 2)
    found = recommend(np.vstack([x, planted(rng, centers, roots)]))
    assert found.k == 2 and np.flatnonzero(found.is_outlier).tolist() == [len(x)]


@pytest.mark.parametrize("covariance", ["full", "tied"])
def test_a_new_rows_distance_follows_the_law_that_sets_the_limit(covariance):
    rng, labels, passed = np.random.default_rng(0), np.repeat([0, 1], 12), []
    for _ in range(400):
        x = rng.normal(size=(2, 12, 4)) + np.reshape([0, 99], (2, 1, 1))
        scatters = np.array([np.cov(each.T, bias=True) for each in x])
        scatters = scatters if covariance == "full" else np.array([scatters.mean(axis=0)] * 2)
        fit = robfw.Fit(labels=labels, centers=x.mean(axis=1), scatters=scatters)
        law = DistanceLaw.of(x.reshape(-1, 4), fit, covariance)
        distances = mahalanobis(rng.normal(size=(50, 4)), fit)
        assert ((law.tail(distances) < 0.05) == (distances[0] > law.limits(0.05)[0])).all()
        passed.append(np.mean(law.tail(distances) < 0.05))
    assert np.mean(passed) == pytest.approx(0.05, abs=0.01)


def test_one_cloud_has_no_clusters_and_forced_ones_are_not_called_stable(few_resamples):
    x, _ = blobs([[0, 0, 0]], 200)
    assert "No evidence of clusters" in said(quick(x))
    forced = said(audit(x, 2, budget=1, jobs=1, quiet=True))
    assert "No clear gap parts cluster 0 from 1" in forced and "One cloud fits better" in forced
    assert "Highly stable" not in forced and "Stable" not in forced


@pytest.mark.parametrize(("correlation", "given"), [(0, None), (0.9, None), (0, 2)])
def test_steps_from_the_fit_at_hand_give_the_verdict_of_searches_from_scratch(
    monkeypatch, correlation, given
):
    scatter = correlation + (1 - correlation) * np.eye(4)
    x = np.random.default_rng(0).multivariate_normal(np.zeros(4), scatter, 150)
    x += np.repeat([[0, 0, 0, 0], [6, -6, 0, 0], [0, 0, 25, -25]], 50, axis=0)
    searched = recommend(x, given)
    monkeypatch.setattr(pilot, "_COSTLY", 0)
    stepped = recommend(x, given)
    assert stepped.k == (given or 3) and adjusted_rand(stepped.labels, searched.labels) == 1
    for found in searched, stepped:
        assert max(found.evidence.alternatives, key=lambda each: each.lead).k == 3


@pytest.mark.parametrize(
    ("shape", "words"),
    [((20, 201), "201 columns .* at most 200. Choose"), ((100_001, 100), "100,001 rows, .* at most 100,000")],
)
def test_a_table_past_the_limits_is_refused(shape, words):
    with pytest.raises(robfw.InputError, match=words):
        quick(np.random.default_rng(0).random(shape), columns=range(shape[1]))


def test_a_long_step_is_named_and_notices_are_shown(monkeypatch):
    lines, is_named = [], threading.Event()

    def record(text, **_):
        lines.append(text)
        if text.endswith("s: weighing."):
            is_named.set()

    monkeypatch.setattr(progress, "print", record, raising=False)
    monkeypatch.setattr(progress, "_LONGEST_SILENCE", 0.01)
    with progress.showing_progress(quiet=False):
        logging.getLogger("robfw").info("Compiling.")
        progress.note_step("weighing")
        assert is_named.wait(60)
    assert "Compiling." in lines and not logging.getLogger("robfw").handlers


def test_a_cluster_that_lumps_two_kinds_is_pointed_out():
    text = said(quick(blobs([[0, 0], [6, 0], [0, 30]], 60)[0], 2))
    assert "3 clusters fit better, by splitting cluster 0: try k=3." in text
    assert text.count("Take care: it may be several kinds") == 1


def test_the_scaling_does_not_hide_a_gap_in_one_column():
    x, truth = blobs([[0, 0], [50, 0]], 100)
    for scale, agrees in ("within", True), ("mad", False):
        labels = (result := quick(x, 2, scale=scale)).labels
        assert ("k-means disagrees: it moves" in said(result)) != agrees
        assert adjusted_rand(labels.cluster, truth) == 1
        assert labels.filter(like="cluster").nunique(axis=1).eq(1).all() == agrees


def test_a_wide_cluster_beside_a_tight_one_is_no_outliers():
    x, truth = blobs([[0, 0], [0, 0]], [270, 30])
    x[truth == 1] = 10 * x[truth == 1] + [35, 0]
    result = quick(x)
    assert result.labels.cluster.tolist() == truth.tolist()
    assert "differ in size and differ in spread" in said(result)


def test_a_tight_group_is_told_from_scattered_outliers():
    x, _ = blobs([[0, 0, 0], [9, 0, 0], [4, 14, 0]], [150, 150, 8])
    scattered = [[-20, 0, 0], [0, 0, 25], [30, -30, 0], [1e100, 0, 0]]
    result = quick(np.vstack([x, scattered]))
    assert result.k == 2 and result.labels.outlier.tolist() == [0] * 300 + [1] * 12
    assert result.labels.outlier_group.tolist() == [-1] * 300 + [0] * 8 + [-1] * 4
    assert "8 of them form a tight group" in said(result) and "Group 0: 8 rows" in result.page()


def test_logs_are_taken_of_skewed_columns_even_if_rounded_unless_that_is_declined():
    x, truth = blobs([[0, 0], [7, 0]], 200)
    frame = pd.DataFrame({"age": 50 + 2 * x[:, 0], "spend": np.ceil(np.exp(2.3 + 0.9 * x[:, 1]))})
    result = quick(frame)
    assert adjusted_rand(result.labels.cluster, truth) > 0.98 and not result.labels.outlier.any()
    assert "Logs were taken of spend," in said(result)
    assert result.centers.spend.tolist() == frame.spend.groupby(result.labels.cluster).median().tolist()
    assert "use log=['spend']" in said(quick(frame, 2, log=[]))


def test_a_small_cluster_of_large_values_is_not_taken_for_skew():
    x, _ = blobs([[10, 10], [60, 10]], [250, 50])
    assert "ogs" not in said(quick(x)) and "skew" not in said(quick(x))


def test_a_table_keeps_its_index_and_is_shown_inline(tmp_path):
    x, truth = blobs([[0, 0], [9, 9]], [40, 30])
    frame = pd.DataFrame(x, columns=["<b>$a$", 7], index=[f"=case{i // 2}" for i in range(70)])
    frame = frame.assign(CustomerID=range(70), cluster="x", flag=True, date=45000 + np.arange(70) % 9).astype(
        {7: "Float64"}
    )
    frame.iloc[3, 1], frame.iloc[60, 0] = None, 99
    with pytest.raises(robfw.InputError, match=r"row =case1, column '7'.*drop_missing=True"):
        quick(frame)
    result = quick(frame, drop_missing=True, output=tmp_path)
    expected = pd.Series(truth, frame.index, "Int64")
    expected.iloc[3], expected.iloc[60] = None, -1
    assert result.labels.cluster.equals(expected) and "is an outlier: row =case30." in said(result)
    assert "CustomerID (an id), cluster (not numeric), flag (not numeric) and date (a date)" in said(result)
    inline = result._repr_html_()
    assert "<html" not in inline and "<b>$" not in inline and "2 clusters, of 39 and 29 rows." in inline
    saved = pd.read_csv(tmp_path / "labelled.csv", dtype={"cluster_": "Int64"})
    assert saved.row[0] == "'=case0" and saved.cluster_.tolist() == expected.tolist()
    with pytest.raises(robfw.InputError, match="is not a robfw report"):
        result.save(tmp_path / "labelled.csv")
    for name in "report.html", "new/report.html":
        result.save(tmp_path / name)
        assert inline in (tmp_path / name).read_text("utf-8")


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (np.eye(12), {"k": 0}, "k is 0"),
        (np.eye(12), {"columns": ["x"]}, "no column named 'x'"),
        (np.eye(5), {}, "5 rows, which is too few to choose"),
        (np.ones(20), {}, "1 distinct row"),
        (np.append(np.arange(20), np.inf), {}, "row 20, column '0': the value is beyond"),
        ({"a": list("abc")}, {}, "nothing to cluster"),
        ("data.csv", {}, "takes a DataFrame"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(data, options, words):
    with pytest.raises(robfw.InputError, match=words):
        quick(data, **options)


def test_a_subsample_is_owned_up_to_and_its_witness_merges_the_clusters_in_the_users_units(
    monkeypatch, few_resamples
):
    monkeypatch.setattr(experiment, "_USUAL_ROWS", 100)
    x = 1000 + 50 * blobs([[0], [7]], [250, 150])[0]
    result = audit(x, budget=1, jobs=1, quiet=True)
    assert "A subsample of 100 rows stands in for all 400." in said(result)
    points = result.witness(1).to_numpy()
    assert len(points) == result.clusters.points[1] and "merge it with cluster 0" in said(result)
    frozen = robfw.estimator("mixture", k=2, noise="improper").frozen_at(x)
    spoilt = frozen.fit(np.vstack([x, *[points] * 5])).labels
    assert np.median(spoilt[:250]) == np.median(spoilt[250:400])
    assert (inside := result.witness(1, within_range=True)) is None or x.min() <= inside.min(axis=None)
