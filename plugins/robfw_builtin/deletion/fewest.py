"""The fewest rows, or groups, whose deletion overturns a conclusion: the search, and then the proof."""

import copy
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

import robfw
from robfw import Floats, Ints
from robfw_builtin.deletion.branching import Progress, Proof
from robfw_builtin.deletion.guides import ExactGuide, RefitGuide
from robfw_builtin.deletion.linear import LinearModel
from robfw_builtin.deletion.question import Conclusion, Question
from robfw_builtin.deletion.search import Guide, affordable_fits, in_order, search, smallest_by_trial
from robfw_builtin.deletion.sorting import count_by_sorting
from robfw_builtin.inference import ErrorKind

# Work is counted as `LinearModel.work` counts it.
_SEARCH_WORK = 1.5e9  # for each guide
_PROOF_WORK_PER_ROW = 2e7
_PROOF_WORK = 6e9, 2.4e10  # the least and the most
_PATH_POINTS = 20, 200  # likewise
_SMALL_SHARE = 0.05  # of the units: the guides agree on so small a set, so a dear second one is spared
_AGREEMENT = 1e-6  # between the estimator's results and the formulas for least squares


class Path(NamedTuple):
    """The estimate after each of these counts of deletions. NaN marks what is undefined."""

    counts: Ints
    estimates: Floats
    standard_errors: Floats


class Deletion:
    """A set whose deletion overturns a conclusion, as confirmed by the estimator's own refit.

    Attributes
    ----------
    count
        Its rows, or its groups. It is 0 if there was nothing to overturn, and None if no set was found.
    lower_count
        No smaller set does it. It is None until `proved`, and where there is no proof.
    steps
        The positions of the rows of each unit, in the order of deletion. `rows` has them all.
    estimate
        The parameter without those rows.
    """

    def __init__(self, question: Question) -> None:
        self._question, self._refits = question, dict[frozenset[int], float]()
        self._model = _exact_model(question)
        self.lower_count: int | None = None
        self._sorted_bound, self._is_sorted = 1, False
        self._deleted = self._searched() if question.margin(question.whole) > 0 else []

    @property
    def count(self) -> int | None:
        return None if self._deleted is None else len(self._deleted)

    @property
    def fractional_count(self) -> float | None:
        """`count`, with the last unit counted only for the share of its effect that is needed."""
        if not (deleted := self._deleted):
            return self.count
        question = self._question
        before, after = (question.margin(question.refit(each)) for each in (deleted[:-1], deleted))
        return len(deleted) - 1 + (before / (before - after) if before > 0 else 1.0)

    @property
    def is_impossible(self) -> bool:
        """Whether it is proved that no set at all overturns the conclusion."""
        return (self.lower_count or 0) > self._question.unit_count

    @property
    def steps(self) -> list[Ints]:
        units = self._question.units
        members = np.split(np.argsort(units, kind="stable"), np.cumsum(np.bincount(units)))
        return [members[unit] for unit in self._deleted or ()]

    @property
    def rows(self) -> Ints:
        return np.concatenate([np.arange(0), *self.steps])

    @property
    def estimate(self) -> float:
        return self._refits[frozenset(self._deleted)] if self._deleted else self._question.whole.estimate

    @np.errstate(all="ignore")
    def path(self, *, errors: bool = True) -> Path:
        """The estimate as the units go one by one. A long path is thinned."""
        question, deleted = self._question, self._deleted or []
        model = self._model if self._model and self._model.has_errors else None
        fits = _SEARCH_WORK / model.work() if model else affordable_fits(question.sample) / 4
        points = min(len(deleted) + 1, int(np.clip(fits, *_PATH_POINTS)))
        counts = np.linspace(0, len(deleted), points).round().astype(np.int64)

        def after(count: int) -> tuple[float, float]:
            if model:
                fit = model.fit(np.array([deleted[:count]], dtype=np.int64))
                return question.sign * fit.estimate[0], fit.error[0]
            refit = question.refit(deleted[:count], with_error=errors) or question.refit(deleted[:count])
            return (refit.estimate, refit.error) if refit else (math.nan, math.nan)

        return Path(counts, *np.transpose([after(count) for count in counts]))

    def proved(self, progress: Progress | None = None, effort: float = 1.0) -> Self:
        """A copy with `lower_count`, if the estimator is least squares, and with any smaller set that is met.

        Parameters
        ----------
        progress
            It is called now and then with the share of the work that is spent, `lower_count` and `count`.
        effort
            Multiplies the work that is allowed. The result does not depend on the machine's speed.
        """
        other = copy.copy(self)
        if self._model is None or self._deleted == []:
            other.lower_count = int(self._deleted != []) if self._question.is_least_squares else None
            return other
        budget = effort * np.clip(_PROOF_WORK_PER_ROW * len(self._question.units), *_PROOF_WORK)
        proof = Proof(self._model, self._deleted, self._confirms, float(budget), progress)
        with np.errstate(all="ignore"):
            proof.lower = self._sorted_bound
            if not self._is_sorted:
                proof.run()
            if proof.best is not self._deleted and proof.best:
                other._deleted = self._ordered(next(self._guides()), proof.best)
        other.lower_count = min(proof.lower, proof.upper)
        if progress:
            progress(1.0, other.lower_count, other.count)
        return other

    def __repr__(self) -> str:
        return f"Deletion(count={self.count}, lower_count={self.lower_count})"

    @np.errstate(all="ignore")  # a subset may leave anything undefined, and NaN then says so
    def _searched(self) -> list[int] | None:
        question, model, best = self._question, self._model, None
        if model and question.side <= 0 and (by_sorting := count_by_sorting(model)):
            self._sorted_bound, smallest = by_sorting
            # A tie at 0 leaves a gap of one. A wider one comes from rounding, beside a far outlier.
            is_close = (len(smallest) if smallest else question.unit_count + 1) <= self._sorted_bound + 1
            if is_close and not question.side and (smallest is None or self._confirms(smallest)):
                self._is_sorted = True
                return smallest and self._ordered(next(self._guides()), smallest)
        if model is None and question.column >= 0:  # what overturns least squares may overturn it too
            lead = search(ExactGuide(LinearModel(question), 1, _SEARCH_WORK / 3), lambda _: True, None)
            best = lead if lead and self._confirms(lead) else None
        for guide in self._guides():
            best = search(guide, self._confirms, best)
            if best and guide.fits_left < 0 and len(best) < _SMALL_SHARE * question.unit_count:
                break
        if model is None:
            below = question.unit_count if best is None else len(best)
            best = smallest_by_trial(question.unit_count, below, guide.fits, self._confirms) or best
            if best is None and question.column >= 0:  # further on least squares' path, past any exact fits
                leader, tries = ExactGuide(LinearModel(question), 1, _SEARCH_WORK / 3), itertools.count()
                best = search(leader, lambda each: next(tries) < guide.fits and self._confirms(each), None)
        return best and self._ordered(guide, best)

    def _guides(self) -> Iterator[Guide]:
        if self._model is None:
            yield RefitGuide(self._question, affordable_fits(self._question.sample))
        else:
            yield from (ExactGuide(self._model, power, _SEARCH_WORK) for power in (1, 0))

    def _ordered(self, guide: Guide, deleted: list[int]) -> list[int]:
        return ordered if self._confirms(ordered := in_order(guide, deleted)) else deleted

    def _confirms(self, deleted: list[int]) -> bool:
        if (key := frozenset(deleted)) not in self._refits:
            refit = self._question.refit(deleted)
            self._refits[key] = refit.estimate if refit and self._question.margin(refit) < 0 else math.nan
        return not math.isnan(self._refits[key])


