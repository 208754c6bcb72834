"""Probes, which notice what tracing cannot see, such as an environment variable or a file that C reads.

A probe is the hash of one cheap step of a trial: a draw, a contamination, a fit or a measure. A run repeats
one for each level before it reuses that level's results. If the step now gives something else, time and
again, the level has become another *variant*, and its results are stored apart from the earlier ones.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from robfw.identity.code import digest
from robfw.identity.environment import differences

Step = Literal["draw", "contamination", "fit", "clean fit", "evaluation", "combination"]

LONGEST_SECONDS = 1.0  # of a step with those that it needs. Every later run pays it.
WARM_UP_FACTOR = 5  # a trial that imports or compiles is taken to be this much slower than the next


class Probe(NamedTuple):
    stem: str  # the level's identity apart from its variant
    variant: str
    context: str  # see `context_of`
    step: Step
    replicate: int  # for a combination of rows, how many there were
    given: str  # a hash of those rows, which a retry of failed trials changes
    made: str  # a hash of what the step gave, or nothing if it is too slow to repeat
    seconds: float
    environment: str
    warmed_up: bool = False  # if so, `seconds` is a guess

    @property
    def doubt(self) -> tuple[bool, bool, int]:
        """Of a run's probes of one step, that with the least is kept."""
        return self.warmed_up, not self.made, self.replicate


class StoredProbe(NamedTuple):
    """`since` is the first of the runs that are known to have had the same variant, by matching probes.

    A run that could repeat none of a level's probes may have had another, so it begins a series of its own.
    """

    probe: Probe
    since: int
    environment: Mapping[str, str]  # with the versions that its run recorded


class Observation(NamedTuple):
    """What a repeated step gave, or else why it could not run."""

    made: str | None = None
    environment: Mapping[str, str] = {}
    failure: str = ""


def identity_of(stem: str, variant: str) -> str:
    return digest(stem, variant) if variant else stem


def context_of(seed: int, earlier: Iterable[str]) -> str:
    """What else a step depends on: the seed, and the identities of the earlier factors' levels."""
    return digest(seed, list(earlier))


def output_hash(value: Any) -> str:
    """Of a sample, a fit or plain data. Stores keep it, so what is unset or empty must not count."""
    return digest(_plain(value))


def reason_to_keep(
    stored: Sequence[StoredProbe], first: Observation, again: Sequence[Observation]
) -> str | None:
    """Why a mismatch does not make the results stale. `stored` are the records of one and the same output."""
    if failed := next((each for each in (first, *again) if each.made is None), None):
        return f"its probe could not run ({failed.failure})"
    if any(each.made != first.made for each in again):
        return "its code disagrees with itself, giving different results for the same data and seed"
    changes = min((differences(each.environment, first.environment) for each in stored), key=len)
    if changes:
        return f"its probe gave another result, but {' and '.join(changes)}, which may be why"
    return None


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return [value.shape, hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()]
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if hasattr(value, "parameters"):
        public = {name: each for name, each in vars(value).items() if name[0] != "_"}
        fields = _plain(public | {"parameters": value.parameters})
        return {name: each for name, each in fields.items() if each not in (None, {}, [])}
    value = value.item() if isinstance(value, np.generic) else value
    return value if value is None or isinstance(value, str | int | float) else type(value).__name__
