"""The overlap of a `clusters` source, counted on its own draws with SciPy's densities."""

import itertools

import numpy as np
from scipy import stats


def log_density(x, center, scatter, skew, df, towards):
    """SciPy's Normal or t, after undoing the skew along the unit vector `towards`, an axis of the scatter."""
    if skew:
        law, unit = stats.t(df) if df else stats.norm(), np.sqrt(towards @ scatter @ towards)
        mean = 2 * skew * law.expect(abs)
        spread = np.sqrt(((1 + 3 * skew**2) * law.var() - mean**2) / law.var())
        along = (x - center) @ towards
        from_mode = along * spread + mean * unit
        x = x + np.outer(from_mode / (1 + skew * np.sign(from_mode)) - along, towards)
    law = stats.multivariate_t(center, scatter, df) if df else stats.multivariate_normal(center, scatter)
    return law.logpdf(x)


def counted_overlaps(source, samples, rng):
    """Each pair's overlap in each of several samples, as (samples, pairs)."""
    pairs = list(itertools.combinations(range(source.k), 2))
    bare = source.replace(noise_columns=0).population().parts
    axes = [np.pad(part.axes[:, 0], (0, source.noise_columns)) if source.skew else None for part in bare]
    overlaps = []
    for _ in range(samples):
        sample, own = source.draw(rng), slice(source.columns if source.df else None)
        truth = sample.parameters
        scores = np.log(truth["weights"]) + np.column_stack(
            [
                # Beside a t, the noise columns are a factor of the density that all clusters share.
                log_density(
                    sample.x[:, own],
                    center[own],
                    scatter[own, own],
                    source.skew,
                    source.df,
                    None if axis is None else axis[own] / np.linalg.norm(axis),
                )
                for center, scatter, axis in zip(truth["centers"], truth["scatters"], axes, strict=True)
            ]
        )
        lost = [(scores > scores[:, [j]])[sample.labels == j].mean(axis=0) for j in range(source.k)]
        overlaps.append([lost[i][j] + lost[j][i] for i, j in pairs])
    return np.array(overlaps)
