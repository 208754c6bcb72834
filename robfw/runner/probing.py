"""Repeating a design's probes, to find which variant each of its levels is now. See identity/probes.py."""

import concurrent.futures
import json
import math
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from robfw.definition.experiment import FACTORS
from robfw.design.design import Design, build_design
from robfw.design.levels import Level
from robfw.design.points import Point, cell_of
from robfw.identity.environment import differences
from robfw.identity.history import History
from robfw.identity.probes import (
    LONGEST_SECONDS,
    Observation,
    Probe,
    StoredProbe,
    context_of,
    identity_of,
    output_hash,
    reason_to_keep,
)
from robfw.plugin.errors import describe
from robfw.runner.compute import ComputeResource
from robfw.runner.task import ONCE, Repeat, Task

_QUICK_SECONDS = 0.01  # among probes as quick as this, the choice goes by what they are likeliest to notice
_FEWEST_CONFIRMATIONS = 2  # in one worker, where the second shows what the first has left behind
_MOST_CONFIRMATIONS = 8  # if they are quick; a coin is then taken for a change less than once in 500 runs
_BEAT_SECONDS = 0.1


class Records(Protocol):
    """What the store has."""

    def probes(self, stems: Iterable[str]) -> Mapping[str, Sequence[StoredProbe]]: ...

    def rows(self, cell: str) -> tuple[str, ...]: ...

    def lethal(self, combination: str) -> frozenset[int]: ...


class _Check(NamedTuple):
    level: Level
    stored: StoredProbe
    request: Repeat


