"""The limit law from refits: independent estimates at two sample sizes, which must agree."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.theory.limit import Law
from robfw_builtin.theory.refits.fits import Refitter
from robfw_builtin.theory.refits.replication import Estimate, Replication
from robfw_builtin.theory.refits.tilts import Shells

SMALLER = 4  # the larger size over the smaller

_ESTIMATES, _LEAST_ESTIMATES = 8, 3  # at the larger size. The smaller has the least.
_CONFIDENCE = 0.98  # of the error's random part
_RANDOM_FITS = 12, 48  # in one estimate: the fewest, and the most, which is for a rest of _LARGE_REST
_LARGE_REST = 0.3  # of a variance
_AGREEING = 0.05  # how much of a variance the two sizes may differ by, beyond their own errors
_BENDING = 0.5  # times the size of a tilt: a relative bias that the two sizes' noise may hide
_USELESS = 0.2  # a relative error
_VANISHING = 0.03  # of the greatest variance in a parameter: what an entry that tends to 0 is judged by
_LEAST_PART = 4  # rows of each part in the smaller samples
_DRAWS = 1e6  # about how many random rows the fits see, and so how far into a tail
_FAR = 1e6, 1e12  # standardised distances, between which only an unbounded influence still grows
_OUTLYING = 16  # one at which it has its final power, and a single row does not yet bend the fit


@dataclass(frozen=True, kw_only=True)
class RefittedLaw(Law):
    """It has only those of the refitter's names that have a limit law."""

    refit: Refitter
    population: robfw.Population
    rows: int


def law_by_refits(
    estimator: robfw.Estimator,
    population: robfw.Population,
    *,
    rows: int,
    seed: int,
    tolerance: float,
    effort: float,
    anchor: robfw.Parameters | None,
    columns: robfw.Columns,
) -> RefittedLaw:
    """Like `limit_law`, from fits of `rows` rows and of a quarter as many."""
    rng, few = np.random.default_rng(seed), rows // SMALLER
    if (rarest := population.weights.min()) * few < _LEAST_PART:
        raise robfw.NotApplicable(
            f"a part of the population has a share of only {rarest:.2g}, so refits need "
            f"max_rows = {math.ceil(SMALLER * _LEAST_PART / rarest)} or more"
        )
    kinds = _kinds_of_shells(robfw.problem_of(estimator), population.columns)
    designs = [Replication(population, few, kind, rng) for kind in kinds]
    refit = Refitter(estimator, designs[0].sample(few), columns, anchor)
    interest = np.isin(refit.names, refit.interest)
    with np.errstate(all="ignore"):  # a parameter with no law may overflow, and results are checked
        unseen, reasons = _unseen_tails(refit, population, rng)
        _require(reasons, refit)
        pilots = [design.estimate(refit, few, _RANDOM_FITS[0]) for design in designs]
        rests = np.nan_to_num(
            [each.rest / np.maximum(np.diag(each.covariance), each.rest) for each in pilots]
        )
        best = int(rests.mean(axis=1).argmin())
        random_fits = int(np.interp(rests[best, interest].mean(), (0, _LARGE_REST), _RANDOM_FITS))

        def estimate(size: int) -> Estimate:
            return Replication(population, size, kinds[best], rng).estimate(refit, size, random_fits)

        small, large = ([estimate(size) for _ in range(_LEAST_ESTIMATES)] for size in (few, rows))
        while True:
            found = _Comparison(small, large, unseen, refit, rows)
            if (
                len(large) >= _ESTIMATES * effort
                or np.nanmax(found.relative[interest], initial=0) <= tolerance
            ):
                break
            large.append(estimate(rows))
            if len(large) * _LEAST_ESTIMATES > len(small) * _ESTIMATES:
                small.append(estimate(few))
        _require(reasons := found.reasons() | reasons, refit)
    # Only a point mass or a discrete column can hold an estimate still.
    if not np.diag(found.covariance)[interest].any() and all(part.has_density for part in population.parts):
        raise robfw.NotApplicable(
            "refits give no variance: the fit never moves, as if its tolerance is too coarse"
        )
    kept = np.flatnonzero([name not in reasons for name in refit.names])
    pairs = np.ix_(kept, kept)
    return RefittedLaw(
        names=[refit.names[index] for index in kept],
        estimand=found.estimand[kept],
        estimand_error=found.estimand_error[kept],
        covariance=found.covariance[pairs],
        covariance_error=found.error[pairs],
        relative_error=float((found.error / found.scales)[pairs].max()),
        fit=refit.fit,
        x=refit.x,
        refit=refit,
        population=population,
        rows=rows,
    )


def _kinds_of_shells(problem: robfw.Problem, columns: int) -> list[Shells]:
    """If there are two, a pilot chooses."""
    return ["residual"] if problem.has_response or columns == 1 else ["radius", "columns"]


def _require(reasons: dict[str, str], refit: Refitter) -> None:
    """Any other parameter that has a reason is only left out."""
    for name in refit.interest:
        if name in reasons:
            raise robfw.NotApplicable(f"refits give no variance of {name}: {reasons[name]}")


