"""Where tasks run. This machine is one such place, and a Dask cluster is another."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass

import joblib

from robfw.identity.probes import Observation
from robfw.runner.pool import WorkerPool
from robfw.runner.task import Repeat, Setup, Task, TaskResult


@dataclass(frozen=True)
class ComputeResource:
    executor: Executor
    run: Callable[[Task], TaskResult]
    width: Callable[[], int]  # how many tasks to have submitted at a time, as things stand
    retryable: tuple[type[Exception], ...] = ()  # errors after which a task is worth submitting again
    repeat: Callable[[Sequence[Repeat], bool], list[Observation]] | None = None  # if it can repeat probes


@contextlib.contextmanager
def this_machine(setup: Setup, jobs: int | None, notify: Callable[[str], None]) -> Iterator[ComputeResource]:
    threads = jobs or joblib.cpu_count()
    with ThreadPoolExecutor(threads) as executor, contextlib.closing(WorkerPool(setup, notify)) as pool:
        yield ComputeResource(executor, pool.run, lambda: 2 * threads + 1, repeat=pool.repeat)
