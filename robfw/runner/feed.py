"""Cutting work into tasks, lazily. Their sizes never affect results."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from robfw.definition.experiment import Experiment
from robfw.design.levels import Level
from robfw.runner.plan import Work
from robfw.runner.task import Task, TaskResult

_TASK_SECONDS = 0.4  # long enough to hide a task's overhead, and little to lose
_MAX_TASK_TRIALS = 5000
_MAX_GROWTH = 16
_MAX_SHRINKAGE = 8


class Feed:
    """Sizes tasks by how long trials have taken, and takes back what a task leaves undone."""

    def __init__(self, experiment: Experiment, collected: Callable[[Work], tuple[str, ...]]) -> None:
        self.waiting = 0  # trials
        self._experiment = experiment
        self._collected = collected
        self._uncut: deque[Work] = deque()
        self._rests: deque[Task] = deque()
        self._sizes: dict[str, int] = {}
        self._latest_size = 1  # the guess for a combination that has not been timed
        self._lethal: dict[str, frozenset[int]] = {}

    def add(self, works: Sequence[Work]) -> None:
        self._uncut += works
        self.waiting += sum(len(work.replicates) for work in works)

    def tasks(self, width: int) -> Iterator[Task]:
        """Tasks until none is waiting. Near the end they shrink, so that `width` of them end together."""
        while self.waiting:
            whole = self._rests.popleft() if self._rests else self._task(self._uncut.popleft())
            size = self._sizes.get(whole.key, self._latest_size)
            size = min(size, max(size // _MAX_SHRINKAGE, self.waiting // width) + 1)
            if rest := whole.replicates[size:]:
                self._rests.appendleft(replace(whole, replicates=rest))
            task = replace(
                whole, replicates=whole.replicates[:size], lethal=self._lethal.get(whole.key, whole.lethal)
            )
            self.waiting -= len(task.replicates)
            yield task

    def observe(self, result: TaskResult) -> None:
        task, reports, *_ = result
        if task.lethal:
            self._lethal[task.key] = self._lethal.get(task.key, task.lethal) | task.lethal
        if undone := task.replicates[len(reports) :]:
            self._rests.appendleft(replace(task, replicates=undone))
            self.waiting += len(undone)
        if reports:
            # A trial that ended its worker has no time, and is anything but quick.
            seconds = sum(seconds or _TASK_SECONDS for _, seconds, *_ in reports)
            affordable = int(len(reports) * _TASK_SECONDS / seconds)
            proven = max(len(reports) * _MAX_GROWTH, self._latest_size)
            self._sizes[task.key] = self._latest_size = max(1, min(affordable, proven, _MAX_TASK_TRIALS))

    def _task(self, work: Work) -> Task:
        return Task(
            key=work.point.key,
            seed=self._experiment.seed,
            factors=tuple(map(Level.reference, work.point.levels)),
            measures={key: level.reference() for key, level in work.measures.items()},
            replicates=work.replicates,
            collected=self._collected(work),
        )
