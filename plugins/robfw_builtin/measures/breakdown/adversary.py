"""The search for fewer points: thin out a witness, then move what is left until it breaks the fit again.

A fit either breaks or holds, which says little about where to move. So where the estimator can refit from
a start, the search carries a broken solution along as a rival, and climbs the rival's merit less that of
the fit. Otherwise it climbs the damage that the criterion sees.
"""

import contextlib
import itertools
import math
from dataclasses import dataclass

import numpy as np

import robfw
from robfw_builtin.measures.breakdown.edits import Edit, Edits
from robfw_builtin.measures.breakdown.witness import Attack, Verifier, Witness
from robfw_builtin.problems.placements import Placements

_FRESH_DRAWS = 24
_THINNINGS = 12
_PATTERN_DRAWS = 3  # of each of the problem's own patterns, before any mixture
_MAX_RIVALS = 4
_SCREENING_COST, _CONFIRMATION_COST = 0.2, 5  # in fits


@dataclass(frozen=True)
class Candidate:
    """Points that have not broken the fit. Any margin to a rival outranks mere damage."""

    edit: Edit
    score: tuple[bool, float]
    fit: robfw.Fit | None = None
    rival: robfw.Fit | None = None


class _Found(Exception):
    """Ends the attempt in hand, since its count has been beaten."""


