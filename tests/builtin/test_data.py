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


@pytest.fixture
def read(tmp_path):
    def read_text(text, **settings):
        path = tmp_path / "x.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return draw("csv", path=path, **settings)

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1.5,-2\n3,40\n",
        "\ufeffa,b\r\n1.5,-2\r\n3,40",
        "a,b\r1.5,-2\r3,40\r",
        "a;b\n1,5;-2\n3;40\n",
        "a;b\n1.5;-2\n3;4e1\n",
        "a\tb\n1,5\t\u22122\n3\t40\n",
        'a,b\n"1,5",-2\n3,40\n',
        "sep=;\na;b\n1,5;-2\n3;40\n",
        "\na, b\n\n 1.5 , -2\n,\n3,40\n\n",
        "a,b,,\n1.5,-2,,\n3,40,,\n",
        "Eruptions of 1985\n\na,b\n1.5,-2\n3,40\n",
        "Eruptions,\n,\na,b\n1.5,-2\n3,40\n",
        '"","a","b"\n"1",1.5,-2\n"2",3,40\n',
        '"a","b"\n"1",1.5,-2\n"2",3,40\n',
    ],
)
def test_csv_as_people_save_it_gives_the_clean_result(read, text):
    assert read(text).x.tolist() == [[1.5, -2], [3, 40]]
    assert read(text, columns=["b"]).x.tolist() == [[-2], [40]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,kind\n1,cat\n2,dog\n", "line 2, column 'kind': 'cat' is not a finite number. To leave out"),
        ("a,b\n1,2\n3,NaN\n", "line 3, column 'b': the value is missing"),
        ("a,b\nNA,NA\n3,4\n", "line 2, column 'a': the value is missing"),
        ("a\nNA\n3\n", "line 2, column 'a': the value is missing"),
        ("a,b\n1,2\n3\n", "line 3, column 'b': the value is missing"),
        ("a,b\n1,inf\n3,4\n", "'inf' is not a finite number"),
        ("a,b\n1,1e200\n", "is over 1e"),
        ("a,b\n1,2\n3,4,5\n", "line 3 has 3 fields"),
        ("a\n1,5\n2,25\n", "decimal marks"),
        ('a,b\n"1,234",2\n5,6\n', "thousands"),
        ("a;b\n1.234;2\n5;6\n", "thousands"),
        ("a;b\n1,5;2.5\n", "decimal mark"),
        ("1,2\n3,4\n", "header = false"),
        ("id,a\n7,1.5\n9,2.5\n", "'id' looks like an id"),
        ("a,b\n", "no rows"),
        ("a\nInf\n1\n2\n", "'Inf' is not a finite number"),
        ('a\n1\n""\n3\n', "line 3, column 'a': the value is missing"),
        ("a,b\n1,2,5\n2,3,5\n", "line 2 has 3 fields"),
        ("", "empty"),
        ("a,b\n1,2\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_csv_that_is_wrong_or_ambiguous_names_the_cause(read, text, cause):
    with pytest.raises(robfw.InputError, match=cause):
        read(text)


def test_csv_settings_settle_what_is_ambiguous(read):
    assert read("1,2\n3,4\n", header=False, columns=["2"]).x.tolist() == [[2], [4]]
    assert read("a\n1,5\n2,25\n", separator=";").x.tolist() == [[1.5], [2.25]]
    assert read("a;b\n1.234;2\n", decimal=".").x.tolist() == [[1.234, 2]]
    assert read("a,b\n1,\n3,4\n", missing="drop").x.tolist() == [[3, 4]]


def test_csv_labels_give_classes_centres_and_outliers(read):
    sample = read("a,class\n1,10\n3,10\n8,9\n50,-1\n", labels="class")
    assert (sample.labels.tolist(), sample.centers.tolist()) == ([1, 1, 0, -1], [[8], [2]])


def test_csv_classes_are_not_split_by_spelling(read):
    assert read("a,CLASS\n1,caf\u00e9\n2,cafe\u0301\n", labels="class").labels.tolist() == [0, 0]
    assert read("a,type\n1,Aa\n2,AA\n3,Aa\n4,AA\n", labels="type").labels.tolist() == [1, 0, 1, 0]
    with pytest.raises(robfw.InputError, match="'Cat' and others 'cat'"):
        read("a,class\n1,Cat\n2,cat\n3,cat\n", labels="class")


@pytest.mark.parametrize("scale", ["mad", "sd"])
def test_csv_resamples_are_scaled_by_the_whole_file(read, scale):
    column = np.array([1.0, 2, 4, 8, 30])
    spread = stats.median_abs_deviation(column, scale="normal") if scale == "mad" else column.std(ddof=1)
    sample = read("a\n1\n2\n4\n8\n30\n", scale=scale, n=200)
    assert len(sample.x) == 200
    np.testing.assert_allclose(np.unique(sample.x), column / spread)
