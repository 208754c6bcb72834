"""The fewest points, put anywhere, that are found to break a fit."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import Field

import robfw
from robfw_builtin.contaminations.noise import Cellwise, HeavyTails, UniformNoise
from robfw_builtin.contaminations.placed import Inliers, Outliers
from robfw_builtin.measures.breakdown.adversary import Adversary
from robfw_builtin.measures.breakdown.detector import Detector, with_possible_rows
from robfw_builtin.measures.breakdown.directions import names_directions
from robfw_builtin.measures.breakdown.edits import Edit
from robfw_builtin.measures.breakdown.point import (
    CENSORED,
    CountSearch,
    affordable_fits,
    directions_for,
    first_count,
    lowered,
    spoilt_trials,
    variants_of,
)
from robfw_builtin.measures.breakdown.witness import Attack, Verifier, Witness
from robfw_builtin.measures.sketch import sketch
from robfw_builtin.problems.matching import assigned_labels

_USUAL_BUDGET = 5000


class WorstCaseBreakdown(CountSearch):
    """A search for the fewest points that break the fit. It stores them, for `points` to replay.

    They are added, or they replace rows of the search's choice, as the contamination's mode says.
    """

    name = "worst_case_breakdown"
    _role = "breakdown_adversary"
    applies_contamination = False

    budget: int | None = Field(
        default=None,
        ge=1,
        description="fits to spend after the standard schemes; if unset, 5,000 or a million over n if less",
    )

    scan: int | None = Field(
        default=None,
        ge=0,
        description="as for `breakdown_point`, of the standard schemes; 0 skips them, for a quick search",
    )
    within_range: bool = Field(
        default=False,
        description="keep each coordinate of a point between the clean rows' least and greatest",
    )

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"budget": 10, "max_count": 8}]

    def evaluate(self, trial: robfw.Trial) -> robfw.Result:
        if (mode := trial.mode) == "delete":
            raise robfw.NotApplicable(
                f"{trial.contamination.name} deletes rows, and the adversary places them"
            )
        if mode == "other":
            raise robfw.NotApplicable(f"{trial.contamination.name} neither just adds rows nor replaces them")
        result = super().evaluate(trial)
        if result.values["censored"]:
            return result
        x, problem = trial.clean.x, robfw.problem_of(trial.estimator)
        backdrop = sketch(
            trial.data,
            x,
            assigned_labels(trial.clean_fit, x),
            has_response=problem.has_response,
            columns=trial.clean.columns,
        )
        return robfw.Result(result.values, result.details | {"sketch": backdrop})

    def search(self, trial: robfw.Trial, detector: Detector) -> robfw.Result:
        return self.search_each(trial, [detector])[0]

    def search_each(self, trial: robfw.Trial, detectors: list[Detector]) -> list[robfw.Result]:
        n, replacing = len(trial.clean.x), trial.mode == "replace"
        limit = min(self.max_count or n, n) if replacing else self.max_count or n
        budget = self.budget or min(_USUAL_BUDGET, affordable_fits(n))
        scan = affordable_fits(n) if self.scan is None else self.scan
        searches = []
        for verifier in Verifier.for_clusters(trial, detectors, within_range=self.within_range):
            standard = _best_standard_scheme(verifier, scan, limit)
            adversary = Adversary(verifier, trial.rng, budget, replacing=replacing, unaided=not scan)
            searches.append((verifier, standard, adversary.search(standard, limit)))
        # A later search may have met a smaller set that breaks an earlier cluster.
        return [
            self._result(verifier, standard, verifier.last_standing(verifier.candidates(witness)), limit)
            for verifier, standard, witness in searches
        ]

    @staticmethod
    def _result(
        verifier: Verifier, standard: Witness | None, witness: Witness | None, limit: int
    ) -> robfw.Result:
        details = {"standard_count": standard and len(standard.edit), "rejected": verifier.rejected}
        if witness is None:
            return robfw.Result(CENSORED, details | {"max_count": limit})
        count = len(witness.edit)
        return robfw.Result(
            {"count": count, "point": count / len(witness.sample.x), "censored": 0},
            witness.edit.as_details() | {"cause": witness.cause, "confirmed_by": verifier.method} | details,
        )


def _best_standard_scheme(verifier: Verifier, scan: int, limit: int) -> Witness | None:
    trial = verifier.trial
    if not scan and names_directions(verifier.detector.problem):
        return None
    # Even a quick search looks for a direction, since no random pattern would come upon it.
    outliers = Outliers.model_validate({"mode": trial.mode})
    directions, limit = directions_for(outliers, trial, verifier.detector, limit)
    schemes = _standard_schemes(trial, directions) if scan else variants_of(outliers, trial, directions)

    def breaking(count: int, *, nearer: bool = False) -> Iterator[Attack]:
        trials: Iterator[robfw.Trial] = map(with_possible_rows, spoilt_trials(trial, schemes, count))
        for spoilt in verifier.detector.at_moderate_distance(trials) if nearer else trials:
            if not len(edit := Edit.between(trial.clean, spoilt.sample)):
                continue
            is_moved = not np.array_equal(verifier.allowed(edit).points, edit.points)
            is_candidate = is_moved or verifier.detector.apparent_cause_in(spoilt)
            if is_candidate and (attack := verifier.attack(edit)).cause:
                yield attack

    def confirmed(count: int, *, nearer: bool = False) -> Witness | None:
        return next(filter(None, map(verifier.confirm, breaking(count, nearer=nearer))), None)

    # Confirming is slow and seldom fails, so at first only the outcome of the whole scan is confirmed.
    first, sound = first_count(lambda count: next(breaking(count), None), scan, limit), None
    if first:
        witness = verifier.confirm(first[1])
        sound = (first[0], witness) if witness else first_count(confirmed, scan, limit)
    sound = lowered(sound, functools.partial(confirmed, nearer=True), limit)
    return sound[1] if sound else None


def _standard_schemes(trial: robfw.Trial, directions: list[robfw.Floats]) -> list[robfw.Contamination]:
    """The file's scheme and the built-in ones at their defaults, drawn as `breakdown_point` draws them."""
    own = [] if trial.combination.left_out else [trial.contamination]
    usable: list[robfw.Contamination] = []
    mode: dict[str, Any] = {"mode": trial.mode}
    for scheme in [*own, *(each(**mode) for each in (Outliers, Inliers, UniformNoise, HeavyTails, Cellwise))]:
        try:
            scheme.check(trial.data)
            one = next(spoilt_trials(trial, [scheme], 1), None)
        except robfw.NotApplicable:
            continue
        if one is not None and (one.sample.origin < 0).any():
            usable += [each for each in variants_of(scheme, trial, directions) if each not in usable]
    return usable
