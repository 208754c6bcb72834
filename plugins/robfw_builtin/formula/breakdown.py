"""The fewest deletions that overturn a term, in the data's own labels."""

from collections.abc import Callable
from typing import Any, Self

import pandas as pd

import robfw
from robfw_builtin.deletion import Deletion, fewest_deletions
from robfw_builtin.formula.model import Model

GOALS = {
    "sign": "change the sign of {}",
    "significance": "end the significance of {}",
    "reversal": "make {} significant with the opposite sign",
}


class Breakdown:
    """What `Regression.breakdown` returns.

    Attributes
    ----------
    count
        The fewest rows, or groups, that were found to do it. It is None if no set was found, and 0 if there
        is nothing to overturn.
    lower_count
        It is proved that fewer cannot do it. None where there is no proof.
    rows, positions
        The index labels of the rows to delete, and their positions in the data, for an index with repeats.
    groups
        With `by`, the labels of the groups to delete.
    estimate
        The term's, from a refit without those rows.
    """

    def __init__(
        self, model: Model, term: str, criterion: str, labels: "pd.Series[Any] | None", found: Deletion
    ) -> None:
        self.term, self.criterion, self.deletion, self._model, self._labels = (
            term,
            criterion,
            found,
            model,
            labels,
        )
        self.count, self.lower_count, self.estimate = found.count, found.lower_count, found.estimate
        self.rows, self.positions = model.index[found.rows].tolist(), model.terms.rows[found.rows].tolist()
        self.groups = None if labels is None else labels.iloc[[step[0] for step in found.steps]].tolist()

    @classmethod
    def search(
        cls,
        model: Model,
        estimator: robfw.Estimator,
        term: str,
        criterion: Any,
        by: Any,
        errors: Any,
        seed: int,
    ) -> Self:
        name, labels = model.stored_name(term), None if by is None else model.groups(by)
        groups = None if labels is None else pd.factorize(labels)[0]
        try:
            found = fewest_deletions(
                estimator, model.sample, name, criterion=criterion, errors=errors, by=groups, rng=seed
            )
        except robfw.NotApplicable as error:
            raise robfw.InputError(f"{term}: {error}") from None
        return cls(model, term, criterion, labels, found)

    def proved(
        self, progress: Callable[[float, int, int | None], None] | None = None, effort: float = 1
    ) -> Self:
        """The same with a lower bound, and perhaps a smaller set. More `effort` may close their gap."""
        found = self.deletion.proved(progress=progress, effort=effort)
        return type(self)(self._model, self.term, self.criterion, self._labels, found)

    def __repr__(self) -> str:
        noun, goal = "rows" if self._labels is None else "groups", GOALS[self.criterion].format(self.term)
        if self.count == 0:
            return f"No deletion is needed to {goal}."
        if self.count is None:
            return f"No set of {noun} {'can' if self.deletion.is_impossible else 'was found to'} {goal}."
        bound = "There is no proof that fewer cannot."
        if self.lower_count:
            bound = (
                "Fewer cannot."
                if self.lower_count == self.count
                else f"Fewer than {self.lower_count:,} cannot."
            )
        deleted = str(self.groups or self.rows)
        deleted = deleted if len(deleted) < 200 else f"{deleted[:200]} ...]"
        return f"Deleting {self.count:,} of the {noun} can {goal}. {bound}\n{noun}: {deleted}"
