"""The overlap of a `clusters` source, counted on its own draws with SciPy's densities."""

import functools
import itertools

import numpy as np
from scipy import stats


@functools.cache
def _moments(df):
    law = stats.t(df) if df else stats.norm()
    return 2 * law.expect(lb=0), law.var()


def log_density(x, center, scatter, skew, df, towards):
    """SciPy's Normal or t, after undoing the skew along the unit vector `towards`, an axis of the scatter."""
    if skew:
        (absolute, variance), unit = _moments(df), np.sqrt(towards @ scatter @ towards)
        mean = 2 * skew * absolute
        spread = np.sqrt(1 + 3 * skew**2 - mean**2 / variance)
        along = (x - center) @ towards
        from_mode = along * spread + mean * unit
        x = x + np.outer(from_mode / (1 + skew * np.sign(from_mode)) - along, towards)
    law = stats.multivariate_t(center, scatter, df) if df else stats.multivariate_normal(center, scatter)
    return law.logpdf(x)


def counted_overlaps(source, samples, rng):
    """Each pair's overlap in each of several samples, as (samples, pairs)."""
    pairs = list(itertools.combinations(range(source.k), 2))
    log_weights = np.log(source.replace(n=1).draw(rng).parameters["weights"])
    # The same clusters in equal numbers, since the rare ones' errors count as much as the others'.
    even = source.replace(balance=1, overlap=None, separation=source.true_separation())
    # Beside a t or skew, the noise columns are a factor of the density that all clusters share.
    own = slice(source.columns if source.df or source.skew else None)
    parts = source.replace(noise_columns=0).population().parts
    axes = [part.axes[:, 0] / np.linalg.norm(part.axes[:, 0]) if source.skew else None for part in parts]
    overlaps = []
    for _ in range(samples):
        sample = even.draw(rng)
        clusters = zip(sample.centers[:, own], sample.parameters["scatters"][:, own, own], axes, strict=True)
        scores = log_weights[:, None] + [
            log_density(sample.x[:, own], center, scatter, source.skew, source.df, axis)
            for center, scatter, axis in clusters
        ]
        by_cluster = [scores[:, sample.labels == j] for j in range(source.k)]
        lost = [(each > each[j]).mean(axis=1) for j, each in enumerate(by_cluster)]
        overlaps.append([lost[i][j] + lost[j][i] for i, j in pairs])
    return np.array(overlaps)
