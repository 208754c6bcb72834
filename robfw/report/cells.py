"""What a table says, whatever its format: the headings, the rounded cells and the notes."""

import itertools
import math
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from robfw.report.comparison import Ranking
from robfw.report.factors import Wording
from robfw.report.pivot import Key, Pivot
from robfw.report.raised import EXPLANATION, from_error
from robfw.report.rounding import evenly, left_out
from robfw.report.stored import Mean, Slot, declaration


@dataclass(frozen=True)
class Cell:
    mean: str = ""
    error: str = ""
    words: str = ""  # in place of a mean
    mark: str = ""  # of its footnote
    is_best: bool = False


@dataclass(frozen=True)
class Sheet:
    stub: list[str]  # the headings of the rows' factors
    headings: list[Key]  # of each column, from the outermost
    rows: list[tuple[Key, list[Cell]]]
    legend: str
    rule: str  # for the best, or empty
    remarks: list[str]
    footnotes: dict[str, str]
    has_math: bool = False  # whether text between dollar signs is mathematics

    def note(self, best: str = "Bold") -> str:
        return " ".join(filter(None, [self.legend, self.rule and f"{best}: {self.rule}.", *self.remarks]))


def make_sheet(
    pivot: Pivot, quantity: str, ranking: Ranking, wording: Wording, *, digits: int | None, errors: bool
) -> Sheet:
    means = list(pivot.entries.values())
    declared, title = declaration(quantity, means), wording.quantity(quantity, means)
    # With infinities of both signs there are values, and no mean.
    numbers = {m: (math.nan if m.mean is None else m.mean, m.mcse) for m in means if m.replicates}
    is_bounded = math.isfinite(declared.high - declared.low)
    texts = dict(zip(numbers, evenly(list(numbers.values()), digits, is_bounded=is_bounded), strict=True))
    marks: dict[str, str] = {}
    letters = _letters()

    def cell(each: Mean | None) -> Cell:
        if each is None:
            return Cell()
        lacking = "; ".join(filter(None, [lacking_in(each), from_error(each.from_error, each.replicates)]))
        if each not in texts and not (each.failed and each.missing):
            return Cell(words=lacking)
        if lacking and lacking not in marks:
            marks[lacking] = next(letters)
        if each not in texts:
            return Cell(words="no value", mark=marks[lacking])
        mean, error = texts[each]
        return Cell(mean, error * errors, mark=marks.get(lacking, ""), is_best=each in ranking.best)

    rows = [
        (tuple(map(wording.level, row)), [cell(pivot.entries.get((row, key))) for key in pivot.columns])
        for row in pivot.rows
    ]
    factors = [*pivot.row_factors, *pivot.column_factors]
    headings = [
        tuple(wording.condition(*pair, factors) for pair in zip(pivot.column_factors, key, strict=True))
        for key in pivot.columns
    ]
    legend = _legend(title, means)
    if with_errors := [each for each in texts if each.mcse is not None]:
        greatest = texts[max(with_errors, key=lambda each: each.mcse or 0)][1]
        legend += (
            ", with Monte Carlo standard errors in brackets"
            if errors
            else f". The greatest Monte Carlo standard error is {greatest}"
        )
    remarks = [means[0].note, *ranking.gaps, wording.constants(pivot.constants)]
    what = "mean" if means[0].influence is None else "value"
    is_partial = any(each.failed + each.missing for each in texts)
    if any(each.from_error for each in means):
        remarks.append(EXPLANATION)
        remarks += [f"A {what} leaves out the replicates that failed or have no value."] * is_partial
    elif marks:
        remarks.append(f"A {what} leaves out the replicates that its letter counts.")
    return Sheet(
        [wording.factor(factor, factors) for factor in pivot.row_factors],
        [each or (title,) for each in headings],
        rows,
        f"{legend}.",
        ranking.rule() if ranking.best else "",
        remarks,
        {mark: f"{words[0].upper()}{words[1:]}." for words, mark in marks.items()},
        wording.has_math,
    )


def lacking_in(mean: Mean) -> str:
    word = "skipped" if mean.quantity is None else mean.levels["measure"].measure.undefined_means
    word = "missing" if mean.has_unused else word  # the measure's reason would blame the wrong estimator
    return left_out(mean.failed, mean.missing, mean.replicates + mean.failed + mean.missing, word)


def _legend(title: str, means: Sequence[Mean]) -> str:
    if not (sampled := [each for each in means if not each.is_theory]):
        return f"The {title}, from theory"
    counts = [
        each.replicates + each.failed + each.missing
        if isinstance(each.source, Slot) or each.note
        else len(each.source)
        for each in sampled
    ]
    if max(counts) == 1:
        return f"The {title} in one replicate"
    span = " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))
    if not all(each.is_average for each in means):
        return f"The {title}, from {span} replicates{' or from theory' * (len(sampled) < len(means))}"
    return f"The {title}: means of {span} replicates"


def _letters() -> Iterator[str]:
    for length in itertools.count(1):
        yield from map("".join, itertools.product(string.ascii_lowercase, repeat=length))
