"""Telling a breakdown from a failure of arithmetic.

Breakdown is a limit as the bad rows recede, so searches put them as far out as 1e100. Most code loses the
clean rows in rounding long before that. So a break under far rows counts only with evidence that rounding
cannot have made: the rows are moved nearer, and the fit must break there too, or be on its way.
"""

import contextlib
import math
import warnings
from collections.abc import Callable, Iterator

import numpy as np

import robfw
from robfw import Floats

FIT_FAILED = "the fit failed"
"""How the cause of a fit that raised begins. Tables look for these words."""

NEAR = 1e4
"""In a column's radii. The squares of rows within it leave half the digits for the clean ones."""

MODERATE = 1e8
"""In radii: a fit that follows such rows explodes, and yet their sums keep half the digits."""

_OUTLYING = 1.0  # in decades of radii: no cell is moved closer than this, and one that is closer stays
_WIDE_GAP = 1.0  # in decades between magnitudes. Narrower gaps are the rows' layout, and are kept.
_LAYOUT = 3.0  # the decades by which a layout may carry rows beyond their reach
_STEP = 1e-3  # of the distance, for a derivative
_STRAIGHT = 0.1  # how closely two such steps must agree, as they do not if they are noise
# Of d * f'(d) to f(d) - f(d / 10). It is 0.43 for a logarithm, 1.1 for a line and 0.11 for 1 / d.
_LEAST_PACE, _MOST_PACE = 0.4, 10.0
# A penalty in the data's units can hold a fit still out to any distance. A power of 2 outgrows it, and
# changes no rounding.
_ZOOMS = (1.0, 2.0**40)
_FURTHER = (1e6, 1e8, 1e10, 1e14, 1e24, 1e48)  # reaches at which a cluster may first be lost
_NUDGES = (1e-4, -1.7e-4)  # in radii: far above sound rounding, and too little to change an optimum
_LAST_DIGITS = 1e-9  # a relative change in far rows, which draws their rounding errors afresh
_SAME_OBJECTIVE = 1e-2


class Distances:
    """How far rows are from the clean rows x, and samples with the far ones moved nearer."""

    def __init__(self, x: Floats) -> None:
        self.middle = np.median(x, axis=0)
        radii = np.abs(x - self.middle).max(axis=0)
        self.radii = np.where(radii > 0, radii, radii.max() or 1.0)

    def exceed(self, rows: Floats, reach: float = NEAR) -> bool:
        return bool((np.abs(rows - self.middle) / reach > self.radii).any())

    def moved_nearer(self, rows: Floats, reach: float, *, by_cell: bool) -> Floats:
        """With the wide gaps between magnitudes closed up, so that the far rows lie at about `reach`.

        Whole rows keep their directions. By cell, each column keeps its rank in size, as leverage needs.
        """
        offsets = rows - self.middle
        with np.errstate(divide="ignore"):
            decades = (np.log10(np.abs(offsets)) - np.log10(self.radii)).clip(min=0)
        is_far = decades.max(axis=1) > math.log10(NEAR)
        cells = decades[is_far]
        decades = cells if by_cell else cells.max(axis=1, keepdims=True)
        levels = np.union1d(decades, 0.0)
        gaps, target = np.diff(levels, prepend=0.0), math.log10(reach)
        is_wide = gaps > _WIDE_GAP
        gaps[is_wide] = np.minimum(gaps[is_wide], target / max(is_wide.sum(), 1))
        closed = gaps.cumsum() / max(1.0, gaps.sum() / (target + _LAYOUT))
        shifts = (closed - levels)[np.searchsorted(levels, decades)]
        factors = 10.0 ** np.maximum(shifts, np.minimum(_OUTLYING - cells, 0))
        drawn = rows.copy()
        drawn[is_far] = np.where(factors < 1, self.middle + offsets[is_far] * factors, rows[is_far])
        return drawn


