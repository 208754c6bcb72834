"""Parameter breakdown for any problem: a finite rule for the definition of Donoho and Huber (1983)."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

import robfw
from robfw import Floats, Parameters
from robfw_builtin.problems.implosion import LEAST_SHARE, CleanScatter
from robfw_builtin.problems.parameters import require_of_interest

REACH = 1e6
"""In units: beyond this, a discrepancy or a scale has exploded."""

_GENTLE = 4.0  # a discrepancy that grows like no higher a power of the way gone is far from any pole


class Divergence(robfw.Criterion):
    """The discrepancy from the clean fit explodes, or a scale explodes or implodes.

    Only the parameters that `clean_fit` has are watched.
    """

    def __init__(
        self, problem: robfw.Problem, clean: robfw.Sample, clean_fit: robfw.Fit, **options: Any
    ) -> None:
        super().__init__(clean, clean_fit, **options)
        require_of_interest(problem, clean_fit)
        self._problem, self._reference = problem, clean_fit.parameters
        self._names, radius = problem.of_interest(self._reference), data_radius(clean.x)
        largest = max(np.abs(self._reference[name]).max(initial=0.0) for name in self._names)
        self._unit = problem.unit(clean.x, self._reference) or max(radius, largest)
        self._limit = problem.greatest_discrepancy(self._reference)
        scatters = problem.scatters(self._reference)
        self._scatters = [CleanScatter(each, clean.x) for each in scatters]
        self._scale_unit = max([radius, *map(largest_scale, scatters)])

    def cause(self, sample: robfw.Sample, fit: robfw.Fit) -> str | None:
        return next(
            (cause for cause, growth in self._growths(sample, fit).items() if not growth <= REACH), None
        )

    def margin(self, sample: robfw.Sample, fit: robfw.Fit) -> float:
        return max(0.0, math.log(REACH) - sum(map(math.log1p, self._growths(sample, fit).values())))

    def _growths(self, sample: robfw.Sample, fit: robfw.Fit) -> dict[str, float]:
        """Each way to break down, and how far the fit has gone along it. `REACH` is the end of each."""
        parameters = {name: each for name, each in fit.parameters.items() if name in self._reference}
        if lost := [name for name in self._names if name not in parameters]:
            return {f"the fit has no {lost[0]}": math.inf}
        with np.errstate(all="ignore"):  # a fit that has exploded may overflow
            explosions = self._explosions(parameters)
        scatters = self._problem.scatters(parameters)
        widest = max(map(largest_scale, scatters), default=0.0)
        left = min(map(CleanScatter.share_left, self._scatters, scatters), default=1.0)
        if (
            left <= LEAST_SHARE
            and not fit.extras.get("exact_fit", not left)
            and self._is_held_up(sample, fit)
        ):
            left = 1.0
        return {
            "a scale imploded": 0.0 if self.floored else REACH * LEAST_SHARE / left if left else math.inf,
            "a scale exploded": widest / self._scale_unit,
        } | explosions

    def _is_held_up(self, sample: robfw.Sample, fit: robfw.Fit) -> bool:
        """Whether clean rows keep a tiny scale from 0, wherever the bad ones go.

        Of all the sets of p + 1 clean rows, some are very nearly coplanar by chance, and an estimator that
        seeks a thin subset finds them. Its scale is then bounded below, however small the bound.
        """
        return False

    def _explosions(self, parameters: Parameters) -> dict[str, float]:
        """Each way for the parameters of interest to explode, and how many units it has gone."""
        aligned = self._problem.align(parameters, self._reference)
        gone = float(self._problem.discrepancy(aligned, self._reference))
        if self._limit < math.inf:
            growth = gone / (self._limit - gone) if gone < self._limit else math.inf
        else:
            growth = max(gone / self._unit, self._steepness(aligned, gone))
        what = " or ".join("centre" if name == "centers" else name for name in self._names)
        return {f"the {what} diverged": growth}

    def _steepness(self, aligned: Parameters, gone: float) -> float:
        """How near the parameters are to a pole of the discrepancy, such as a tangent's at a right angle.

        It is `REACH` where a millionth of the way back halves the discrepancy, so the data's units play no
        part. For a distance it is 0.
        """
        reference = self._reference
        if not 1 < gone < math.inf or any(np.shape(aligned[n]) != reference[n].shape for n in self._names):
            return 0.0

        def back(share: float) -> float:
            moved = {name: aligned[name] + share * (reference[name] - aligned[name]) for name in self._names}
            return float(self._problem.discrepancy({**aligned, **moved}, reference))

        nearer = back(1 / REACH)
        if gone <= nearer * (1 + _GENTLE / REACH) or not nearer > back(0.5) > 0:  # a step is no pole
            return 0.0
        return REACH * (gone / nearer - 1) - _GENTLE


def watching(rule: type[Divergence], problem: robfw.Problem, *names: str) -> type[robfw.Criterion]:
    """The rule as one of a problem's criteria. With `names`, only those parameters can break down."""

    class Watching(rule):  # type: ignore[valid-type, misc]
        def __init__(self, clean: robfw.Sample, clean_fit: robfw.Fit, **options: Any) -> None:
            super().__init__(problem, clean, narrowed(clean_fit, names) if names else clean_fit, **options)

    return Watching


def narrowed(fit: robfw.Fit, names: Collection[str]) -> robfw.Fit:
    """The fit with only these of its parameters, for a criterion to watch."""
    if not (kept := {name: each for name, each in fit.parameters.items() if name in names}):
        raise robfw.NotApplicable(f"the fit has no {' or '.join(names)}")
    return robfw.Fit(labels=fit.labels, parameters=kept)


def data_radius(x: Floats) -> float:
    """The greatest distance of a row from the coordinate-wise median."""
    middle = np.median(x, axis=0)
    # Identical rows have no radius, but a centre computed from them may be off in its last digit.
    return float(max(lengths(x - middle).max(), np.spacing(np.abs(middle).max())))


def largest_scale(scatter: Floats) -> float:
    return math.sqrt(np.abs(np.linalg.eigvalsh(scatter)).max()) if np.isfinite(scatter).all() else math.inf


def lengths(vectors: Floats) -> Floats:
    """Euclidean lengths, with no overflow or underflow in the squares."""
    return np.asarray(np.hypot.reduce(vectors, axis=1, initial=0.0))
