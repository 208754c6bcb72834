"""Compiling the kernels of `mixture` and `tclust` before the first fit."""

import functools

import numpy as np

from robfw_builtin.estimators.model_based.eigenvalues import best_thresholds
from robfw_builtin.estimators.model_based.families import Family
from robfw_builtin.estimators.model_based.frame import Frame
from robfw_builtin.estimators.model_based.partitions.search import PartitionSearch
from robfw_builtin.estimators.model_based.search.split_merge import SplitMerge
from robfw_builtin.estimators.model_based.tuning.separation import separate_groups
from robfw_builtin.estimators.model_based.tuning.spread import measure_spread
from robfw_builtin.numerics.compiled import compiling


@functools.cache
def compile_kernels() -> None:
    """By searches that are wide enough to call every one."""
    x, rng = np.arange(12.0)[:, None] ** 2, np.random.default_rng(0)
    with compiling("mixtures and tclust", separate_groups):
        problem = Frame(x, Family("normal", 0.0, 1), measure_spread(x).floors).problem
        SplitMerge(problem, 0.1, rng).for_k(3)
        PartitionSearch(problem, 2, len(x), rng).start()
        best_thresholds(np.ones((1, 1, 1)), np.ones((1, 1)), 1.0)
