"""Telling the caller of `fit` that its scale is 0, and which columns or ties are the cause."""

import inspect
import warnings

import numpy as np

import robfw
from robfw import Floats, Ints

_MOST_NAMED = 5  # columns in one list
_NEGLIGIBLE = 1e-9  # a slope, between columns in their typical sizes, that is only rounding


def warn_of_regression(x: Floats, on_it: Ints, *, flags: bool) -> None:
    """`on_it` are the rows on the hyperplane."""
    last = x.shape[1] - 1
    cause = f"the response, {robfw.column_name(last)}, is {_relation(x[on_it], last, np.arange(last))}"
    _warn(x, on_it, cause, "The scale is 0", flags)


def warn_of_scatter(x: Floats, on_it: Ints, spanning: Ints) -> None:
    """`on_it` are the rows in a flat, where the `spanning` columns determine the others."""
    others = np.setdiff1d(np.arange(x.shape[1]), spanning)
    causes = [f"{robfw.column_name(d)} is {_relation(x[on_it], d, spanning)}" for d in others]
    _warn(x, on_it, _listed(causes, "; "), "The scatter is singular", True)


def warn_of_ties(column: Floats, d: int, value: float) -> None:
    cause, tied = f"{robfw.column_name(d)} is {value:g}", np.flatnonzero(column == value)
    _warn(column[:, None], tied, cause, "Its MAD is 0, so the estimate is that value", False)


def _relation(rows: Floats, d: int, candidates: Ints) -> str:
    """What column d is in these rows: a number, or a function of some of the candidates."""
    from robfw_builtin.estimators.classical.subsets.design import LOOSE_ROUNDING, Design

    if not np.ptp(rows[:, d]):
        return f"{rows[0, d]:g}"
    design = Design(rows[:, [*candidates, d]], intercept=True, response=True, rounding=LOOSE_ROUNDING)
    effects = np.abs(design.regression(np.ones(len(rows))).slopes) * design.units[:-1]
    names = [robfw.column_name(each) for each in candidates[effects > _NEGLIGIBLE * design.units[-1]]]
    return f"a linear function of {_listed(names, ' and ')}" if names else "constant but for rounding"


def _listed(items: list[str], separator: str) -> str:
    if len(items) > _MOST_NAMED:
        items = [*items[: _MOST_NAMED - 1], f"{len(items) - _MOST_NAMED + 1} more"]
    return separator.join(items)


def _warn(x: Floats, on_it: Ints, cause: str, effect: str, flags: bool) -> None:
    sentences = [f"exact fit: in {len(on_it)} of the {len(x)} rows, {cause}"]
    copies = np.count_nonzero((x[on_it] == np.median(x[on_it], axis=0)).all(axis=1))
    if x.shape[1] > 1 and 2 * copies > len(on_it):
        sentences.append(f"Of those rows, {copies} are identical")
    sentences.append(effect + ", and every other row is flagged" * (flags and len(on_it) < len(x)))
    frame, level = inspect.currentframe(), 1  # the warning belongs to the line that called `fit`
    while frame and str(frame.f_globals.get("__name__")).startswith(("robfw.", "robfw_builtin.")):
        frame, level = frame.f_back, level + 1
    warnings.warn(". ".join(sentences) + ".", robfw.ExactFitWarning, stacklevel=level)
