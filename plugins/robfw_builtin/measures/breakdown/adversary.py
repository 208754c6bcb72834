"""The search for fewer points: thin out a witness, then move what is left until it breaks the fit again.

A fit either breaks or holds, which says little about where to move. So where the estimator can refit from
a start, the search carries a broken solution along as a rival, and climbs the rival's merit less that of
the fit. Otherwise it climbs the damage done to the clean clusters.
"""

import contextlib
import itertools
import math
from dataclasses import dataclass
from typing import cast

import numpy as np

import robfw
from robfw_builtin.measures.breakdown.placements import Placements
from robfw_builtin.measures.breakdown.witness import Play, Referee, Witness

_FRESH_DRAWS = 24
_THINNINGS = 12
_MAX_RIVALS = 4
_SCREENING_COST, _CONFIRMATION_COST = 0.2, 5  # in fits


@dataclass(frozen=True)
class Position:
    """Points that have not broken the fit. Any margin to a rival outranks mere damage."""

    points: robfw.Floats
    score: tuple[bool, float]
    fit: robfw.Fit | None = None
    rival: robfw.Fit | None = None


class _Found(Exception):
    """Ends the attempt in hand, since its count has been beaten."""


class Adversary:
    def __init__(self, referee: Referee, rng: np.random.Generator, budget: int) -> None:
        trial = referee.trial
        self._referee, self._rng, self._fits_left = referee, rng, float(budget)
        self._placements = Placements(trial.clean.x, trial.clean_fit.labels, referee.judge.aims, rng)
        self._patience = max(15, min(150, budget // 20))
        self._reductions = _without_one_component(trial.clean_fit)
        self._witnesses: list[Play] = []  # ever smaller; the last ones may still await confirmation

    def search(self, witness: Witness | None, limit: int) -> Witness | None:
        """The smallest witness found within the budget, of at most `limit` points."""
        self._witnesses = [witness] if witness else []
        while self._fits_left > 0:
            with contextlib.suppress(_Found):
                count = len(self._witnesses[-1].points) - 1 if self._witnesses else limit
                if count:
                    self._attack(count)
                elif self._confirm_last():
                    break
        while not self._confirm_last():
            pass
        return cast(Witness, self._witnesses[-1]) if self._witnesses else None

    def _attack(self, count: int) -> None:
        """Climb with this many points: from the last witness, then from fresh draws and the closest miss."""
        closest = self._climb(self._thin(self._witnesses[-1]) if self._witnesses else self._draw(count))
        if not self._confirm_last():
            return
        for is_fresh in itertools.cycle([True, False, True]):
            if self._fits_left <= 0:
                return
            reached = self._climb(self._draw(count) if is_fresh else closest)
            closest = max(closest, reached, key=lambda position: position.score)

    def _confirm_last(self) -> bool:
        """Whether the smallest set so far stands. If not, it is dropped."""
        if not self._witnesses or isinstance(self._witnesses[-1], Witness):
            return True
        witness = self._referee.confirm(self._witnesses.pop())
        self._witnesses += [witness] if witness else []
        return witness is not None

    def _thin(self, witness: Play) -> Position:
        """Drop a half, a quarter and so on at random. If none of that breaks, the point least missed."""
        points, rivals = witness.points, [witness.fit] if witness.fit else []
        dropped = len(points) // 2
        while dropped > 1:
            self._try(self._rng.permutation(points)[dropped:], [])
            dropped //= 2
        distinct = self._rng.permutation(np.unique(points, axis=0, return_index=True)[1])
        thinned = (self._try(np.delete(points, row, axis=0), rivals) for row in distinct[:_THINNINGS])
        return max(thinned, key=lambda position: position.score)

    def _draw(self, count: int) -> Position:
        """The best of some fresh placements. Smaller ones are tried too, since more points can do less."""
        rivals = [*self._reductions, *(each.fit for each in self._witnesses if each.fit)]
        rivals = [rivals[i] for i in self._rng.permutation(len(rivals))[: self._rng.integers(1, _MAX_RIVALS)]]
        draws = max(1, min(_FRESH_DRAWS, self._patience // 2, int(self._fits_left)))
        for _ in range(draws // 2):
            self._try(self._placements.draw(math.ceil(count * self._rng.uniform(0.1, 1))), [])
        drawn = (self._try(self._placements.draw(count), rivals) for _ in range(draws))
        return max(drawn, key=lambda position: position.score)

    def _climb(self, position: Position) -> Position:
        """Keep moves that are no worse, until the pace of gain could not close the gap."""
        while self._fits_left > 0:
            before = position.score
            for _ in range(self._patience):
                points = self._placements.move(position.points)
                if self._fits_left > 0 and self._is_promising(points, position):
                    moved = self._try(points, [position.rival] if position.rival else [])
                    position = moved if moved.score >= position.score else position
            gap, gain = -position.score[1], position.score[1] - before[1]
            if position.score[0] == before[0] and not gain > max(gap, 0) / 8:
                break
        return position

    def _is_promising(self, points: robfw.Floats, position: Position) -> bool:
        """Two refits cost far less than a fit, and the margin between them is the most that it could show."""
        if position.rival is None or position.fit is None:
            return True
        self._fits_left -= _SCREENING_COST
        sample = self._referee.trial.clean.add(points)
        rival = self._referee.descend(sample, position.rival, broken=True)
        if rival is None:
            return False
        sound = self._referee.descend(sample, position.fit, broken=False)
        return sound is None or rival.merit - sound.merit >= position.score[1]

    def _try(self, points: robfw.Floats, rivals: list[robfw.Fit]) -> Position:
        referee, estimator = self._referee, self._referee.trial.estimator
        self._fits_left -= 1
        play = referee.play(points)
        # Most finds are soon beaten, so confirming waits until the optimiser has once been caught out.
        if play.cause and (found := referee.confirm(play) if referee.rejected else play):
            self._witnesses.append(found)
            raise _Found
        if play.fit is None or play.cause:
            self._fits_left -= _CONFIRMATION_COST
            return Position(points, (False, -math.inf))

        best = Position(points, (False, -referee.judge.health(play.sample, play.fit)))
        if (held := estimator.merit(play.fit)) is not None:
            for start in rivals:
                rival = referee.descend(play.sample, start, broken=True)
                if rival and (score := (True, rival.merit - held)) > best.score:
                    best = Position(points, score, play.fit, rival.fit)
        return best


def _without_one_component(fit: robfw.Fit) -> list[robfw.Fit]:
    """The clean fit less each component in turn: a rival wherever the estimator chooses their number."""
    if fit.centers is None or fit.k < 2:
        return []
    return [
        robfw.Fit(
            labels=np.where(fit.labels == j, -1, fit.labels - (fit.labels > j)),
            centers=np.delete(fit.centers, j, axis=0),
            scatters=None if fit.scatters is None else np.delete(fit.scatters, j, axis=0),
            weights=None if fit.weights is None else np.delete(fit.weights, j),
        )
        for j in range(fit.k)
    ]
