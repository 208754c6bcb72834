import numpy as np
import pytest
from scipy import stats

import robfw


def draw(name, **settings):
    return robfw.data_source(name, **settings).draw(np.random.default_rng(0))


def test_normal_has_its_weights_means_and_covariances():
    covariances = [[[2, 1.2], [1.2, 1]], 9]
    sample = draw("normal", n=60_000, means=[[0, 0], [5, -5]], weights=[0.3, 0.7], covariances=covariances)
    assert np.mean(sample.labels == 0) == pytest.approx(0.3, abs=0.01)
    for label, covariance in enumerate([covariances[0], 9 * np.eye(2)]):
        rows = sample.x[sample.labels == label]
        np.testing.assert_allclose(rows.mean(axis=0), sample.centers[label], atol=0.06)
        np.testing.assert_allclose(np.cov(rows.T), covariance, rtol=0.04, atol=0.12)


def test_student_t_distances_follow_the_f_law():
    scatter = np.array([[4, 1], [1, 2]])
    x = draw("student_t", n=5000, means=[[1, 2]], df=3, scatters=scatter).x - [1, 2]
    distances = np.einsum("ij,jk,ik->i", x, np.linalg.inv(scatter), x)
    assert stats.kstest(distances / 2, stats.f(2, 3).cdf).pvalue > 0.01


def test_a_flat_list_of_means_is_one_column():
    source = robfw.data_source("normal", n=10, means=[0, 5, 9], covariances=[1, 2, 3])
    assert (source.k, source.sample_shape()) == (3, (10, 1))


def test_normal_quantiles_follow_definition_4_9():
    sample = draw("normal_quantiles", means=[0, 5], variances=[1, 4], sizes=[45, 5])
    expected = [*stats.norm.ppf(np.arange(1, 46) / 46), *stats.norm(5, 2).ppf(np.arange(1, 6) / 6)]
    np.testing.assert_allclose(sample.x[:, 0], expected, atol=1e-14)
    assert sample.labels.tolist() == [0] * 45 + [1] * 5


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"means": [[0, 0], [1]]}, "same length"),
        ({"means": [0, 1], "weights": [0.5, 0.6]}, "sum to 1"),
        ({"means": [0, 1], "weights": [1]}, "1 entries for 2 means"),
        ({"means": [[0, 0]], "covariances": [[[1, 2], [2, 1]]]}, "positive definite"),
        ({"means": [[0, 0]], "covariances": [[[1, 0.5], [0, 1]]]}, "symmetric"),
        ({"means": [[0, 0]], "covariances": [[[1]]]}, "2 by 2"),
        ({"means": [float("nan")]}, "finite"),
    ],
)
def test_impossible_mixtures_are_refused(settings, cause):
    with pytest.raises(robfw.InputError, match=cause):
        robfw.data_source("normal", n=5, **settings)
