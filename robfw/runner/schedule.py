"""Running a plan on joblib."""

import warnings
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace

import joblib

from robfw.definition.experiment import Experiment
from robfw.design.levels import Level
from robfw.runner.plan import Plan, Work
from robfw.runner.pool import WorkerPool
from robfw.runner.task import PluginRef, Task, TrialReport

_TASK_SECONDS = 0.25  # long enough to hide a task's overhead, and little to lose
_MAX_TASK_TRIALS = 2000


def run_plan(
    experiment: Experiment,
    plan: Plan,
    *,
    jobs: int | None,
    collected: Callable[[str], tuple[str, ...]],
    notify: Callable[[str], None],
) -> Generator[list[TrialReport], None, None]:
    """Yield each task's reports as they arrive. Store them before asking for more: `collected` reads them."""
    contents = {file.digest: file.content for file in experiment.files.values()}
    pace = _Pace()
    trial_tasks = (part for work in plan.trials for part in pace.cut(_task(experiment, work)))
    once_tasks = (
        replace(_task(experiment, work), collected=collected(work.combines) if work.combines else ())
        for work in plan.once
    )
    with WorkerPool(experiment.local, contents, notify) as pool:
        for tasks in trial_tasks, once_tasks:
            parallel = joblib.Parallel(
                n_jobs=jobs or joblib.cpu_count(),
                backend="threading",
                batch_size=1,
                return_as="generator_unordered",
            )
            results = parallel(joblib.delayed(pool.run)(task) for task in tasks)
            try:
                for reports in results:
                    pace.observe(reports)
                    yield reports
            finally:
                with warnings.catch_warnings(
                    action="ignore"
                ):  # joblib warns of tasks that an interrupt cancels
                    results.close()


def _task(experiment: Experiment, work: Work) -> Task:
    return Task(
        key=work.point.key,
        seed=experiment.seed,
        factors=tuple(map(_reference, work.point.levels)),
        measures={cell: _reference(level) for cell, level in work.measures.items()},
        replicates=work.replicates,
        timeout=experiment.timeout,
        local=experiment.local,
        files={path: file.digest for path, file in experiment.files.items()},
    )


def _reference(level: Level) -> PluginRef:
    return PluginRef(level.plugin.plugin_kind, level.plugin.name, level.given, level.code, level.left_out)


class _Pace:
    """Sizes tasks by how long their combination's trials have taken. Sizes never affect results."""

    def __init__(self) -> None:
        self._sizes: dict[str, int] = {}

    def cut(self, task: Task) -> Iterator[Task]:
        remaining = task.replicates
        while remaining:
            size = self._sizes.get(task.key, 1)
            yield replace(task, replicates=remaining[:size])
            remaining = remaining[size:]

    def observe(self, reports: list[TrialReport]) -> None:
        # A trial that ended its worker has no time, and is anything but quick.
        seconds = sum(report.seconds or _TASK_SECONDS for report in reports)
        affordable = int(len(reports) * _TASK_SECONDS / seconds)
        self._sizes[reports[0].key] = max(1, min(affordable, 16 * len(reports), _MAX_TASK_TRIALS))
