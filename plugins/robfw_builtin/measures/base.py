"""What the measures that match clusters share."""

import importlib

import robfw


class MatchingMeasure(robfw.Measure):
    """A measure that matches clusters. Loading the solver should not count towards a trial's time limit."""

    def prepare(self) -> None:
        importlib.import_module("scipy.optimize")
