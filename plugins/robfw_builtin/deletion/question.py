"""A conclusion about one parameter, and the refit that says whether it survives a deletion."""

import contextlib
import difflib
import warnings
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

import robfw
from robfw import Floats, Ints
from robfw_builtin.estimators.classical.subsets.design import independent_columns
from robfw_builtin.inference import ErrorKind, covariance_of
from robfw_builtin.problems.parameters import entries

Flags: TypeAlias = NDArray[np.bool_]
Conclusion: TypeAlias = Literal["sign", "significance", "reversal"]

_TEST_LEVEL = 0.05
_SIDES = {"sign": 0, "significance": 1, "reversal": -1}


def critical_value(freedom: ArrayLike) -> Floats:
    """Of the two-sided t test."""
    distinct, places = np.unique(freedom, return_inverse=True)
    return np.asarray(stdtrit(distinct, 1 - _TEST_LEVEL / 2)[places])


@contextlib.contextmanager
def failures_ignored() -> Iterator[None]:
    """Any estimator may fail or warn on few rows, in its own way. The user never gave those samples."""
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception):
        yield


class Refit(NamedTuple):
    estimate: float
    error: float  # NaN if it was not asked for, or there is none
    freedom: float
    fit: robfw.Fit
    columns: Ints  # those of the sample that were fitted
    parameter: str  # its name among them


