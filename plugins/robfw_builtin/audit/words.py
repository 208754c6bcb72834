"""The sentences about the data, each cluster and its breaking points."""

from collections.abc import Iterator

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.audit.findings import Findings
from robfw_builtin.audit.phrases import count, listing, measurement, named, share
from robfw_builtin.audit.robustness import Break, Robustness

_STABILITY = ((0.85, "Highly stable"), (0.75, "Stable"), (0.6, "Doubtful"), (0.0, "Not stable"))
_TELLING = 3  # columns that describe a cluster
_UNUSUAL = 1.0  # in spreads within clusters


def about_data(findings: Findings) -> str:
    data = findings.data
    sentences = [f"{count(len(data.x), 'row')}, clustered on {listing(data.names, 40)}."]
    if data.left_out:
        reasons = (f"{name} ({why})" if name else why for name, why in data.left_out.items())
        sentences.append(f"Left out: {listing(reasons, 40)}.")
    if dropped := data.dropped():
        sentences.append(f"Dropped for missing values: {named(data.row_word, dropped)}.")
    return " ".join(sentences)


def column_widths(findings: Findings) -> Floats:
    """Each column's spread in its own units, which decides how many digits are shown."""
    x, labels = findings.data.x, findings.found.labels
    return np.asarray(np.ptp(np.quantile(x[labels == 0], [0.05, 0.95], axis=0), axis=0))


def contrasts(findings: Findings, rows: Ints | np.ndarray) -> Floats:
    """How far these rows' medians are from those of the other clustered rows, in spreads within clusters."""
    found = findings.found
    others = ~found.is_outlier
    others[rows] = False
    if not others.any():
        return np.zeros(found.x.shape[1])
    gaps = np.median(found.x[rows], axis=0) - np.median(found.x[others], axis=0)
    return np.asarray(gaps / np.sqrt(np.diag(found.within)))


def portrait(findings: Findings, rows: Ints | np.ndarray) -> str:
    """The columns that set these rows apart, with their medians.

    A value is high or low only if it is so beside both the other clusters and the whole table's median.
    """
    data, gaps, widths = findings.data, contrasts(findings, rows), column_widths(findings)
    medians, telling = np.median(data.x[rows], axis=0), np.argsort(-np.abs(gaps), kind="stable")
    above = medians - np.median(data.x, axis=0)
    sides = np.select(
        [(gaps > _UNUSUAL) & (above >= 0), (gaps < -_UNUSUAL) & (above <= 0)], ["high ", "low "], ""
    )
    told = [d for d in telling if sides[d]] or telling.tolist()
    return listing(
        f"{sides[d]}{data.names[d]} ({measurement(medians[d], widths[d])})" for d in told[:_TELLING]
    )


def doubt_about(findings: Findings, j: int) -> str | None:
    """Why this cluster may not be one kind of row, however well it comes back."""
    if j in findings.found.unconfirmed:
        return "a second fit lacks it"
    if partners := [other for pair in findings.found.overlaps if j in pair for other in pair if other != j]:
        return f"no clear gap parts it from {named('cluster', partners)}"
    if j in findings.doubts.split_by:
        return f"it may be several kinds, since {findings.doubts.split_by[j]} clusters would split it"
    return "it is skewed, or is two kinds that overlap" if j in findings.doubts.lopsided else None


def about_cluster(findings: Findings, j: int) -> str:
    rows, doubt = findings.found.labels == j, doubt_about(findings, j)
    described = f"Cluster {j}: {count(int(rows.sum()), 'row')}, with {portrait(findings, rows)}."
    return described + _neighbour(findings, j) + (f" Take care: {doubt}." if doubt else "")


def _neighbour(findings: Findings, j: int) -> str:
    found = findings.found
    assert found.fit.centers is not None
    if found.k < 3 or found.x.shape[1] < 2:
        return ""
    gaps = found.fit.centers - found.fit.centers[j]
    other = int(np.argsort(np.hypot.reduce(gaps @ found.whitening, axis=1), kind="stable")[1])
    # By the medians, which the portraits give
    own, its = (np.median(findings.data.x[found.labels == each], axis=0) for each in (j, other))
    shifts = np.abs(gaps[other]) * (np.sign(its - own) == np.sign(gaps[other]))
    if not shifts.any():
        return f" The nearest is cluster {other}."
    column = int((shifts / np.sqrt(np.diag(found.within))).argmax())
    side = "lower" if its[column] < own[column] else "higher"
    return f" The nearest is cluster {other}, with {side} {findings.data.names[column]}."


def about_stability(findings: Findings, j: int, match: float) -> str:
    """A method can repeat a mistake, so a cluster that is in doubt is not called stable."""
    word = next(word for least, word in _STABILITY if round(match, 2) >= least)
    if match >= _STABILITY[1][0] and (doubt := doubt_about(findings, j)):
        return f"It comes back in resamples, with a match of {match:.2f}, but {doubt}."
    return f"{word}, with a match of {match:.2f}."


def _what_it_does(found: Break, robustness: Robustness, where: str = "") -> str:
    added, others = len(found.points), found.merged_with
    verb = ("merge" if others else "dissolve") + "s" * (added == 1)
    points = f"{count(added, 'added point')} ({share(added / (robustness.rows + added))} of the data)"
    return f"{points}{where} {verb} it{' with ' + named('cluster', others) if others else ''}."


def about_breaking(robustness: Robustness, j: int) -> Iterator[str]:
    tests, most = robustness.clusters[j], f"up to {robustness.most_points:,}"
    if fewest := tests.anywhere:
        yield _what_it_does(fewest, robustness, " within the data's range" * fewest.is_within_range)
    if (inside := tests.within_range) and inside is not fewest:
        yield f"Within the data's range, {_what_it_does(inside, robustness)}"
    if not inside and robustness.is_searched:
        if fewest:
            yield f"Within the data's range, no set of {most} was found that breaks it."
        else:
            yield f"No set of {most} added points was found that dissolves it or merges it with another."


def about_tests(findings: Findings, robustness: Robustness, j: int) -> str:
    if j not in robustness.clusters:
        is_lacked = j in findings.found.unconfirmed
        why = "a second fit lacks it" if is_lacked else "the subsample has too few of its rows"
        return f"Not tested, since {why}."
    match = robustness.clusters[j].match
    stability = [] if match is None else [about_stability(findings, j, match)]
    return " ".join([*stability, *about_breaking(robustness, j)])


def about_searches(findings: Findings, robustness: Robustness) -> Iterator[str]:
    """What the tests of all clusters have in common."""
    yield from (f"Not measured: {why.removesuffix('.')}." for why in robustness.failures)
    if not robustness.clusters:
        return
    if robustness.is_subsample:
        yield (
            f"A subsample of {robustness.rows:,} rows stands in for all {len(findings.found.x):,}. The "
            "counts are of points added to it, so go by the percentages. Its matches tend to be too low."
        )
    if aside := int(findings.found.set_aside.sum()):
        yield f"The tests leave out {count(aside, 'row')} that lie alone or in small groups."
    yield (
        "The number of clusters and the method's tuning are held fixed. A match is the mean Jaccard overlap "
        "with the most similar cluster when the rows are resampled, jittered or mixed with noise. A cluster "
        "dissolves when none overlaps it by more than half, and two merge when one cluster takes most of "
        "each. The counts are the fewest that a short search found, so fewer may do."
    )
