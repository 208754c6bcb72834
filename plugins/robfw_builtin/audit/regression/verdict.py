"""What it takes to overturn one term, and the few lines that say so."""

import numpy as np

from robfw_builtin.audit.phrases import count, listing, named, share
from robfw_builtin.deletion import normal_counts
from robfw_builtin.formula.breakdown import Breakdown
from robfw_builtin.formula.result import Regression
from robfw_builtin.formula.summary import number, p_value

LEVEL = 0.05
_MOST_NAMED = 8  # rows or groups, in a verdict


class TermAudit:
    """One term's audit. It has no searches if the term has no standard error, as in a degenerate fit.

    Attributes
    ----------
    sign, significance, reversal
        Each is a `Breakdown`, or None. `significance` is None for a term that is not significant.
    usual
        What Normal samples of this size and t value need for the sign.
    is_fragile
        Whether the sign needs clearly fewer deletions than that.
    """

    def __init__(self, result: Regression, term: str, by: str | None, row_word: str) -> None:
        self.term, self._result, self._by, self._row_word = term, result, by, row_word
        self.sign: Breakdown | None = None
        self.significance: Breakdown | None = None
        self.reversal: Breakdown | None = None
        if term in result.undefined:
            return
        self.sign, self.reversal = (result.breakdown(term, c, by, prove=False) for c in ("sign", "reversal"))
        if result.pvalues[term] < LEVEL:
            self.significance = result.breakdown(term, "significance", by, prove=False)
        groups = None if by is None else result.model.groups(by).factorize()[0]
        self._units = result.nobs if groups is None else int(groups.max()) + 1
        design = np.c_[
            np.ones((result.nobs, int(result.model.terms.formula.has_intercept))), result.sample.x[:, :-1]
        ]
        design = np.roll(design, -list(result.params.index).index(term), axis=1)
        self.usual = normal_counts(result.nobs, len(result.params), result.tvalues[term], groups, design)

    @property
    def is_fragile(self) -> bool:
        return bool(self.sign and self.usual.is_fragile(self.sign.deletion.fractional_count))

    def headline(self) -> str:
        if self.sign is None:
            return f"{self.term} cannot be judged, since it has no standard error."
        if self.sign.count == 0:
            return f"{self.term} is estimated at 0, so it has no sign to change."
        if self.sign.count is None:
            how = "can change" if self.sign.deletion.is_impossible else "was found that changes"
            return f"{self.term}: no deletion {'of whole groups ' * bool(self._by)}{how} its sign."
        few = f"{self.sign.count:,} of the {self._counted(self._units)}"
        if self.is_fragile:
            return f"{self.term} is fragile: its sign rests on {few}."
        return f"{self.term}: deleting {few} changes its sign, which is not unusually few."

    def lines(self) -> list[str]:
        result, term = self._result, self.term
        if self.sign is None:
            return [result.undefined[term]]
        estimate, error, p = result.params[term], result.bse[term], p_value(result.pvalues[term])
        lines = [
            f"The estimate is {number(estimate, error)}, with a {'clustered ' * bool(result.model.cluster)}"
            f"standard error of {number(error)}: {'not ' * (not self.significance)}significant "
            f"at {LEVEL:.0%} (p {p.replace('<', '< ') if '<' in p else f'= {p}'})."
        ]
        if self.sign.count:
            lines += [f"{self._set(self.sign)} {self.bound()}".strip(), self._comparison()]
        effects = {
            "ends its significance": self.significance,
            "makes the opposite sign significant": self.reversal,
        }
        found = [
            f"deleting {self._counted(b.count)} {effect}" for effect, b in effects.items() if b and b.count
        ]
        lines += [f"A search also finds that {', and that '.join(found)}."] * bool(found)
        return lines

    def bound(self) -> str:
        """Nothing until the proof has been tried."""
        if self.sign is None or not self.sign.lower_count or (self.sign.count or 0) < 2:
            return ""
        than = f" than {self.sign.lower_count:,}" * (self.sign.lower_count != self.sign.count)
        return f"It is proved that fewer{than} cannot change it."

    def _set(self, found: Breakdown) -> str:
        assert found.count
        which = named(self._row_word, found.rows, _MOST_NAMED)
        if found.groups:
            which = (
                f"the {count(len(found.rows), 'row')} with {self._by} {listing(found.groups, _MOST_NAMED)}"
            )
        part = share(len(found.rows) / self._result.nobs)
        return f"Without {which} ({part} of the data), its sign changes, to {number(found.estimate)}."

    def _comparison(self) -> str:
        usual, method = self.usual, " with least squares" * (self._result.estimator.name != "least_squares")
        text = f"Normal samples of this size and t value typically need {usual.median:,}{method}"
        if self.is_fragile:
            return f"{text}, and under 5% need so few. So some rows weigh more than the standard error shows."
        if usual.median == 1:
            return f"{text}, so no count would be unusually low."
        return (
            text + f", and under 5% need {usual.fragile_up_to:,} or fewer" * (usual.fragile_up_to > 1) + "."
        )

    def _counted(self, units: int) -> str:
        return count(units, "row" if self._by is None else "group")


def chosen_terms(result: Regression, asked: list[str]) -> list[str]:
    """A term as it is written stands for all its columns, and a column in C() for that term."""
    written = {term: columns for term, columns in result.model.terms.columns.items() if term != "1"}
    chosen = []
    for name in asked:
        bare = "".join(name.split())
        found = [
            columns for term, columns in written.items() if "".join(term.split()) in (bare, f"C({bare})")
        ]
        if name in result.params or not any(found):
            result.model.stored_name(name)  # which says what is wrong with it
            found = [[name]]
        chosen += found[0]
    return list(dict.fromkeys(chosen)) or next(filter(None, written.values()), ["Intercept"])
