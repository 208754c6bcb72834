"""A regression's table, as text and as HTML."""

import html
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import robfw

_WIDTH = 100
_MOST_LISTED = 12
_LEAST_P = 1e-16  # no model is right enough for a smaller one to mean anything


class Parts(NamedTuple):
    title: str
    above: list[str]
    cells: list[list[str]]  # with the headings first
    below: list[str]


class Summary(str):
    """A regression's table as text, which a notebook shows as HTML."""

    parts: Parts

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        title, above, (heading, *rows), below = self.parts

        def each(tag: str, texts: Iterable[str], style: str = "") -> str:
            return "".join(f"<{tag}{style}>{html.escape(text)}</{tag}>" for text in texts)

        left = ' style="text-align: left"'
        body = "".join(f"<tr>{each('th', row[:1], left)}{each('td', row[1:])}</tr>" for row in rows)
        # The classes keep a notebook from taking a column's $ for mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{each("b", [title])}</p>{each("p", above)}<table>'
            f"<thead><tr>{each('th', heading)}</tr></thead><tbody>{body}</tbody></table>"
            f"{each('p', below)}</div>"
        )


def summarise(result: Any, numbers: robfw.Floats, alpha: float) -> Summary:
    """Of a `Regression`, with a row of `numbers` for each term. What casts doubt on them stands above."""
    freedom = result.covariance.degrees_of_freedom[~np.isnan(numbers[:, 1])]
    statistic = "t" if np.isfinite(freedom).any() else "z"
    ends = (f"{100 * each:.4g}%" for each in (alpha / 2, 1 - alpha / 2))
    cells = [["", "estimate", "std. error", statistic, "p-value", *ends]]
    for term, (estimate, error, t, p, low, high) in zip(
        result.model.stored_names, numbers.tolist(), strict=True
    ):
        if math.isnan(error):
            cells.append([term, number(estimate), "undefined", "", "", "", ""])
        else:
            value, *rest = (number(each, error) for each in (estimate, error, low, high))
            cells.append(
                [term, value, rest[0], f"{t:.2f}" if abs(t) < 1e6 else f"{t:.3g}", p_value(p), *rest[1:]]
            )
    cells = [[robfw.Canvas.text(name), *rest[: None if len(freedom) else 2]] for name, *rest in cells]

    below = []
    if len(freedom):
        span = " to ".join(
            dict.fromkeys(f"{round(each, 1):,.10g}" for each in (freedom.min(), freedom.max()))
        )
        clusters = f" The clusters are the groups of {result.model.cluster}." if result.model.cluster else ""
        degrees = f", with {span} degree{'s' * (span != '1')} of freedom" * (statistic == "t")
        below.append(f"Standard errors: {result.covariance.method}{degrees}.{clusters}")
    if result.scale:
        flagged = np.count_nonzero(result.outliers if result.fit.labels is None else result.fit.labels < 0)
        below.append(f"Scale: {number(result.scale)}. Outliers: {flagged:,} ({flagged / result.nobs:.1%}).")
    below += about_dropped(result)
    parts = Parts(
        about_model(result),
        [about_rows(result), *doubts(result)],
        cells,
        below,
    )
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    table = ("  ".join([name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]) for name, *rest in cells)
    lines = [
        *map(_wrapped, [parts.title, *parts.above]),
        "",
        *map(str.rstrip, table),
        "",
        *map(_wrapped, below),
    ]
    summary = Summary("\n".join(lines).rstrip())
    summary.parts = parts
    return summary


def about_model(result: Any) -> str:
    estimator = result.estimator
    settings = [f"{k}={v!r:.40}" for k, v in estimator if k in estimator.model_fields_set - {"intercept"}]
    return f"{result.model.terms.formula.text}, by {estimator.name}" + f"({', '.join(settings)})" * bool(
        settings
    )


def about_rows(result: Any) -> str:
    weighted = f", weighted by {result.model.weights}" if result.model.weights else ""
    counts = {why: len(rows) for why, rows in result.left_out.items()}
    reasons = "; ".join(f"{why} in {count:,}" for why, count in counts.items())
    return f"{result.nobs:,} rows{weighted}." + f" {sum(counts.values()):,} left out: {reasons}." * bool(
        counts
    )


def about_dropped(result: Any) -> list[str]:
    return [f"Dropped, as {why}: {terms}." for why, terms in _by_reason(result.dropped).items()]


def doubts(result: Any) -> list[str]:
    is_all = (
        len(result.undefined) == len(result.model.stored_names) and len(set(result.undefined.values())) == 1
    )
    reasons = _by_reason(result.undefined).items()
    lines = ["The fit did not converge, so its estimates may be inexact."] * (result.fit.converged is False)
    return lines + [
        f"No standard error for {'any term' if is_all else terms}: {why}" for why, terms in reasons
    ]


def _by_reason(reasons: Mapping[str, str]) -> dict[str, str]:
    """For each distinct reason, a list of the names that have it."""
    return {
        why: _listed([n for n in reasons if reasons[n] == why]) for why in dict.fromkeys(reasons.values())
    }


def number(value: float, error: float | None = None) -> str:
    """To four digits, or to the third digit of its `error` if that is finer."""
    if not value or not math.isfinite(value):
        return f"{value + 0:g}"
    finest = math.floor(math.log10(min(abs(value) / 10, error or math.inf))) - 2
    digits = min(math.floor(math.log10(abs(value))) - finest + 1, 15)
    return (
        f"{value:.{max(-finest, 0)}f}"
        if 1e-4 <= abs(value) < 1e9 and digits < 15
        else f"{value:.{digits - 1}e}"
    )


def p_value(p: float) -> str:
    return f"<{_LEAST_P:g}" if p < _LEAST_P else f"{p:.1e}" if p < 1e-4 else f"{p:.4f}"


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + f" and {more:,} more" * (more > 0)


def _wrapped(text: str) -> str:
    text = robfw.Canvas.text(text)
    if len(text) <= _WIDTH:
        return text
    return textwrap.fill(text, _WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
