"""A combination as a run or a replay has it, where another replicate's fit may end the process."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from robfw.plugin.trial import Combination, Trial


@dataclass(frozen=True, kw_only=True, eq=False)
class SupervisedCombination(Combination):
    lethal: frozenset[int]  # replicates whose fit is known to end its process
    on_borrow: Callable[[int | None], None]  # told which replicate is in use, and None when that is over

    def first_trials(self) -> Iterator[Trial]:
        for trial in super().first_trials():
            if trial.replicate not in self.lethal:
                self.on_borrow(trial.replicate)
                try:
                    yield trial
                finally:
                    self.on_borrow(None)