class Question:
    """Which units, the rows or else the groups of `by`, must go for this conclusion to fall?

    With the estimate's sign taken as positive, it falls once the estimate is below `side` critical values
    times its standard error.
    """

    def __init__(
        self,
        estimator: robfw.Estimator,
        sample: robfw.Sample,
        parameter: str,
        criterion: Conclusion,
        errors: ErrorKind,
        by: ArrayLike | None,
        seed: int,
    ) -> None:
        for what, word, known in ("criterion", criterion, _SIDES), ("errors", errors, get_args(ErrorKind)):
            if word not in known:
                raise robfw.InputError(f"{what} cannot be {word!r}, only {', '.join(known)}")
        self.estimator, self.sample, self.errors, self._seed = estimator, sample, errors, seed
        self.side = _SIDES[criterion]
        units = None if by is None else robfw.Sample(x=np.zeros(len(sample.x)), groups=by).groups
        self.units: Ints = np.arange(len(sample.x)) if units is None else units
        self.unit_count = int(self.units.max()) + 1

        self.is_least_squares = bool(getattr(type(estimator), "is_least_squares", False))
        fit = self._fit(sample)
        self.has_intercept = "intercept" in fit.parameters
        self.parameter = _stored_name(parameter, fit, sample.columns)
        everything = np.arange(sample.x.shape[1])
        terms = ["intercept"] * self.has_intercept + [f"slope[{j}]" for j in everything[:-1]]
        is_term = robfw.problem_of(estimator).has_response and self.parameter in terms
        self.column = terms.index(self.parameter) if is_term and "missing" not in sample.features else -1
        """The term's place in `design`, or -1 if the parameter is no regression coefficient."""
        if self.column >= 0 and self._needed_carriers(sample.x[:, :-1]) != everything[:-1].tolist():
            self.column = -1  # an estimator that takes collinear carriers, as ridge does, needs none dropped
        self.whole = self._described(sample, fit, everything, self.parameter, bool(self.side))
        if self.side and not np.isfinite(self.whole.error):
            raise robfw.NotApplicable(f"{parameter} has no standard error, so it has no significance to lose")
        self.sign = -1.0 if self.whole.estimate < 0 else 1.0

    def design(self) -> Floats:
        """The carriers as rows, after the constant if there is one."""
        return np.vstack([np.ones((int(self.has_intercept), len(self.units))), self.sample.x[:, :-1].T])

    def margin(self, refit: Refit | None) -> float:
        """Negative if the conclusion has fallen, and NaN if it is undefined."""
        if refit is None:
            return np.nan
        threshold = self.side * float(critical_value(refit.freedom)) * refit.error if self.side else 0.0
        return self.sign * refit.estimate - threshold

    def refit(self, deleted: ArrayLike, *, with_error: bool = False) -> Refit | None:
        """The estimator's own, without these units. None if that fails, or leaves the term undefined."""
        sample, name = self.sample, self.parameter
        rows, columns = np.flatnonzero(~np.isin(self.units, deleted)), np.arange(sample.x.shape[1])
        if sample.row_weights is not None:
            rows = rows[sample.row_weights[rows] > 0]
        if not len(rows):
            return None
        sample = sample.take(rows)
        if self.column >= 0:
            if (carriers := self._needed_carriers(sample.x[:, :-1])) is None:
                return None
            if len(carriers) < len(columns) - 1:
                columns = np.array([*carriers, columns[-1]])
                sample = _with_columns(sample, columns)
                if name != "intercept":
                    name = f"slope[{carriers.index(self.column - self.has_intercept)}]"
        if self.is_least_squares and len(rows) == len(columns) - 1 + self.has_intercept and not self.side:
            sample = sample.take(np.tile(np.arange(len(rows)), 2))  # the same fit, with rows for a scale
        with failures_ignored():
            return self._described(sample, self._fit(sample), columns, name, with_error or bool(self.side))
        return None

    def _needed_carriers(self, carriers: Floats) -> list[int] | None:
        """Without those that the others span, as the dummy of a lost level. None if they span the term."""
        if self.parameter == "intercept":
            *needed, last = independent_columns(np.c_[carriers, np.ones(len(carriers))], intercept=False)
            return needed if last == carriers.shape[1] else None
        term = self.column - self.has_intercept
        order = [*range(term), *range(term + 1, carriers.shape[1]), term]
        needed = [order[j] for j in independent_columns(carriers[:, order], intercept=self.has_intercept)]
        return sorted(needed) if term in needed else None

    def _fit(self, sample: robfw.Sample) -> robfw.Fit:
        if sample.groups is not None and "groups" not in robfw.accepted_by(self.estimator):
            sample = _with_columns(sample, np.arange(sample.x.shape[1]), groups=None)  # they are the errors'
        return self.estimator.fit(sample, self._seed)

    def _described(
        self, sample: robfw.Sample, fit: robfw.Fit, columns: Ints, name: str, with_error: bool
    ) -> Refit:
        error = freedom = np.nan
        if with_error:
            covariance = covariance_of(self.estimator, sample, fit, errors=self.errors).select([name])
            error, freedom = covariance.standard_errors[0], covariance.degrees_of_freedom[0]
        return Refit(entries(fit.parameters)[name], float(error), float(freedom), fit, columns, name)


def _stored_name(parameter: str, fit: robfw.Fit, columns: robfw.Columns) -> str:
    """A slope may also go by its column's name, as `dose` or `slope[dose]`."""
    known = {name: name for name in entries(fit.parameters)}
    for index, name in enumerate(columns.names or ()):
        if (stored := f"slope[{index}]") in known:
            known = {name: stored, f"slope[{name}]": stored} | known
    if "intercept" in known:
        known.setdefault("Intercept", "intercept")
    if parameter not in known:
        nearest = ", ".join(difflib.get_close_matches(parameter, known, cutoff=0))
        raise robfw.InputError(f"the fit has no parameter {parameter!r}. The nearest are {nearest}.")
    return known[parameter]


def _with_columns(sample: robfw.Sample, chosen: Ints, **changes: Any) -> robfw.Sample:
    names, kinds = sample.columns.names, sample.columns.kinds
    columns = robfw.Columns(names and tuple(names[j] for j in chosen), tuple(kinds[j] for j in chosen))
    rest: dict[str, Any] = {"row_weights": sample.row_weights, "groups": sample.groups} | changes
    return robfw.Sample(x=sample.x[:, chosen], columns=columns, missing="missing" in sample.features, **rest)
