"""Which values come from a fit that raised. Breakdown measures count that as broken, so a reader is told."""

from collections import Counter
from pathlib import Path

from robfw.store.query import run_query

EXPLANATION = "A value from an error is where the fit raised one, and need not be where it would diverge."

# A cluster's own value has its own cause.
_RAISED = """SELECT data, contamination, estimator, measure, quantity FROM results
WHERE experiment = ? AND measure_role IS NOT NULL AND value IS NOT NULL
    AND quantity_name IN ('count', 'point', 'threshold', 'max_bias')
    AND json_extract(details, '$.' || coalesce('clusters."' || index_1 || '".', '') || 'cause')
        LIKE 'the fit failed%'"""


def raised_counts(store: Path, experiment: str) -> Counter[tuple[str | None, ...]]:
    """By data, contamination, estimator, measure and quantity: how many replicates' values do."""
    return Counter(map(tuple, run_query(store, _RAISED, (experiment,)).rows))


def from_error(raised: int, replicates: int) -> str:
    if not raised:
        return ""
    return "from an error" + f" in {raised:,} of {replicates:,} replicates" * (raised < replicates)
