"""An audit's findings in plain words."""

import math
import textwrap

import numpy as np

import robfw
from robfw_builtin.audit.experiment import most_points
from robfw_builtin.audit.findings import Clustering
from robfw_builtin.data.csv_source import Csv, Table

_VERDICTS = ((0.85, "Highly stable"), (0.75, "Stable"), (0.6, "Doubtful"), (0.0, "Not stable"))
_SCALES = {"mad": "its median absolute deviation (times 1.4826)", "sd": "its standard deviation"}
_METHODS = {
    "kmeans": "k-means, which is not robust",
    "trimmed_kmeans": "Trimmed k-means, for round clusters of like size",
    "tclust": "tclust, for elliptical clusters",
    "mixture": "A Normal mixture with noise",
}
_LISTED = 20


def summary(
    source: Csv,
    table: Table,
    left_out: dict[str, str],
    found: dict[str, Clustering | str],
    outliers: robfw.Ints | None,
    alpha: float,
) -> str:
    paragraphs = [_about_data(source, table, left_out)]
    for name, each in found.items():
        paragraphs.append(
            _wrapped(f"{_METHODS[name]}, could not be fitted: {each}.")
            if isinstance(each, str)
            else _about_fit(name, each, table)
        )
    paragraphs.append(_wrapped(_about_outliers(table, outliers, alpha)))
    paragraphs.append(
        _wrapped(
            "A match is the mean Jaccard overlap with the most similar cluster when the rows are resampled, "
            "jittered or mixed with noise. A cluster dissolves when no cluster overlaps it by more than "
            "half. The counts are the fewest that a short search found, so fewer may do."
        )
    )
    return "\n\n".join(paragraphs) + "\n"


def _about_data(source: Csv, table: Table, left_out: dict[str, str]) -> str:
    sheet = table.sheet
    sentences = [
        f"{len(table.rows):,} rows, clustered on {', '.join(sheet.names[i] for i in table.columns)}."
    ]
    if left_out:
        sentences.append(
            f"Left out: {', '.join(f'{name} ({why})' if name else why for name, why in left_out.items())}."
        )
    if dropped := sorted(set(range(len(sheet.lines))) - set(table.rows.tolist())):
        sentences.append(f"Dropped for missing values: {_lines([sheet.lines[row] for row in dropped])}.")
    if source.scale == "none":
        sentences.append("The columns were not scaled.")
    else:
        sentences.append(
            f"Each column was scaled by {_SCALES[str(source.scale)]}. Centres are in the original units."
        )
    return _wrapped(" ".join(sentences))


def _about_fit(name: str, clustering: Clustering, table: Table) -> str:
    n, aside = len(clustering.labels), int(np.sum(clustering.labels < 0))
    how = "calls {} noise" if name == "mixture" else "trims {}"
    lines = [_METHODS[name] + (f", {how.format(_count(aside, 'row'))}" if aside else "") + ":"]
    x = table.x * table.units
    widths = np.quantile(np.abs(x - np.median(x, axis=0)), 0.75, axis=0)
    for j, center in clustering.centers.items():
        size = int(np.sum(clustering.labels == j))
        places = zip(table.columns, center * table.units, widths, strict=True)
        where = ", ".join(f"{table.sheet.names[i]} {_coordinate(value, width)}" for i, value, width in places)
        lines.append(_wrapped(f"Cluster {j}: {_count(size, 'row')}, centred at {where}.", "  ", "    "))
        sentences = []
        if (match := clustering.measured.get(f"jaccard[{j}]", math.nan)) >= 0:
            verdict = next(words for least, words in _VERDICTS if round(match, 2) >= least)
            sentences.append(f"{verdict}, with a match of {match:.2f}.")
        if (count := clustering.measured.get(f"count[{j}]")) is not None:
            sentences.append(_about_breakdown(count, n))
        lines += [_wrapped(" ".join(sentences), "    ", "    ")] if sentences else []
    return "\n".join(lines + [_wrapped(f"Not measured: {why}", "  ", "    ") for why in clustering.failures])


def _about_breakdown(count: float, n: int) -> str:
    if math.isnan(count):
        return f"No set of up to {most_points(n):,} added points was found that dissolves it."
    verb = "dissolves" if count == 1 else "dissolve"
    return f"{_count(int(count), 'added point')} ({count / (n + count):.1%} of the data) {verb} it."


def _about_outliers(table: Table, outliers: robfw.Ints | None, alpha: float) -> str:
    if outliers is None:
        return "Outliers could not be told, since neither tclust nor the mixture could be fitted."
    if not len(outliers):
        return "No row is an outlier. Trimming sets its share aside all the same."
    lines = _lines([table.sheet.lines[row] for row in table.rows[outliers]])
    being = "is an outlier" if len(outliers) == 1 else "are outliers"
    text = f"{_count(len(outliers), 'row')} {being}: {lines} of the file."
    if len(outliers) > alpha * len(table.rows):
        text += f" That is more than the {alpha:.0%} that is trimmed, so audit again with a greater --alpha."
    return text


def _coordinate(value: float, width: float) -> str:
    """To three digits of the column's spread, however far that is from zero."""
    if not value or not width:
        return f"{value:.4g}"
    digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(width)) + 3
    return f"{float(f'{value:.{min(max(digits, 1), 15)}g}'):.15g}"


def _lines(numbers: list[int]) -> str:
    more = f" and {len(numbers) - _LISTED:,} more" if len(numbers) > _LISTED else ""
    return f"line{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:_LISTED]))}{more}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _wrapped(text: str, first: str = "", later: str = "") -> str:
    return textwrap.fill(robfw.Canvas.text(text), 100, initial_indent=first, subsequent_indent=later)
