"""The speed of every estimator, measure and command, on one core, with the worst ratios first.

A ratio is the peer's CPU time over ours. "best" is the share of seeds that reach the best known objective,
which timing/best_known.json holds. R's packages are installed from conda-forge, unless RSCRIPT is set.
"""

import argparse
import csv
import itertools
import math
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from timing import commands, fits
from timing.row import Row


def _number(value: float, form: str) -> str:
    return "" if math.isnan(value) else format(value, form)


def line(row: Row) -> str:
    ratios = (_number(each, ".3g") for each in (row.ratio, row.baseline_ratio))
    shares = (_number(each, ".0%") for each in (row.share, row.peer_share, row.baseline_share))
    return _LINE.format(
        row.what, row.data, row.shape, _number(1e3 * row.seconds, ",.3f"), row.peer, *ratios, *shares
    )


_LINE = "{:21} {:38} {:6} {:>11} {:15} {:>6} {:>8} {:>5} {:>6} {:>10}"
_HEADING = _LINE.format(
    "", "data", "shape", "ms", "peer", "ratio", "baseline", "best", "peer's", "baseline's"
)


def summary(name: str, rows: list[Row]) -> str:
    ratios = [each.ratio for each in rows if not math.isnan(each.ratio)]
    text = f"{name}: {len(ratios)} ratios, least {min(ratios):.2f}, median {np.median(ratios):.1f}"
    text += f", {sum(each < 2 for each in ratios)} below 2"
    for side in "share", "peer_share", "baseline_share":
        if shares := [getattr(each, side) for each in rows if not math.isnan(getattr(each, side))]:
            text += f"; {side.replace('_', ' ')} {np.mean(shares):.1%}"
    return text


def report(rows: list[Row]) -> None:
    print(_HEADING)
    with_peer = [each for each in rows if not math.isnan(each.ratio)]
    others = [each for each in rows if math.isnan(each.ratio)]
    for row in sorted(with_peer, key=lambda row: row.ratio) + sorted(others, key=lambda row: -row.seconds):
        print(line(row))
    for (what, peer), own in itertools.groupby(with_peer, lambda row: (row.what, row.peer)):
        print(summary(f"{what} against {peer}", list(own)))
    if counted := [each for each in with_peer if each.kind == "fit" and each.what != "least_squares"]:
        print(summary("All fits with a peer in R, but least squares", counted))


def write(rows: Iterable[Row], path: Path) -> None:
    with path.open("w", newline="") as file:
        cells = ([_number(each, ".4g") if isinstance(each, float) else each for each in row] for row in rows)
        csv.writer(file, lineterminator="\n").writerows([Row._fields, *cells])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "words",
        nargs="*",
        help="A case must match each word, or one of its parts between slashes: a half (tuning, held-out), "
        "a kind (fit, call, adapter, measure, command, study, compile), a name, a shape (real, tiny, usual, "
        "wide, factor, tall) or a table. For example: tuning lts/mcd tiny/real",
    )
    parser.add_argument("--baseline", type=Path, help="Another checkout of robfw, to time beside this one.")
    parser.add_argument("--csv", type=Path, help="Also write the rows to this file.")
    parser.add_argument("--deepen", action="store_true", help="Only search at length for better objectives.")
    options = parser.parse_args()
    baseline = options.baseline and options.baseline.absolute()

    def wanted(*names: str) -> bool:
        known = {*names, *(each.split(", ")[0] for each in names)}
        return all(known.intersection(word.split("/")) for word in options.words)

    rows = []
    others = [] if options.deepen else commands.rows(wanted, baseline)
    for row in itertools.chain(fits.rows(wanted, baseline, deepen=options.deepen), others):
        print(line(row), file=sys.stderr, flush=True)
        rows.append(row)
        if options.csv:
            write(rows, options.csv)
    report(rows)


if __name__ == "__main__":
    main()
