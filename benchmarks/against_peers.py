"""robfw's fits against its peers': the same data, default settings, one core each, in one run.

Arguments, if any, choose the cases by their estimator or peer.
"""

import sys

from cases import CASES, Case, rows
from peers import IN_R, time_in_python, time_in_r

_LINE = "{:15} {:16} {:16} {:>10} {:>10} {:>7} {:>7} {:>7} {:>8} {:>16} {:>16}  {}"


def compare(case: Case) -> str:
    x = rows(case.data)
    time_in_python(case.estimator, x[:500], 1, case.settings)  # compiling would count towards the peak memory
    ours = time_in_python(case.estimator, x, case.seeds, case.settings)
    if case.peer in IN_R:
        theirs = time_in_r(case.peer, x, case.seeds, case.settings, min(ours.kept))
    else:
        theirs = time_in_python(case.peer, x, case.seeds, case.settings)
    if len(ours.kept | theirs.kept) > 1:
        raise RuntimeError(f"{case.peer} kept another number of rows on {case.data}")

    sign = 1 if case.estimator == "trimmed_kmeans" else -1
    worst, best = max(sign * each for each in ours.objectives), min(sign * each for each in theirs.objectives)
    ratio = theirs.seconds / ours.seconds
    verdict = (
        "WORSE OBJECTIVE" if worst > best + 1e-10 * abs(best) else "met" if ratio >= case.target else "SLOWER"
    )
    return _LINE.format(
        case.estimator,
        case.peer,
        case.data,
        *(f"{1e3 * each.seconds:.2f}" for each in (ours, theirs)),
        f"{ratio:.1f}",
        case.target,
        *(f"{each.megabytes:.0f}" for each in (ours, theirs)),
        *(f"{sign * each:.10g}" for each in (worst, best)),
        verdict,
    )


if __name__ == "__main__":
    columns = (
        "ours, peer, data, our ms, peer's ms, ratio, target, our MB, peer's MB, our worst, peer's best, "
    )
    print(_LINE.format(*columns.split(", ")))
    for case in CASES:
        if not sys.argv[1:] or {case.estimator, case.peer} & set(sys.argv[1:]):
            print(compare(case), flush=True)
