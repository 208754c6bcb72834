"""One estimate of an asymptotic covariance, by refits of rows that stand in for a population.

The covariance is the mean square of the influence. A random sample moves the fit through the means of some
orthonormal functions, and through all else, so the covariance is a sum of two parts:

1. The squared slopes of the fit on those means. Even samples are tilted by every function at once, with
   signs from a Hadamard matrix, as in balanced repeated replication, and each by as much as a random sample
   would be. This part is most of the sum, and has next to no sampling error.
2. The variance of fits of random samples in which those means are held fixed.

Even samples still jitter a rough estimator a little. That is measured by repeats, and subtracted.
"""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

import robfw
from robfw import Floats, Ints
from robfw_builtin.distributions.shares import share_covariance
from robfw_builtin.theory.refits.fits import Refitter
from robfw_builtin.theory.refits.tilts import Shells, Tilts
from robfw_builtin.theory.rows import at_equal_steps

_FUNCTIONS = 72  # of all parts together. Each costs a fit.
_REPEATS = 8  # of tilted samples, to measure the jitter
_RESHUFFLES = 2  # of the same rows, to measure the estimator's own randomness
_UNMOVED = 0.1  # of a tilt: a function that moves less lives on a row or two, and its slope would be noise
_UNSPANNED = 1e-3  # a singular value of the design, relative to the greatest, that no tilt gave it

Weighting = tuple[Floats, list[Floats]]  # the parts' shares, and each part's weights


class Estimate(NamedTuple):
    """Variances are times the number of rows."""

    estimand: Floats
    covariance: Floats
    own_noise: Floats  # each variance that is due to the seed, the rows' order or a coarse tolerance
    rest: Floats  # the second part of each variance, with the jitter. The error grows with it.


class Replication:
    """One scrambling of a population's nodes, for samples of up to `rows` rows."""

    def __init__(
        self, population: robfw.Population, rows: int, shells: Shells, rng: np.random.Generator
    ) -> None:
        self._shares, self._rng = population.weights, rng
        self._varies = [
            part.random and ((atoms := part.atoms()) is None or len(atoms) > 1) for part in population.parts
        ]
        counts = _FUNCTIONS * (allotted := self._shares * self._varies) / (allotted.sum() or 1)
        self._parts = [
            Tilts(part, int(rows * share), int(count), shells, rng)
            for part, share, count in zip(population.parts, self._shares, counts, strict=True)
        ]
        values, axes = np.linalg.eigh(share_covariance(population))
        self._trades = (axes * np.sqrt(values.clip(min=0)))[:, values > 1e-12]  # how the shares vary

    def sample(self, rows: int) -> Floats:
        """Rows of the population as it is."""
        return self._sample((self._shares, [part.weights for part in self._parts]), rows)[0]

    def estimate(self, refit: Refitter, rows: int, random_fits: int) -> Estimate:
        def fits(weightings: Iterable[Weighting]) -> tuple[Floats, Floats]:
            samples = (self._sample(each, rows) for each in weightings)
            found, moves = zip(*((refit(x, self._rng), move) for x, move in samples), strict=True)
            return np.array(found) - origin, np.array(moves)

        x = self.sample(rows)
        origin = refit(x, self._rng)  # differences from it keep their digits
        again = np.array([refit(self._rng.permutation(x), self._rng) for _ in range(_RESHUFFLES)]) - origin
        widths = [part.count * varies for part, varies in zip(self._parts, self._varies, strict=True)]
        signs = _hadamard(sum(widths) + self._trades.shape[1], self._rng) / math.sqrt(rows)
        tilted, moves = fits(self._tilted(row, widths) for row in signs)
        has_moved = moves.std(axis=0) > _UNMOVED / math.sqrt(rows)
        inverse = np.linalg.pinv((moves - moves.mean(axis=0)) * has_moved, _UNSPANNED)
        slopes = inverse @ (tilted - tilted.mean(axis=0))
        middle = tilted.mean(axis=0) - moves.mean(axis=0) @ slopes

        def residuals(weightings: Iterable[Weighting]) -> Floats:
            found, moves = fits(weightings)
            return np.asarray(found - moves @ slopes)

        gaps = (
            residuals(self._tilted(row, widths) for row in signs[:_REPEATS])
            - (tilted - moves @ slopes)[:_REPEATS]
        )
        jitter = gaps.T @ gaps / (2 * len(gaps))
        rest = np.atleast_2d(np.cov(residuals(self._at_random(rows) for _ in range(random_fits)).T))
        covariance = slopes.T @ slopes - np.square(inverse).sum() * jitter + rows * (rest - jitter)
        steps = np.array([min(np.diff(np.unique(values)), default=0.0) for values in tilted.T])
        own_noise = np.square(again).mean(axis=0) / 2 + steps**2 / 12  # the variance of rounding to a step
        return Estimate(origin + middle, covariance, rows * own_noise, rows * np.diag(rest))

    def _tilted(self, amounts: Floats, widths: list[int]) -> Weighting:
        *own, of_shares = np.split(amounts, np.cumsum(widths))
        return self._shares + self._trades @ of_shares, [
            part.tilted(each / math.sqrt(share)) if len(each) else part.weights
            for part, share, each in zip(self._parts, self._shares, own, strict=True)
        ]

    def _at_random(self, rows: int) -> Weighting:
        draws = np.ceil(self._shares * rows / 4).astype(int)  # twice each, they vary as a random sample does
        return self._shares, [
            part.at_random(count, self._rng) if varies else part.weights
            for part, count, varies in zip(self._parts, draws, self._varies, strict=True)
        ]

    def _sample(self, weighting: Weighting, rows: int) -> tuple[Floats, Floats]:
        """Even rows, and how far they are from the population, in units of one random row's deviations."""
        shares, weights = weighting
        usual = np.diff(np.round(rows * self._shares.cumsum()), prepend=0)
        traded = np.round(rows * (shares - self._shares)).clip(min=1 - usual)
        traded[np.abs(self._trades).sum(axis=1).argmax()] -= traded.sum()
        pieces, moves = [], []
        for part, own, count, share, varies in zip(
            self._parts, weights, usual + traded, self._shares, self._varies, strict=True
        ):
            picked = at_equal_steps(own.cumsum(), int(count), self._rng)
            pieces.append(part.points.take(picked, axis=0))
            moves += [math.sqrt(share) * part.moved(picked)] if varies else []
        x = np.concatenate(pieces)  # an estimator may take its first rows for a random subsample
        return x.take(self._rng.permutation(rows), axis=0), np.concatenate(
            [*moves, np.linalg.pinv(self._trades) @ traded / rows]
        )


def _hadamard(columns: int, rng: np.random.Generator) -> Ints:
    """Orthogonal columns of signs, in few more rows than that, by Paley's construction."""
    prime = next(
        q for q in itertools.count(columns | 3, 4) if all(q % d for d in range(3, math.isqrt(q) + 1))
    )
    residues = np.full(prime, -1)
    residues[np.arange(1, prime) ** 2 % prime] = 1
    cyclic = residues[np.subtract.outer(np.arange(prime), rng.permutation(prime)[:columns])]
    return np.asarray(np.vstack([cyclic, np.ones(columns, np.int64)]) * rng.choice([-1, 1], columns))