class Adversary:
    def __init__(
        self, verifier: Verifier, rng: np.random.Generator, budget: int, *, replacing: bool, unaided: bool
    ) -> None:
        """It is `unaided` if no standard scheme has been scanned for a start."""
        trial, problem = verifier.trial, verifier.detector.problem
        self._verifier, self._rng, self._fits_left = verifier, rng, float(budget)
        around = trial.clean.x, trial.clean_fit, verifier.detector.aims, rng
        placements, own = Placements(*around), problem.placements(*around)
        placements.include(own)
        self._edits = Edits(placements, trial.clean.x, rng, replacing=replacing)
        self._bisected_patterns = [*own.values()] * _PATTERN_DRAWS
        if problem.has_clusters:  # a random pattern is then only a start for the climb
            self._bisected_patterns = [*placements.decoys(), *own.values()] if unaided else []
        self._patience = max(15, min(150, budget // 20))
        self._reductions = _without_one_component(trial.clean_fit) if problem.has_clusters else []
        self._witnesses: list[Attack] = []  # ever smaller; the last ones may still await confirmation

    def search(self, witness: Witness | None, limit: int) -> Witness | None:
        """The smallest witness found within the budget, of at most `limit` points."""
        self._witnesses = self._verifier.candidates(witness)
        for pattern in self._bisected_patterns:
            if count := self._count_to_beat(limit):
                self._bisect(self._edits.draw(count, pattern))
        while self._fits_left > 0:
            with contextlib.suppress(_Found):
                if count := self._count_to_beat(limit):
                    self._attack(count)
                elif self._confirm_last():
                    break
        return self._verifier.last_standing(self._witnesses)

    def _count_to_beat(self, limit: int) -> int:
        return len(self._witnesses[-1].edit) - 1 if self._witnesses else limit

    def _bisect(self, edit: Edit) -> None:
        """If these points break the fit, bisect for the fewest of them that do. No budget cuts that short."""
        holds, count = 0, len(edit)
        while count > holds:
            if self._keep(self._verifier.attack(edit.take(np.arange(count)))):
                edit = self._witnesses[-1].edit
            else:
                holds = count
            count = (holds + len(edit)) // 2

    def _attack(self, count: int) -> None:
        """Climb with this many points: from the last witness, then from fresh draws and the closest miss."""
        closest = self._climb(self._thin(self._witnesses[-1]) if self._witnesses else self._draw(count))
        if not self._confirm_last():
            return
        for is_fresh in itertools.cycle([True, False, True]):
            if self._fits_left <= 0:
                return
            reached = self._climb(self._draw(count) if is_fresh else closest)
            closest = max(closest, reached, key=lambda candidate: candidate.score)

    def _confirm_last(self) -> bool:
        """Whether the smallest set so far stands. If not, it is dropped."""
        if not self._witnesses or isinstance(self._witnesses[-1], Witness):
            return True
        witness = self._verifier.confirm(self._witnesses.pop())
        self._witnesses += [witness] if witness else []
        return witness is not None

    def _thin(self, witness: Attack) -> Candidate:
        """Drop a half, a quarter and so on at random. If none of that breaks, the point least missed."""
        edit, rivals = witness.edit, [witness.fit] if witness.fit else []
        dropped = len(edit) // 2
        while dropped > 1:
            self._try(edit.take(self._rng.permutation(len(edit))[dropped:]), [])
            dropped //= 2
        # Copies of a point differ if they replace different rows.
        every = np.arange(len(edit))
        distinct = np.unique(edit.points, axis=0, return_index=True)[1] if edit.rows is None else every
        tried = self._rng.permutation(distinct)[:_THINNINGS]
        thinned = (self._try(edit.take(np.delete(every, row)), rivals) for row in tried)
        return max(thinned, key=lambda candidate: candidate.score)

    def _draw(self, count: int) -> Candidate:
        """The best of some fresh placements. Smaller ones are tried too, since more points can do less."""
        rivals = [*self._reductions, *(each.fit for each in self._witnesses if each.fit)]
        rivals = [rivals[i] for i in self._rng.permutation(len(rivals))[: self._rng.integers(1, _MAX_RIVALS)]]
        draws = max(1, min(_FRESH_DRAWS, self._patience // 2, int(self._fits_left)))
        for _ in range(draws // 2):
            self._try(self._edits.draw(math.ceil(count * self._rng.uniform(0.1, 1))), [])
        drawn = (self._try(self._edits.draw(count), rivals) for _ in range(draws))
        return max(drawn, key=lambda candidate: candidate.score)

    def _climb(self, candidate: Candidate) -> Candidate:
        """Keep moves that are no worse, until the pace of gain could not close the gap."""
        while self._fits_left > 0:
            before = candidate.score
            for _ in range(self._patience):
                edit = self._edits.move(candidate.edit)
                if self._fits_left > 0 and self._is_promising(edit, candidate):
                    moved = self._try(edit, [candidate.rival] if candidate.rival else [])
                    candidate = moved if moved.score >= candidate.score else candidate
            gap, gain = -candidate.score[1], candidate.score[1] - before[1]
            if candidate.score[0] == before[0] and not gain > max(gap, 0) / 8:
                break
        return candidate

    def _is_promising(self, edit: Edit, candidate: Candidate) -> bool:
        """Two refits cost far less than a fit, and the margin between them is the most that it could show."""
        if candidate.rival is None or candidate.fit is None:
            return True
        self._fits_left -= _SCREENING_COST
        sample = self._verifier.allowed(edit).applied_to(self._verifier.trial.clean)
        rival = self._verifier.descend(sample, candidate.rival, broken=True)
        if rival is None:
            return False
        sound = self._verifier.descend(sample, candidate.fit, broken=False)
        return sound is None or rival.merit - sound.merit >= candidate.score[1]

    def _keep(self, attack: Attack) -> bool:
        """Most finds are soon beaten, so confirming waits until the optimiser has once been caught out."""
        found = self._verifier.confirm(attack) if self._verifier.rejected else attack
        if found and found.cause:
            self._witnesses.append(found)
        return bool(found and found.cause)

    def _try(self, edit: Edit, rivals: list[robfw.Fit]) -> Candidate:
        verifier, estimator = self._verifier, self._verifier.trial.estimator
        self._fits_left -= 1
        attack = verifier.attack(edit)
        if self._keep(attack):
            raise _Found
        edit = attack.edit
        if attack.fit is None or attack.cause:
            self._fits_left -= _CONFIRMATION_COST
            return Candidate(edit, (False, -math.inf))

        best = Candidate(edit, (False, -verifier.detector.criterion.margin(attack.sample, attack.fit)))
        if (held := estimator.merit(attack.fit)) is not None:
            for start in rivals:
                rival = verifier.descend(attack.sample, start, broken=True)
                if rival and (score := (True, rival.merit - held)) > best.score:
                    best = Candidate(edit, score, attack.fit, rival.fit)
        return best


def _without_one_component(fit: robfw.Fit) -> list[robfw.Fit]:
    """The clean fit less each component in turn: a rival wherever the estimator chooses their number."""
    if fit.centers is None or fit.k < 2:
        return []

    def without(j: int) -> robfw.Fit:
        labels = None if fit.labels is None else np.where(fit.labels == j, -1, fit.labels - (fit.labels > j))
        kept = {name: np.delete(a, j, axis=0) if a.ndim else a for name, a in fit.parameters.items()}
        return robfw.Fit(labels=labels, parameters=kept)

    return list(map(without, range(fit.k)))
