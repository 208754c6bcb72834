"""A table of one quantity, for a paper or for a program."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from robfw.plugin.errors import InputError, suggest
from robfw.report import typesetting
from robfw.report.cells import Sheet, make_sheet
from robfw.report.comparison import Ranking, rank
from robfw.report.factors import Wording
from robfw.report.formats import as_csv, as_json
from robfw.report.levels import FIT_SECONDS
from robfw.report.pivot import Pivot, for_programs, for_readers
from robfw.report.stored import Mean, StoredExperiment
from robfw.store.query import Rows

if TYPE_CHECKING:
    from pandas import DataFrame

_MOST_DECIMALS = 17


class Table:
    """What `Results.table` returns. It prints as plain text, and a notebook shows it as HTML.

    References
    ----------
    The manual's page docs/guides/reports.md.
    """

    def __init__(
        self,
        stored: StoredExperiment,
        quantity: str,
        means: Sequence[Mean],
        rows: Sequence[str] = (),
        columns: Sequence[str] = ("estimator",),
        *,
        wording: Wording | None = None,
        digits: int | None = None,
        errors: bool = True,
        bold: bool = True,
        notes: bool = True,
    ) -> None:
        if digits is not None and not 0 <= digits <= _MOST_DECIMALS:
            raise InputError(f"digits must be from 0 to {_MOST_DECIMALS}, not {digits}")
        self._stored, self._means, self._sides = stored, means, (rows, columns)
        self._quantity = stored.stored_name(quantity)
        self._pivot, self._wording = for_readers(means, rows, columns), wording or Wording()
        self._digits, self._errors, self._bold, self._notes = digits, errors, bold, notes

    @property
    def notice(self) -> str:
        """How far the run has come, or nothing if it is finished."""
        progress = self._stored.progress
        words = "The run is {state}: this table has {done:,} of its {trials:,} trials.".format(**progress)
        return "" if progress["state"] == "finished" else words

    def to_latex(self) -> str:
        """A `tabular` with the rules of the package booktabs, and its note."""
        return typesetting.latex(self._shown)

    def to_markdown(self) -> str:
        """A table with pipes, and its note."""
        return typesetting.markdown(self._shown)

    def to_html(self, most_rows: int | None = None) -> str:
        """A `table` element with up to so many rows, and its note."""
        return typesetting.html_table(self._shown, most_rows)

    def to_csv(self) -> str:
        """Each number in a column of its own, with every digit. Levels go by their names in the views."""
        return as_csv(*self._numbers.as_numbers())

    def to_json(self) -> str:
        """The rows of `to_csv`, as objects."""
        return as_json(*self._numbers.as_numbers())

    def to_frame(self) -> "DataFrame":
        """The columns of `to_csv`, and whether each mean is among the best if any is."""
        columns, rows = self._numbers.as_numbers(self.ranking.best)
        return Rows(columns, list(map(tuple, rows))).as_frame()

    def __len__(self) -> int:
        return len(self._pivot.rows)

    def __repr__(self) -> str:
        return typesetting.plain_text(self._shown)

    def _repr_html_(self) -> str:
        return self.to_html()

    @cached_property
    def ranking(self) -> Ranking:
        return rank(self._stored.store, self._quantity, self._means) if self._bold else Ranking(None)

    @cached_property
    def _shown(self) -> Sheet:
        sheet = make_sheet(
            self._pivot, self._quantity, self.ranking, self._wording, digits=self._digits, errors=self._errors
        )
        if self._notes:
            return replace(sheet, remarks=[*sheet.remarks, self.notice])
        return replace(sheet, legend="", rule="", remarks=[])  # a letter is never left without its footnote

    @property
    def _numbers(self) -> Pivot:
        return for_programs(self._means, *self._sides, self._stored.unsettled_kinds)


def find_quantity(
    experiments: Sequence[StoredExperiment], quantity: str, measure: str | None = None
) -> tuple[StoredExperiment, list[Mean]]:
    """The one experiment that has it, and its means from all the measures that give it, or from this one."""
    names = {each: each.stored_name(quantity) for each in experiments}
    having = [each for each in experiments if any(name == names[each] for _, name in each.by_quantity)]
    store = experiments[0].store
    if not having and quantity == FIT_SECONDS:
        raise InputError(
            f"{store} has no fitting times. A fit is timed when a measure such as accuracy asks for it, "
            "and the first release timed none."
        )
    if not having:
        known = [name for each in experiments for _, name in each.by_quantity]
        known += [m.shown for each in experiments for m in each.means if "[" in (m.quantity or "")]
        raise InputError(f"{store} has no quantity named {quantity!r}. {suggest(quantity, known)}")
    if len(having) > 1:
        listed = ", ".join(each.name for each in having)
        raise InputError(f"several experiments have {quantity}: {listed}. Choose one with --experiment.")
    [stored] = having
    own = (m for (_, name), each in stored.by_quantity.items() if name == names[stored] for m in each)
    means = stored.in_order([m for m in own if quantity in (m.quantity, m.shown) or m.quantity is None])
    chosen = [m for m in means if measure in (None, m.levels["measure"].label, m.levels["measure"].name)]
    if not chosen:
        offered = (each.levels["measure"].name for each in means)
        raise InputError(f"no measure named {measure!r} gives {quantity}. {suggest(str(measure), offered)}")
    return stored, chosen