class _Comparison:
    """The larger size's estimates, with an error that allows for how far the smaller size's are from them."""

    def __init__(
        self, small: list[Estimate], large: list[Estimate], unseen: Floats, refit: Refitter, rows: int
    ) -> None:
        self._names, self._rows = refit.names, rows
        estimands, covariances, *_ = zip(zip(*small, strict=True), zip(*large, strict=True), strict=True)
        self.estimand, random, change, _ = _compared(*estimands)
        self.estimand_error = random + np.abs(change) + np.spacing(np.abs(self.estimand))
        self.covariance, random, change, noise = _compared(*covariances)
        np.fill_diagonal(self.covariance, variances := np.diag(self.covariance).clip(min=0))
        self._smaller = variances + np.diag(change)
        self._own_noise = np.mean([each.own_noise for each in large], axis=0)

        # A variance of 0 has no relative error. It is judged against its fellows, or the rows' own spread.
        stems = np.array([name.partition("[")[0] for name in refit.names])
        greatest = np.array([variances[stems == stem].max() for stem in stems])
        is_vanishing = (variances < self._smaller / 2) | (variances < 2 * np.diag(random))
        floors = np.where(is_vanishing, _VANISHING * greatest, 0.0)
        spreads = np.diff(np.quantile(refit.x, [0.4, 0.6], axis=0), axis=0)
        tiny = np.finfo(float).eps * spreads[spreads > 0].min(initial=1.0) ** 2
        deviations = np.sqrt(np.maximum(np.maximum(variances, floors), tiny))
        self.scales = np.outer(deviations, deviations)
        self._rounding = rows * np.square(np.spacing(self.estimand))
        hidden = np.sqrt(self._own_noise + self._rounding + unseen * variances)
        # A bias that falls as 1 / n has a third of the change left, and as 1 / sqrt(n) all of it.
        bias = np.maximum(np.abs(change) - noise, np.abs(change) / (SMALLER - 1))
        bias += _BENDING / math.sqrt(rows) * self.scales
        self.error = random + bias + np.outer(hidden, hidden)
        self.relative = np.diag(self.error / self.scales)
        self._disagree = np.diag(np.abs(change) > _AGREEING * self.scales + _multiplier(len(large)) * noise)

    def reasons(self) -> dict[str, str]:
        """By name, why a parameter has no number."""
        return {name: reason for index, name in enumerate(self._names) if (reason := self._reason(index))}

    def _reason(self, index: int) -> str | None:
        variance, scale = self.covariance[index, index], self.scales[index, index]
        if not self._rounding[index] <= _USELESS * scale:
            return "it is not finite, or so large that rounding hides how it varies"
        if self._own_noise[index] > _USELESS / 2 * scale:
            return (
                f"the estimator's own randomness, its tolerance or the rows' order swamps the answer, or its "
                f"limit is not unique. That has a variance of {self._own_noise[index]:.3g}, and the sample "
                f"{variance:.3g}."
            )
        if self._disagree[index]:
            return (
                f"it is {self._smaller[index]:.3g} on {self._rows // SMALLER:,} rows, and {variance:.3g} on "
                f"{self._rows:,}. The estimator has no root-n limit, changes with n, or stops at too "
                "coarse a tolerance. If it is only slow to reach its limit, raise max_rows."
            )
        if not self.relative[index] <= _USELESS:
            return (
                f"its numerical error is {self.relative[index]:.0%}. The estimator may have no root-n limit, "
                "no unique one, or too coarse a tolerance. If it is only rough, raise effort and max_rows."
            )
        return None


def _multiplier(count: int) -> float:
    from scipy import special

    return float(special.stdtrit(count - 1, (1 + _CONFIDENCE) / 2))


def _compared(small: Sequence[Floats], large: Sequence[Floats]) -> tuple[Floats, Floats, Floats, Floats]:
    """The larger size's mean and its bound. Then the smaller's change from it, and its standard error."""
    mean, spread = large[0] + np.mean(np.subtract(large, large[0]), axis=0), np.std(large, axis=0, ddof=1)
    noise = np.hypot(
        spread / math.sqrt(len(large)),
        np.maximum(spread, np.std(small, axis=0, ddof=1)) / math.sqrt(len(small)),
    )
    return (
        mean,
        _multiplier(len(large)) * spread / math.sqrt(len(large)),
        np.subtract(small, mean).mean(axis=0),
        noise,
    )


def _unseen_tails(
    refit: Refitter, population: robfw.Population, rng: np.random.Generator
) -> tuple[Floats, dict[str, str]]:
    """The share of each variance that lies beyond any sample's reach, and the reason if it is infinite.

    Both follow from the power of the distance that the influence grows like, in the heaviest tail.
    """
    part = min(population.parts, key=lambda part: part.tail)
    if part.tail == math.inf:
        return np.zeros(len(refit.names)), {}
    standard = rng.choice([-1.0, 1.0], population.columns) * rng.uniform(0.5, 1, population.columns)
    is_heavy = np.arange(population.columns) >= part.light_axes

    def at(distance: float) -> Floats:
        row = part.center + part.root @ np.where(is_heavy, distance * standard, standard)
        return refit(np.vstack([refit.x, refit.columns.nearest(row[None])]), 0)

    near, middle, far = (at(_OUTLYING * factor) for factor in (1, 2, 4))
    powers = np.nan_to_num(np.log2(np.abs((far - middle) / (middle - near))), posinf=0).round().clip(min=1)
    very_far, farthest = map(at, _FAR)
    usual = np.abs([near - middle, middle - far, far - very_far]).max(axis=0)
    orders = (
        2 * powers * (np.abs(farthest - very_far) > math.sqrt(_FAR[1] / _FAR[0]) * usual + 1e-3 * np.abs(far))
    )
    reasons = {
        name: f"it needs moments of order {order:g}, and the population has only those below {part.tail:g}"
        for name, order in zip(refit.names, orders, strict=True)
        if order >= part.tail
    }
    return np.where(orders > 0, 2 * _DRAWS ** (orders / part.tail - 1), 0.0), reasons