class RoundingCheck:
    """Looks for evidence that a break is the method's, and not its arithmetic's.

    Parameters
    ----------
    problem, criterion
        What is estimated, and the rule that found the break.
    distances
        From the criterion's clean rows.
    fit
        Fits a sample, always with the same random numbers. It raises a PluginError if the estimator does.
    any_divergence_breaks
        False if a parameter can diverge while the rule holds, as when two clusters must break.
    """

    def __init__(
        self,
        problem: robfw.Problem,
        criterion: robfw.Criterion,
        distances: Distances,
        fit: Callable[[robfw.Sample], robfw.Fit],
        *,
        any_divergence_breaks: bool = True,
    ) -> None:
        self._problem, self._criterion, self._fit = problem, criterion, fit
        self._any_divergence_breaks = any_divergence_breaks
        self._distances = distances

    def confirmed(self, sample: robfw.Sample, cause: str) -> str | None:
        """The cause of the sample's break, or None if it appears only through rounding.

        An error under far rows gives way to what nearer ones show.
        """
        if not self._distances.exceed(sample.x):
            return cause
        with warnings.catch_warnings(action="ignore"):  # of rows that the user never sees
            shown = next(filter(None, self._evidence(sample)), None)
        return shown and (shown if cause.startswith(FIT_FAILED) else cause)

    def _evidence(self, sample: robfw.Sample) -> Iterator[str | None]:
        """The cheaper kinds first."""
        by_row = self._distances.moved_nearer(sample.x, NEAR, by_cell=False)
        by_cell = self._distances.moved_nearer(sample.x, NEAR, by_cell=True)
        ways = {False: by_row} if np.array_equal(by_row, by_cell) else {False: by_row, True: by_cell}
        for near in ways.values():
            yield self._outcome(sample, near)[1]
        if self._problem.has_clusters:
            yield self._late_loss(sample)
        if self._any_divergence_breaks:
            yield from (self._divergence(sample, way, zoom) for zoom in _ZOOMS for way in ways)

    def _divergence(self, sample: robfw.Sample, by_cell: bool, zoom: float) -> str | None:
        """Names a parameter that grows smoothly with the distance, at least as its logarithm does."""

        def sizes_at(reach: float) -> dict[str, Floats]:
            try:
                rows = zoom * self._distances.moved_nearer(sample.x, reach, by_cell=by_cell)
                return self._sizes(self._fit(with_rows(sample, rows)))
            except robfw.PluginError as error:
                cause_of(error)  # raises if memory ran out
                return {}

        sizes, nearer = sizes_at(NEAR), sizes_at(NEAR / 10)
        if not (moving := [name for name in sizes if not np.array_equal(sizes[name], nearer.get(name, 0))]):
            return None
        before, after = sizes_at(NEAR * (1 - _STEP)), sizes_at(NEAR * (1 + _STEP))
        for name in moving:
            here = sizes[name]
            if all(name in each and each[name].shape == here.shape for each in (nearer, before, after)):
                with np.errstate(all="ignore"):
                    steps = np.array([here - before[name], after[name] - here])
                    paces = steps / (here - nearer[name]) / _STEP
                    is_smooth = np.abs(paces[0] - paces[1]) <= _STRAIGHT * paces[1]
                if (is_smooth & (paces[1] >= _LEAST_PACE) & (paces[1] <= _MOST_PACE)).any():
                    return f"the {name} diverged"
        return None

    def _sizes(self, fit: robfw.Fit) -> dict[str, Floats]:
        """The watched parameters, and their discrepancy, which alone grows in a bounded space."""
        problem, reference = self._problem, self._criterion.clean_fit.parameters
        of_interest = problem.of_interest(reference)
        found = {name: each for name, each in fit.parameters.items() if name in reference}
        sizes = {}
        if not problem.has_clusters and all(name in found for name in of_interest):
            found = dict(problem.align(found, reference))
            with contextlib.suppress(robfw.NotApplicable), np.errstate(all="ignore"):
                gone = np.float64(problem.discrepancy(found, reference))
                sizes["estimate"] = np.asarray(gone / (1 - gone / problem.greatest_discrepancy(reference)))
        names = [*of_interest, *(problem.known_parameters or ("scale", "scatters"))]
        return {each.replace("centers", "centre"): found[each] for each in names if each in found} | sizes

    def _late_loss(self, sample: robfw.Sample) -> str | None:
        """A loss of clusters that sets in at some distance, and there leaves the clean rows resolved.

        With heavy tails or noise, far rows cost only the logarithm of their distance. So no nearer fit
        foretells the point at which they take a component (Hennig 2004, Theorem 4.4).
        """
        distances = self._distances
        reaches = [reach for reach in _FURTHER if distances.exceed(sample.x, reach)]
        nearer = [distances.moved_nearer(sample.x, reach, by_cell=False) for reach in reaches]
        for rows in [*nearer, sample.x]:
            fit, cause = self._outcome(sample, rows)
            if cause:
                recurs = fit and all(self._recurs(sample, rows, fit, each) for each in _NUDGES)
                return cause if recurs else None
        return None

    def _recurs(self, sample: robfw.Sample, rows: Floats, fit: robfw.Fit, nudge: float) -> bool:
        """Whether rows that are moved a little break the fit alike, and the nearest centre follows them."""
        middle, radii = self._distances.middle, self._distances.radii
        jitter = _LAST_DIGITS * nudge / _NUDGES[0]
        other, cause = self._outcome(sample, rows + jitter * (rows - middle) + nudge * radii)
        if other is None or not cause or other.k != fit.k:
            return False
        objectives = fit.objective or 0.0, other.objective or 0.0
        if not math.isclose(*objectives, rel_tol=_SAME_OBJECTIVE, abs_tol=_SAME_OBJECTIVE):
            return False
        if fit.centers is None or other.centers is None:
            return True
        nearest = fit.centers[np.abs((fit.centers - middle) / radii).max(axis=1).argmin()]
        stretch, shift = jitter * (nearest - middle), nudge * radii
        misses = np.abs(other.centers - nearest - stretch - shift)
        follows = (misses < (np.abs(stretch) + np.abs(shift)) / 2) | sample.columns.discrete  # those stayed
        return bool(follows.all(axis=1).any())

    def _outcome(self, like: robfw.Sample, rows: Floats) -> tuple[robfw.Fit | None, str | None]:
        sample = with_rows(like, rows)
        try:
            fit = self._fit(sample)
        except robfw.PluginError as error:
            return None, cause_of(error)
        return fit, self._criterion.cause(sample, fit)


def with_rows(sample: robfw.Sample, rows: Floats) -> robfw.Sample:
    """The sample with its rows moved here, as far as they can be if they are to stay possible ones."""
    rows, columns = rows.clip(-robfw.MAX_MAGNITUDE, robfw.MAX_MAGNITUDE), sample.columns
    if not columns.all_real and not columns.impossible(sample.x).any():
        rows = columns.nearest(np.where(columns.bounded, sample.x, rows))
    return sample.with_cells(rows)


def cause_of(error: robfw.PluginError) -> str:
    """A fit that raises has broken down."""
    if isinstance(error.__cause__, MemoryError):  # that is the machine's limit, not the method's
        raise error
    return f"{FIT_FAILED}: {error}"