def fewest_deletions(
    estimator: robfw.Estimator,
    sample: robfw.Sample | ArrayLike,
    parameter: str,
    *,
    criterion: Conclusion = "sign",
    errors: ErrorKind = "auto",
    by: ArrayLike | None = None,
    rng: int = 0,
) -> Deletion:
    """Search for the fewest rows whose deletion overturns a conclusion about one parameter.

    Parameters
    ----------
    estimator, sample
        Any estimator whose parameters keep their names from fit to fit. The sample's groups, if it has
        any, are the clusters of the standard errors.
    parameter
        Its stored name, such as "slope[0]", or the name of a slope's column.
    criterion
        "sign": the estimate takes the other sign. "significance": it is no longer significant at 5% with
        its present sign. "reversal": it is significant with the other.
    errors
        The kind of standard error, as for `covariance_of`.
    by
        A label for each row. Rows with one label are deleted together, and count as one.
    rng
        The seed of every fit.

    Returns
    -------
    The smallest set that was found. Its method `proved` adds the lower bound.
    """
    sample = sample if isinstance(sample, robfw.Sample) else robfw.Sample(x=sample)
    return Deletion(Question(robfw.estimator(estimator), sample, parameter, criterion, errors, by, rng))


@np.errstate(all="ignore")
def _exact_model(question: Question) -> LinearModel | None:
    """If the estimator declares that it is least squares, and the formulas give its estimate and error."""
    if not question.is_least_squares or question.column < 0:
        return None
    model = LinearModel(question)
    gap = abs(model.whole.margin[0] - question.margin(question.whole))
    size, doubt = abs(question.whole.estimate), model.whole.doubt[0]
    agrees = doubt < size and gap <= _AGREEMENT * size + doubt
    return model if agrees and (model.has_errors or not question.side) else None