class Prober:
    """`settle` leaves `notices` for the user, and `series` and `confirmed` for the store."""

    def __init__(
        self, history: History, records: Records, resource: ComputeResource, on_beat: Callable[[], None]
    ) -> None:
        self._history, self._records, self._resource, self._on_beat = history, records, resource, on_beat
        self.series: dict[str, int] = {}  # by stem, the `since` of a probe that has matched
        self.confirmed: list[Probe] = []  # those that match on another processor, or with other libraries
        self._kept: dict[str, list[str]] = defaultdict(list)  # levels by the reason
        self._doubtful: set[str] = set()  # stems whose mismatch would show in later factors' probes too
        self._checked: set[str] = set()
        self._observed: dict[object, Observation] = {}

    @property
    def notices(self) -> list[str]:
        return [
            f"The stored results of {', '.join(names)} are kept unconfirmed: {reason}. "
            "To replace them, use --recompute."
            for reason, names in self._kept.items()
        ]

    def settle(self, design: Design) -> Design:
        """The design with each level's present variant. A factor goes before those that use it."""
        if not any(level.is_probed for level in design.levels()):
            return design
        self._stored = self._records.probes({level.stem for level in design.levels()})
        for place in range(len(FACTORS) + 1):
            before = dict(self._history.variants)
            self._settle_factor(design.experiment.seed, self._contexts(design, place))
            if self._history.variants != before:
                design = build_design(design.experiment, self._history)
        return design

    def common_probes(self, design: Design) -> list[Probe]:
        """Each level's probe at its first combination and replicate 0, by which a merge compares parts.

        Parts have no trial in common otherwise. A step that disagrees with itself would show nothing.
        """
        self._stored = self._records.probes({level.stem for level in design.levels() if level.is_probed})
        self._doubtful.clear()
        checks = []
        for place in range(len(FACTORS) + 1):
            for level, points in self._contexts(design, place).items():
                own = [each for each in self._stored[level.stem] if each.probe.variant == level.variant]
                context, point = next(iter(points.items()))
                for stored in {each.probe.step: each for each in own if each.probe.replicate >= 0}.values():
                    probe = stored.probe._replace(context=context, replicate=0)
                    if request := self._request(design.experiment.seed, level, probe, point):
                        checks.append(_Check(level, stored._replace(probe=probe), request))
        first, again = (list(self._repeat([checks], fresh=False)) for _ in range(2))
        return [
            check.stored.probe._replace(
                made=seen.made, environment=json.dumps(seen.environment, sort_keys=True)
            )
            for check, seen, other in zip(checks, first, again, strict=True)
            if seen.made and seen.made == other.made
        ]

    def _contexts(self, design: Design, place: int) -> dict[Level, dict[str, Point]]:
        """For each of this factor's levels that has probes, a combination with each of its contexts."""
        firsts: dict[str, Level] = {}  # levels that differ only in name are one
        found: dict[Level, dict[str, Point]] = defaultdict(dict)
        for point in design.points:
            levels = point.levels[place : place + 1] or [each.measure for each in point.measurements]
            probed, earlier = [each for each in levels if each.stem in self._stored], point.levels[:place]
            if probed and self._doubtful.isdisjoint(each.stem for each in earlier):
                context = context_of(design.experiment.seed, (each.identity for each in earlier))
                for level in probed:
                    found[firsts.setdefault(level.stem, level)][context] = point
        return found

    def _settle_factor(self, seed: int, contexts: Mapping[Level, Mapping[str, Point]]) -> None:
        checks = [
            check
            for level, points in contexts.items()
            for check in self._checks(seed, level, level.variant, points)
        ]
        checked = {check.level for check in checks}
        suspects = []
        for check, seen in zip(checks, self._observe(checks), strict=True):
            if seen.made == check.stored.probe.made:
                self._accept(check, seen)
            else:
                suspects.append((check, seen))
        changed = self._confirm(suspects)
        for level, points in contexts.items():
            # A variant with no probe may be from a run that was stopped before it stored anything.
            if level in changed or (level.variant and level not in checked):
                self._choose_variant(seed, level, points, must_change=level in changed)
        self._checked |= {level.stem for level in checked}

    def _checks(self, seed: int, level: Level, variant: str, points: Mapping[str, Point]) -> Iterator[_Check]:
        """One for each series of runs. A built-in measure has one for each factor that it stands in for."""
        order = {context: number for number, context in enumerate(points)}

        def preference(stored: StoredProbe) -> tuple[object, ...]:
            probe, point = stored.probe, points[stored.probe.context]
            loads_kernels = probe.step == "evaluation" and not point.estimator.is_probed
            # Contamination, of which the last level tends to have most, reaches more of an estimator's code.
            is_clean = probe.step == "clean fit"
            return loads_kernels, max(probe.seconds, _QUICK_SECONDS), is_clean, -order[probe.context]

        usable = (
            each
            for each in self._stored[level.stem]
            if each.probe.variant == variant and each.probe.context in points
        )
        covered: set[object] = set()
        for stored in sorted(usable, key=preference):
            point = points[stored.probe.context]
            stands_for = [each for each in point.levels if each.is_probed and each.stem not in self._checked]
            covers = {
                (each.stem, stored.since, stored.probe.step == "combination")
                for each in ([level] if level.is_probed else stands_for)
            }
            if covers - covered and (request := self._request(seed, level, stored.probe, point)):
                covered |= covers
                yield _Check(level, stored, request)

    def _request(self, seed: int, level: Level, probe: Probe, point: Point) -> Repeat | None:
        replicate, rows = probe.replicate, tuple[str, ...]()
        if probe.step == "combination":
            cell = cell_of(point.key, identity_of(probe.stem, probe.variant))
            replicate, rows = ONCE, self._records.rows(cell)[: probe.replicate]
        if output_hash(rows) != probe.given:
            return None
        is_factor = level.kind in FACTORS
        factors = point.levels[: FACTORS.index(level.kind) + 1] if is_factor else point.levels
        task = Task(
            key=probe.context,
            seed=seed,
            factors=tuple(map(Level.reference, factors)),
            measures={} if is_factor else {level.stem: level.reference()},
            replicates=range(replicate, replicate + 1),
            collected=rows,
            lethal=frozenset() if is_factor else self._records.lethal(point.key),
        )
        return Repeat(task, probe.step)

    def _accept(self, check: _Check, seen: Observation) -> None:
        probe, since, _ = check.stored
        self.series[probe.stem] = min(since, self.series.get(probe.stem, since))
        if all(differences(each.environment, seen.environment) for each in self._records_of(probe)):
            self.confirmed.append(probe._replace(environment=json.dumps(seen.environment, sort_keys=True)))

    def _confirm(self, suspects: Sequence[tuple[_Check, Observation]]) -> set[Level]:
        """The levels whose mismatch repeats in a new worker, and has no other explanation."""
        times = [_confirmations(check.stored.probe) if seen.made else 0 for check, seen in suspects]
        repeats = [check for (check, _), count in zip(suspects, times, strict=True) for _ in range(count)]
        again = iter(self._repeat([repeats], fresh=True))
        changed, kept = set(), {}
        for (check, seen), count in zip(suspects, times, strict=True):
            probe = check.stored.probe
            if reason := reason_to_keep(self._records_of(probe), seen, [next(again) for _ in range(count)]):
                kept[check.level] = reason
            else:
                changed.add(check.level)
                self._history.mismatches.add(probe.stem)
        for level, reason in kept.items():
            if level not in changed:
                self._kept[reason].append(f"{level.kind} {level.name}")
                self._doubtful.add(level.stem)
        return changed

    def _choose_variant(
        self, seed: int, level: Level, points: Mapping[str, Point], *, must_change: bool
    ) -> None:
        """An earlier one whose probes match, so that changing back costs nothing, or else a new one."""
        self.series.pop(level.stem, None)
        for variant in dict.fromkeys(each.probe.variant for each in self._stored[level.stem]):
            checks = list(self._checks(seed, level, variant, points))
            pairs = list(zip(checks, self._observe(checks), strict=True))
            if pairs and all(seen.made == check.stored.probe.made for check, seen in pairs):
                for pair in pairs:
                    self._accept(*pair)
                self._history.variants[level.stem] = variant
                return
        if must_change:
            self._history.variants[level.stem] = secrets.token_hex(16)

    def _records_of(self, probe: Probe) -> list[StoredProbe]:
        return [each for each in self._stored[probe.stem] if _same_output(each.probe, probe)]

    def _observe(self, checks: Sequence[_Check]) -> list[Observation]:
        """Each step is taken once, however many variants have a probe of it."""
        new = {key: check for check in checks if (key := _step_of(check.stored.probe)) not in self._observed}
        # Starting a worker takes about as long as the slowest probe, so quick ones share one.
        seconds = sum(check.stored.probe.seconds for check in new.values())
        workers = min(math.ceil(seconds / LONGEST_SECONDS), self._resource.width()) if new else 0
        shares = [list(new.values())[first :: workers or 1] for first in range(workers or 1)]
        keys = (_step_of(check.stored.probe) for share in shares for check in share)
        self._observed.update(zip(keys, self._repeat(shares, fresh=False), strict=True))
        return [self._observed[_step_of(check.stored.probe)] for check in checks]

    def _repeat(self, shares: Sequence[Sequence[_Check]], *, fresh: bool) -> Iterator[Observation]:
        submit, repeat = self._resource.executor.submit, self._resource.repeat
        futures = {
            submit(repeat, [each.request for each in share], fresh): share for share in shares if share
        }
        while concurrent.futures.wait(futures, _BEAT_SECONDS).not_done:
            self._on_beat()
        for future, share in futures.items():
            try:
                yield from future.result()
            except Exception as error:  # the resource's own, such as a cluster's lost worker
                yield from [Observation(failure=describe(error))] * len(share)


def _confirmations(probe: Probe) -> int:
    affordable = int(LONGEST_SECONDS / max(probe.seconds, _QUICK_SECONDS))
    return min(max(affordable, _FEWEST_CONFIRMATIONS), _MOST_CONFIRMATIONS)


def _step_of(probe: Probe) -> tuple[object, ...]:
    return probe.stem, probe.context, probe.step, probe.replicate, probe.given


def _same_output(one: Probe, other: Probe) -> bool:
    return (_step_of(one), one.variant, one.made) == (_step_of(other), other.variant, other.made)
