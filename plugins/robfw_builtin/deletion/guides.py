"""What predicts each unit's effect: exact formulas, the estimator's influence, or refits."""

from collections.abc import Sequence

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.deletion.linear import LinearModel
from robfw_builtin.deletion.question import Question, Refit, failures_ignored
from robfw_builtin.deletion.search import Assessment, Guide, predicted_way
from robfw_builtin.inference.differences import natural_units
from robfw_builtin.numerics.newton import moved, negative_inverse
from robfw_builtin.theory.function import checked_psi, reported_at, theta_of

_PASSES = 3  # along the predicted way, that the fits must last for if each step measures effects afresh
_FEWEST_STEPS = 20
_PROBED_SHARE = 0.02  # of the units, deleted to see whether a ranking points the right way
_JACOBIAN_SHARE = 0.03  # of the units, after whose deletion the Jacobian is worked out again
_SMOOTHING_STEP = 0.25  # in the parameters' units: wide enough to see the density where psi jumps


class ExactGuide(Guide):
    """For least squares. The margin is multiplied by u'u to this power.

    At 1 the units' effects nearly add up. At 0 it follows the estimate, and so rows of great leverage.
    """

    def __init__(self, model: LinearModel, power: int, work: float) -> None:
        super().__init__(work / model.work(2))
        self._model, self._power = model, power

    def assess(self, deleted: Sequence[int]) -> Assessment | None:
        self.fits_left -= 1
        fit = self._model.fit(np.array([deleted], dtype=np.int64))
        if not np.isfinite(margin := float(fit.margin[0] * fit.uu[0] ** self._power)):
            return None
        margins, uu = fit.toggled()
        gains = np.nan_to_num(margin - margins * uu**self._power)
        gains[list(deleted)] *= -1
        return Assessment(margin, bool(fit.is_overturned[0]), gains)


class RefitGuide(Guide):
    """For any estimator. Without an estimating function, it measures the effects by leaving units out."""

    def __init__(self, question: Question, fits: float) -> None:
        super().__init__(fits)
        self._question, self._responses = question, dict[tuple[int, bytes], Floats]()
        self._has_influence = self._influence([], question.whole) is not None
        self._gains, self._remeasured = np.zeros(question.unit_count), 0
        if not self._has_influence:
            self._gains = self._first_gains()
            way = predicted_way(np.sort(self._gains)[::-1], question.margin(question.whole))
            self._remeasured = min(int(fits / max(_PASSES * way, _FEWEST_STEPS)), question.unit_count)
            self.fits = self.fits_left = fits / (self._remeasured + 1)

    def assess(self, deleted: Sequence[int]) -> Assessment | None:
        question, self.fits_left = self._question, self.fits_left - 1
        if np.isnan(margin := question.margin(refit := question.refit(deleted))) or refit is None:
            return None
        if not self._has_influence:
            left = np.setdiff1d(np.arange(question.unit_count), deleted)
            for unit in left[np.argsort(-self._gains[left])[: self._remeasured * (margin >= 0)]].tolist():
                self._gains[unit] = np.nan_to_num(margin - question.margin(question.refit([*deleted, unit])))
        elif (influence := self._influence(deleted, refit)) is not None:
            self._gains = question.sign * influence
            if question.side:  # a unit takes its share of the sandwich with it
                shares = influence**2 / (np.delete(influence, deleted) ** 2).sum()
                threshold = question.sign * refit.estimate - margin
                self._gains -= threshold * (1 - np.sqrt(1 - shares.clip(max=1)))
        return Assessment(margin, margin < 0, np.nan_to_num(self._gains))

    def _influence(self, deleted: Sequence[int], refit: Refit) -> Floats | None:
        """What each unit adds to the estimate, to the first order, whether or not it is deleted."""
        question = self._question
        x, is_kept = question.sample.x[:, refit.columns], ~np.isin(question.units, deleted)
        weights = np.ones(len(x)) if question.sample.row_weights is None else question.sample.row_weights
        with failures_ignored():
            if (function := question.estimator.estimating_function(x.shape[1])) is None:
                return None
            function = function.tuned_to(x[is_kept])
            function.check(theta := theta_of(function, refit.fit))
            # The Jacobian costs more than a fit, and changes slowly.
            key = int(len(deleted) / (_JACOBIAN_SHARE * question.unit_count)), refit.columns.tobytes()
            if key not in self._responses:
                self._responses[key] = _response(function, x, weights * is_kept, theta, refit.parameter)
            by_row = weights * (checked_psi(function, x, theta) @ self._responses[key])
            return np.bincount(question.units, by_row).astype(np.float64)
        return None

    def _first_gains(self) -> Floats:
        """By leaving each unit out or, if they are too many, from the ranking that does best in a trial."""
        question, count = self._question, self._question.unit_count
        whole = question.margin(question.whole)
        if count <= self.fits:
            return np.nan_to_num([whole - question.margin(question.refit([unit])) for unit in range(count)])
        x = np.nan_to_num(question.sample.x - np.nanmedian(question.sample.x, axis=0))
        rankings = [np.bincount(question.units, column) for column in x.T]
        if question.column >= 0:
            model = LinearModel(question)
            fit = model.whole
            rankings = [
                model.by_unit @ (fit.u[0] * each) for each in (fit.residuals[0], np.sign(fit.residuals[0]))
            ]
        best, most = np.zeros(count), 0.0
        for ranking in [*rankings, *np.negative(rankings)]:
            top = np.argsort(-ranking)[: int(_PROBED_SHARE * count) + 1]
            if (gain := whole - question.margin(question.refit(top.tolist()))) > most and ranking[
                top
            ].sum() > 0:
                best, most = ranking * gain / ranking[top].sum(), gain
        return best


def _response(
    function: robfw.EstimatingFunction, x: Floats, weights: Floats, theta: Floats, name: str
) -> Floats:
    """How this parameter answers to each column of one row's psi."""
    units = natural_units(function, x, theta) if (own := function.units(theta)) is None else own
    reported, gradients, _ = reported_at(function, theta, units)
    slopes = []
    for j, step in enumerate(_SMOOTHING_STEP * units):
        above, below = (checked_psi(function, x, moved(theta, j, each)) for each in (step, -step))
        slopes.append(weights @ (above - below) / (2 * step))
    return np.asarray(
        gradients[list(reported).index(name)] @ negative_inverse(np.column_stack(slopes), units)
    )
