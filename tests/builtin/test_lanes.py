"""Vector arithmetic, and the kernels' use of it."""

import re

import numba
import numpy as np
import pytest
from numba.core import event

import robfw
from robfw_builtin.estimators.trimmed_kmeans.fit.assignment import assign, make_workspace
from robfw_builtin.estimators.trimmed_kmeans.fit.means import move_to_means
from robfw_builtin.numerics.lanes import (
    WIDTH,
    filled,
    first_lane,
    if_label,
    if_less,
    load,
    root,
    store,
    summed,
    where_less,
)


@numba.njit
def _every_operation(x, labels, out, count):
    values = load(x, 1, count)
    store(out, 1, count, if_less(values, 0.5, root(values) / 2.0, values * values - 1.0))
    return summed(if_label(load(labels, 0, count), 2, values) + filled(1.0))


@numba.njit
def _steps(columns, centers, kept, steps):
    work = make_workspace(columns, len(centers), kept)
    for _ in range(steps):
        assign(work, centers)
        move_to_means(work, centers)
    return work.labels


@pytest.mark.parametrize("count", [1, WIDTH - 1, WIDTH, WIDTH + 5])
def test_lanes_equal_numpy_and_touch_nothing_past_the_count(count):
    rng, used = np.random.default_rng(count), min(count, WIDTH)
    x, labels, out = rng.random(2 * WIDTH), rng.integers(3, size=2 * WIDTH), np.zeros(2 * WIDTH)
    total, values = _every_operation(x, labels, out, count), x[1 : 1 + used]
    assert total == pytest.approx(values[labels[:used] == 2].sum() + WIDTH)
    np.testing.assert_allclose(out[1 : 1 + used], np.where(values < 0.5, np.sqrt(values) / 2, values**2 - 1))
    assert not out[0] and not out[1 + used :].any()


@numba.njit
def _negative_lanes(x):
    bits = where_less(load(x, 0, WIDTH), 0.0)
    return bits, first_lane(bits)


def test_a_comparison_gives_one_bit_for_each_lane():
    x = np.ones(WIDTH)
    x[[3, 17, WIDTH - 1]], x[1] = -1, np.nan
    assert _negative_lanes(x) == (2**3 + 2**17 + 2 ** (WIDTH - 1), 3)


@pytest.mark.parametrize("far", [0.0, 1e12, 1e100])
def test_means_regain_their_digits_after_a_far_start(far):
    """A centre begins on a far row, and loses it to the trimming."""
    x = np.random.default_rng(0).normal(size=(1001, 3))
    x[0] += far
    for steps in 12, 25:
        centers = np.array([x[1], x[2], x[0] / 3] if far == 0 else [x[0] / 3])
        labels = _steps(np.ascontiguousarray(x.T), centers, 950, steps)
        means = [x[labels == j].mean(axis=0) for j in range(len(centers))]
        np.testing.assert_allclose(centers, means, atol=1e-13)


def test_the_steps_compile_to_vector_arithmetic():
    _steps(np.ones((1, 1)), np.ones((1, 1)), 1, 1)
    machine_code = _steps.inspect_asm(_steps.signatures[0])
    assert len(re.findall(r"subpd|fsub(\.2d|\s+[vz]\d)", machine_code)) > 8  # x86 or Arm


@pytest.mark.parametrize("name", ["trimmed_kmeans", "mixture", "tclust"])
def test_nothing_is_left_to_compile_after_prepare(name, geyser):
    estimator = robfw.estimator(name, k=4)
    estimator.prepare()
    with event.install_recorder("numba:compile") as recorder:
        estimator.refit(geyser, estimator.fit(geyser))
        estimator.fit(np.random.default_rng(0).normal(size=(20_000, 1)) + np.arange(20_000)[:, None] % 4 * 9)
    assert not recorder.buffer
