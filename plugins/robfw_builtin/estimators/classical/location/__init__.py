"""Estimators of location, each with a scale or scatter that is consistent at the Normal."""

from abc import abstractmethod
from typing import Any

import numpy as np
from pydantic import Field

import robfw
from robfw import Floats
from robfw_builtin.estimators.classical.exact_fits import warn_of_ties
from robfw_builtin.estimators.classical.location import columnwise, covariance
from robfw_builtin.estimators.classical.location.equations import (
    ColumnEquations,
    MeanEquations,
    MEquations,
    TrimmedMeanEquations,
)
from robfw_builtin.estimators.classical.location.mcd_equations import McdEquations
from robfw_builtin.estimators.classical.losses import QUARTILE
from robfw_builtin.estimators.classical.moments import mean_and_covariance, middles
from robfw_builtin.estimators.classical.sandwich import ErrorKind
from robfw_builtin.estimators.classical.settings import Trimming, WithLoss, WithMad, require_rows
from robfw_builtin.estimators.classical.subsets.theorems import (
    Coplanar,
    coplanar_rows,
    most_ties,
    quorum_bounds,
    require_criterion,
)
from robfw_builtin.settings import as_fraction


class _Location(robfw.Estimator):
    problem = "location"
    accepts = ()

    def sampling_covariance(
        self, x: Floats, fit: robfw.Fit, *, errors: ErrorKind = "auto"
    ) -> robfw.Covariance | None:
        return self._sandwich(x, fit) if errors in ("auto", "sandwich") else None

    @abstractmethod
    def _sandwich(self, x: Floats, fit: robfw.Fit) -> robfw.Covariance: ...


class Mean(_Location):
    """The mean, with the sample covariance."""

    name = "mean"

    def auxiliary_parameters(self) -> tuple[str, ...]:
        return ("scatters",)

    def fit(self, x: Floats, _: object) -> robfw.Fit:
        center, scatter = mean_and_covariance(x, len(x) - 1 or 1)
        return robfw.Fit(centers=center[None], scatters=scatter[None])

    def breakdown_bounds(self, question: robfw.BreakdownQuestion, rng: np.random.Generator) -> robfw.Bounds:
        require_criterion(question, "center", "scale")
        return quorum_bounds(question, lambda rows: rows, "one far row moves a mean")

    def estimating_function(self, columns: int) -> robfw.EstimatingFunction:
        return MeanEquations(columns)

    def _sandwich(self, x: Floats, fit: robfw.Fit) -> robfw.Covariance:
        return covariance.of_mean(x, fit)


class _Columnwise(_Location, WithMad):
    """Each column by itself, with its median absolute deviation over 0.6745 as the `scale`."""

    def fit(self, x: Floats, _: object) -> robfw.Fit:
        offsets = x.T.copy()
        offsets.sort()  # which is quicker than a partition about two entries
        medians = middles(offsets).copy()
        offsets -= medians[:, None]
        if known := self.known_scale():
            scales = np.full(len(medians), known)
        else:
            (sizes := np.abs(offsets)).sort()
            scales = middles(sizes) / QUARTILE
        centers, converged = self._centers(medians, offsets, scales)
        return robfw.Fit(centers=centers[None], parameters={"scale": scales}, converged=converged)

    def breakdown_bounds(self, question: robfw.BreakdownQuestion, rng: np.random.Generator) -> robfw.Bounds:
        require_criterion(question, "center", *["scale"] * (self.scale == "mad"))
        if question.criterion != "scale":
            return self._center_bounds(question)
        ties = max(map(most_ties, question.x.T))
        return quorum_bounds(question, _majority, "the MAD's count of ties", Coplanar(ties, ties))

    @abstractmethod
    def _centers(self, medians: Floats, offsets: Floats, scales: Floats) -> tuple[Floats, bool | None]:
        """From each sorted column less its median. They come with whether they converged."""

    @abstractmethod
    def _influence(self, offsets: Floats, scale: float, on_scale: Floats) -> covariance.Influence | None:
        """On a centre, from its column less that centre, its scale and the influence on that scale."""

    def _sandwich(self, x: Floats, fit: robfw.Fit) -> robfw.Covariance:
        return covariance.of_columns(x, fit, self.known_scale() is None, self._influence)

    def _center_bounds(self, question: robfw.BreakdownQuestion) -> robfw.Bounds:
        return quorum_bounds(question, _majority, "the median's count (Donoho and Huber 1983)")


