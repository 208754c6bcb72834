"""An audit's verdict, in plain words."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from robfw import Ints
from robfw_builtin.audit import skew
from robfw_builtin.audit.doubts import split_clusters
from robfw_builtin.audit.evidence import DECISIVE, NO_GAP, Alternative
from robfw_builtin.audit.findings import Findings
from robfw_builtin.audit.methods import Opinion
from robfw_builtin.audit.phrases import METHODS, capitalised, count, listing, named, share
from robfw_builtin.estimators.model_based.covariances import rows_to_trust

AGREED = 0.95
"""The share of rows from which a method agrees, if it joins and splits no cluster."""

_MANY_OUTLIERS = 0.2
_UNLIKE = 2.0  # a ratio of sizes or spreads that misleads k-means
_FEW_ROWS = 30
_CODE_VALUES = 3
_SMALL_SHARE = 0.25  # of the largest cluster
_SIZES_TOLD, _GROUPS_TOLD, _MOST_NAMED, _EXAMPLES = 8, 2, 20, 3


def headline(findings: Findings) -> str:
    """It holds any reservation that the later sentences would otherwise seem to set against it."""
    found, given, rivals = findings.found, findings.settings.k, findings.doubts.rivals
    rows = found.sizes.tolist()
    sizes = listing(rows) if found.k <= _SIZES_TOLD else f"{rows[-1]} to {rows[0]}"
    if not found.suits:
        cut = f". As asked, k-means cuts them into {found.k} parts, of {sizes} rows."
        return "None of the audit's methods suits these rows" + (
            cut if found.k > 1 else ", so it names no clusters."
        )
    if found.k == 1 and given != 1:
        other = findings.doubts.passed_over
        is_outdone = other and other.lead > DECISIVE and other.fault != NO_GAP
        if is_outdone or any(each.lead > 0 for each in rivals) or found.is_outlier.mean() > _MANY_OUTLIERS:
            return "No clear clusters, though the rows are not one plain cloud either."
        return f"No evidence of clusters: the {'other ' * bool(found.is_outlier.any())}rows form one cloud."
    text = "One cluster, as asked"
    if found.k > 1:
        text = f"{found.k} clusters{', as asked' * (given == found.k)}, of {sizes} rows"
        held = 1 - float(found.is_outlier.mean())
        text += f", which is only {share(held)} of all" * (held < 1 - _MANY_OUTLIERS)
    if found.unconfirmed or any(each.lead > DECISIVE for each in rivals):
        return f"{text}, but the data do not support that number."
    is_weak = bool(found.overlaps) or any(each.k == 1 for each in rivals)
    return f"{text}{', but the evidence for them is weak' * is_weak}."


def verdict(findings: Findings) -> list[str]:
    """The paragraphs that follow the headline."""
    parts = (
        _reason(findings),
        about_k(findings),
        chain(about_outliers(findings), _about_small_cluster(findings)),
        about_methods(findings),
        _cautions(findings),
    )
    return [text for sentences in parts if (text := " ".join(sentences))]


def _reason(findings: Findings) -> Iterator[str]:
    found = findings.found
    if found.objection:
        if found.suits:
            yield "They come from k-means, which is recommended because it finds them compact and apart."
        yield f"A Normal mixture does not suit these rows: {found.objection}."
        if not found.suits:
            yield (
                "Nor does k-means find compact clusters with clear gaps. There may still be groups, of other "
                f"shapes or in fewer columns, which you can choose with {findings.data.option('columns')}."
            )
    elif found.k > 1:
        yield from _reason_for_mixture(findings)


def _reason_for_mixture(findings: Findings) -> Iterator[str]:
    found = findings.found
    assert found.fit.scatters is not None and found.fit.weights is not None
    variances = np.linalg.eigvalsh(found.fit.scatters / findings.units / findings.units[:, None]).clip(1e-300)
    spreads = np.exp(np.log(variances).mean(axis=1) / 2)
    features = {
        "differ in size": found.fit.weights.max() > _UNLIKE * found.fit.weights.min(),
        "differ in spread": spreads.max() > _UNLIKE * spreads.min(),
        "are elongated": (variances[:, -1] > _UNLIKE**2 * variances[:, 0]).any(),
        "have outliers around them": found.is_outlier.any(),
    }
    yield "They come from a Normal mixture with noise, which is recommended because"
    if present := [feature for feature, is_so in features.items() if is_so]:
        yield f"these clusters {listing(present)}, and it allows for that."
    else:
        yield "it needs no scaling and says how sure each row's cluster is."


def about_k(findings: Findings) -> Iterator[str]:
    found, rivals, option = findings.found, findings.doubts.rivals, findings.data.option
    if (given := findings.settings.k) and found.k < given:
        yield f"Of the {given} that were asked for, the others were left empty."
    if pairs := [f"{one} from {other}" for one, other in found.overlaps[:_SIZES_TOLD]]:
        yield f"No clear gap parts cluster {', or '.join(pairs)}, so they may be pieces of one."
    if found.unconfirmed:
        yield f"A second fit of the rows lacks {named('cluster', found.unconfirmed)}."
    for each in rivals:
        how = "better" if each.lead > DECISIVE else "about as well" if each.lead > 0 else "nearly as well"
        subject = "One cloud fits" if each.k == 1 else f"{each.k} clusters fit"
        yield f"{subject} {how}{_change(findings, each)}: try {option('k', each.k)}."
    if other := findings.doubts.passed_over:
        yield f"A mixture of {other.k} has a higher BIC, but {other.fault}."
        if other.fault == NO_GAP:
            yield f"Skew can do that. If you expect kinds that overlap, try {option('k', other.k)}."
    elif len(found.evidence.alternatives) > 1 and found.k > 1 and not rivals and not found.overlaps:
        yield "No other number of separate clusters fits nearly as well."


def _change(findings: Findings, rival: Alternative) -> str:
    found = findings.found
    weighed = found.labels[~found.set_aside][found.evidence.rows]
    split = split_clusters(weighed, rival.labels) if found.k > 1 else []
    return f", by splitting {named('cluster', sorted(split))}" if split else ""


def about_outliers(findings: Findings) -> Iterator[str]:
    found = findings.found
    rows = np.flatnonzero(found.is_outlier)
    if found.objection:
        flagged = f"{count(len(rows), 'such row')}{_which(findings, rows)}" if len(rows) else "none"
        being = "is" if len(rows) == 1 else "are"
        yield f"Only rows with a value far beyond all the others are flagged, and there {being} {flagged}."
        return
    if not len(rows):
        yield "No row is an outlier."
    else:
        being = "is an outlier" if len(rows) == 1 else f"({share(len(rows) / len(found.x))}) are outliers"
        yield f"{count(len(rows), 'row')} {being}{_which(findings, rows)}."
    for group in found.groups[:_GROUPS_TOLD]:
        if len(group) == len(rows):
            yield "They form a tight group, so they may have one cause."
        else:
            yield f"{len(group):,} of them form a tight group{_which(findings, group)}."
    if len(found.groups) > _GROUPS_TOLD:
        yield f"There are {len(found.groups)} such groups in all."
    if len(rows) > _MANY_OUTLIERS * len(found.x):
        yield "So many mean a background of noise, or groups that have no cluster of their own."
    elif (findings.doubts.long_tailed or findings.doubts.lopsided or found.skewed.any()) and len(rows) > sum(
        map(len, found.groups)
    ):
        yield "The rows are not quite Normal, so an outlier near the limit may be only the end of a tail."


def _about_small_cluster(findings: Findings) -> Iterator[str]:
    found = findings.found
    rows = np.flatnonzero(found.labels == found.k - 1)
    if len(rows) <= min(_FEW_ROWS, _SMALL_SHARE * np.sum(found.labels == 0)):
        yield f"Cluster {found.k - 1} is small, and could be a group of outliers{_which(findings, rows)}."


def _which(findings: Findings, rows: Ints) -> str:
    data = findings.data
    if len(rows) <= _MOST_NAMED:
        return f": {named(data.row_word, data.names_of(rows))}"
    furthest = rows[np.argsort(-findings.found.distances[rows], kind="stable")[:_EXAMPLES]]
    return f", such as {named(data.row_word, data.names_of(np.sort(furthest)))}"


def agrees(opinion: Opinion) -> bool:
    return opinion.agreement >= AGREED and not opinion.joined and not opinion.split


def difference(opinion: Opinion) -> str:
    joins = (f"{first} with {listing(others)}" for first, *others in opinion.joined)
    changes = [f"joins cluster {', and '.join(joins)}"] if opinion.joined else []
    changes += [f"splits {named('cluster', sorted(opinion.split))}"] if opinion.split else []
    return ", and ".join(changes) or f"moves {share(1 - opinion.agreement)} of the rows to another cluster"


def about_methods(findings: Findings) -> Iterator[str]:
    if findings.found.k == 1:
        return
    fitted = {METHODS[name]: each for name, each in findings.opinions.items() if not isinstance(each, str)}
    if (
        findings.estimators.get("trimmed_kmeans", {}).get("alpha") == 0
    ):  # it is k-means, and no second witness
        fitted.pop(METHODS["trimmed_kmeans"], None)
    if agreeing := [name for name, each in fitted.items() if agrees(each)]:
        # Units that are taken from the clusters favour them, so this is no independent confirmation.
        favoured = findings.found.units is None and findings.settings.scale == "within"
        how = ", once each column is scaled by its spread within them" * favoured
        yield capitalised(f"{listing(agreeing)} find{'s' * (len(agreeing) == 1)} the same clusters{how}.")
    differing: dict[str, list[str]] = {}
    for name, each in fitted.items():
        if not agrees(each):
            differing.setdefault(difference(each), []).append(name)
    for how, names in differing.items():
        yield capitalised(
            f"{listing(names)} {'disagrees: it' if len(names) == 1 else 'disagree: each'} {how}."
        )


def _cautions(findings: Findings) -> Iterator[str]:
    found, data, names = findings.found, findings.data, np.array(findings.data.names)
    for power, what in (skew.LOG, "logs"), (skew.CUBE_ROOT, "cube roots"):
        if len(columns := names[found.powers == power]):
            why = "as asked" if findings.settings.log else "to lessen strong skew"
            yield f"{capitalised(what)} were taken of {listing(columns)}, {why}."
    is_code = np.array([len(np.unique(column)) <= _CODE_VALUES for column in data.x.T])
    if len(columns := names[found.skewed & ~is_code]):
        yield f"Strong skew remains in {listing(columns)}{', even within clusters' * (found.k > 1)}."
        if could := names[(skew.curing_powers(data.x, found.labels) == skew.LOG) & found.skewed].tolist():
            yield f"To take logs, use {data.option('log', ','.join(could) if data.is_command else could)}."
    if len(codes := names[is_code]):
        yield (
            f"There are at most {_CODE_VALUES} values in {listing(codes)}. A code can make clusters by "
            f"itself, so leave out any with {data.option('columns')}."
        )
    if len(found.x) <= rows_to_trust("full", len(names)):
        yield "The rows are too few to estimate correlations, and strong ones can pass for clusters."
    elif len(found.x) < _FEW_ROWS:
        yield "With so few rows, only very plain clusters and outliers can show."
    if 0 < len(found.evidence.rows) < np.sum(~found.set_aside):
        yield (
            f"A subsample of {len(found.evidence.rows):,} rows stood in for all in judging the number "
            "of clusters, so a very small one shows as a group of outliers, if at all."
        )
    yield from (capitalised(each.removesuffix(".")) + "." for each in found.warnings[:1])
