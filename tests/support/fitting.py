"""Estimators, samples and trials with no experiment around them."""

import numpy as np

import robfw


def mixture(**settings):
    return robfw.estimator("mixture", **settings)


def three_blobs(seed=0, n=90):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, 2)) + np.array([[0, 0], [8, 0], [0, 8]])[np.arange(n) % 3]


def trial_of(data, contamination, estimator, replicate=0):
    return robfw.Combination(data=data, contamination=contamination, estimator=estimator).trial(replicate)