class Median(_Columnwise):
    """Each column's median, with its MAD."""

    name = "median"

    def estimating_function(self, columns: int) -> robfw.EstimatingFunction:
        return ColumnEquations(columns, self.known_scale())

    def _centers(self, medians: Floats, offsets: Floats, scales: Floats) -> tuple[Floats, None]:
        return medians, None

    def _influence(self, offsets: Floats, scale: float, on_scale: Floats) -> covariance.Influence | None:
        return covariance.of_median(offsets)


class TrimmedMean(_Columnwise):
    """Each column's mean without its floor(n trim) least and greatest entries, with its MAD."""

    name = "trimmed_mean"

    trim: float = Field(default=0.1, ge=0, lt=0.5, description="the share to trim from each end")

    def estimating_function(self, columns: int) -> robfw.EstimatingFunction:
        return TrimmedMeanEquations(columns, self.known_scale(), self.trim)

    def _cut(self, rows: int) -> int:
        share = as_fraction(self.trim)
        return rows * share.numerator // share.denominator

    def _centers(self, medians: Floats, offsets: Floats, scales: Floats) -> tuple[Floats, None]:
        n, cut = offsets.shape[1], self._cut(offsets.shape[1])
        return medians + np.add.reduce(offsets[:, cut : n - cut], axis=1) / (n - 2 * cut), None

    def _influence(self, offsets: Floats, scale: float, on_scale: Floats) -> covariance.Influence | None:
        return covariance.of_trimmed_mean(offsets, self._cut(len(offsets)))

    def _center_bounds(self, question: robfw.BreakdownQuestion) -> robfw.Bounds:
        return quorum_bounds(question, lambda rows: rows - self._cut(rows), "the trimming count")


class MLocation(_Columnwise, WithLoss):
    """Each column's M-estimate, with the MAD as its scale (Huber 1964).

    The biweight's is the solution that descent reaches from the median.
    """

    name = "m_location"

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [*super().examples(), {"scale": 1.0}]

    def estimating_function(self, columns: int) -> robfw.EstimatingFunction:
        return MEquations(columns, self.known_scale(), self.tuned_loss())

    def _centers(self, medians: Floats, offsets: Floats, scales: Floats) -> tuple[Floats, bool]:
        for d in (scales == 0).nonzero()[0].tolist():
            warn_of_ties(offsets[d] + medians[d], d, medians[d])
        shifts, converged = columnwise.m_estimates(offsets, scales, self.tuned_loss())
        return medians + shifts, converged

    def _influence(self, offsets: Floats, scale: float, on_scale: Floats) -> covariance.Influence | None:
        return covariance.of_m_estimate(offsets, scale, on_scale, self.tuned_loss())


class Mcd(_Location, Trimming):
    """The minimum covariance determinant: the mean and scatter of the h rows whose covariance has the least.

    Returns
    -------
    `fit` gives a centre, a scatter, and labels with -1 beyond the 97.5% ellipsoid. `objective` is the log
    of that least determinant, with h - 1 as the covariance's divisor.

    References
    ----------
    Rousseeuw (1985), Multivariate estimation with high breakdown point. For reweighting, Lopuhaä (1999).
    """

    name = "mcd"

    def check_shape(self, rows: int, columns: int) -> None:
        require_rows(rows, columns + 1, f"a covariance in {columns} columns needs")

    def fit(self, x: Floats, rng: np.random.Generator) -> robfw.Fit:
        from robfw_builtin.estimators.classical.location.mcd import fit_mcd

        self.check_shape(*x.shape)
        return fit_mcd(x, self.kept(*x.shape), self.reweights(), self.effort, rng)

    def breakdown_bounds(self, question: robfw.BreakdownQuestion, rng: np.random.Generator) -> robfw.Bounds:
        require_criterion(question, "center", "scale")
        p = question.x.shape[1]
        is_point = p == 1 and question.criterion == "center"  # no hyperplane then leads away from the rows
        coplanar = None if is_point else coplanar_rows(question.x, rng, intercept=True)
        return quorum_bounds(question, lambda rows: self.kept(rows, p), "Rousseeuw (1985)", coplanar)

    def estimating_function(self, columns: int) -> robfw.EstimatingFunction:
        return McdEquations(columns, self.alpha, self.reweights())

    def _sandwich(self, x: Floats, fit: robfw.Fit) -> robfw.Covariance:
        return covariance.of_mcd(x, fit, self.reweights())


def _majority(rows: int) -> int:
    return rows // 2 + 1
