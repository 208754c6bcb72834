"""Breakdown as far as an estimator's theory settles it."""

from typing import Any, ClassVar

import robfw
from robfw_builtin.measures.breakdown.base import BreakdownMeasure
from robfw_builtin.measures.breakdown.detector import Detector


class BreakdownBound(BreakdownMeasure):
    """The fewest points that theory leaves possible, and a number that it shows to be enough.

    The bounds hold wherever the points are put, so of the contamination only its mode matters.
    """

    name = "breakdown_bound"
    _role = "breakdown_bound"
    headline = ("lower_count", "upper_count")
    declared_quantities: ClassVar = {
        "lower_count": robfw.Quantity(title="lower bound on the count", low=0),
        "upper_count": robfw.Quantity(title="upper bound on the count", low=0),
        "*": robfw.Quantity(low=0, high=1),
    }
    undefined_means = "unproved"
    applies_contamination = False

    def searches(self) -> dict[str, int]:
        return {"count": 1}

    def check(self, combination: robfw.Combination) -> None:
        super().check(combination)
        if type(combination.estimator).breakdown_bounds is robfw.Estimator.breakdown_bounds:
            raise robfw.NotApplicable("no theorem is known on this estimator's breakdown")

    def evaluate_frozen(self, trial: robfw.Trial, unfrozen: robfw.Trial) -> robfw.Result:
        if (mode := trial.mode) == "other":
            raise robfw.NotApplicable(f"{trial.contamination.name} neither just adds rows nor replaces them")
        # One that was written for the other two modes may take whatever is not one for the other.
        if mode == "delete" and "deletion" not in robfw.accepted_by(trial.estimator):
            raise robfw.NotApplicable(f"no theorem of {trial.estimator.name} covers the deletion of rows")
        # The theorems speak of global optima, and a missed one would raise a lower bound.
        thorough = trial.with_estimator(trial.estimator.more_thorough() or trial.estimator)
        clean, fit, adds = thorough.clean, thorough.clean_fit, mode == "add"
        question = robfw.BreakdownQuestion(
            x=clean.x,
            fit=fit,
            criterion=self.criterion,
            mode=mode,
            left=Detector(thorough, self.criterion, self.components).criterion.at_stake - self.components,
        )
        bounds = thorough.estimator.breakdown_bounds(question, trial.rng)
        if bounds is None:
            raise robfw.NotApplicable(f"{trial.estimator.name} offers no theorem for these settings")

        values: dict[str, float | None] = {}
        searched = any(bound.searched for bound in (bounds.lower, bounds.upper) if bound)
        details: dict[str, Any] = {"optima": "searched" if searched else "proved"}
        details |= {"note": bounds.note} if bounds.note else {}
        if bounds.upper and mode != "delete" and not clean.columns.all_real:
            details["upper_rows"] = "any real rows, which the columns' kinds may rule out"
        for side, bound in ("lower", bounds.lower), ("upper", bounds.upper):
            values[f"{side}_count"] = bound.count if bound else None
            values[side] = bound.count / (len(clean.x) + adds * bound.count) if bound else None
            values[f"{side}_proved"] = int(not bound.searched) if bound else None
            details |= {f"{side}_theorem": bound.theorem} if bound else {}
            details |= dict(bound.witness or {}) if bound else {}
        return robfw.Result(values, details)
