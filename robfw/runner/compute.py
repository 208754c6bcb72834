"""Where tasks run. This machine is one such place, and a Dask cluster is another."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import joblib

from robfw.identity.probes import Observation
from robfw.plugin.errors import InputError
from robfw.runner.pool import WorkerPool
from robfw.runner.task import Repeat, Setup, Task, TaskResult


@dataclass(frozen=True)
class ComputeResource:
    executor: Executor
    run: Callable[[Task], TaskResult]
    width: Callable[[], int]  # how many tasks to have submitted at a time, as things stand
    repeat: Callable[[Sequence[Repeat], bool], list[Observation]]  # see `WorkerPool.repeat`
    retryable: tuple[type[Exception], ...] = ()  # errors after which a task is worth submitting again


def jobs_and_client(jobs: int | None) -> tuple[int | None, Any]:
    """What `joblib.parallel_config` asks for: the jobs, unless they are given, and any Dask client.

    As in joblib, -1 jobs are one for each core, -2 one fewer, and so on. On a cluster they mean no limit.
    """
    backend, configured = joblib.parallel.get_active_backend()
    client = backend.client if type(backend).__name__ == "DaskDistributedBackend" else None
    if jobs is None:
        jobs = 1 if isinstance(backend, joblib.parallel.SequentialBackend) else configured
    if jobs == 0:
        raise InputError("jobs must not be 0. Leave it out to use every core.")
    if jobs is not None and jobs < 0:
        jobs = None if client else max(joblib.cpu_count() + 1 + jobs, 1)
    return jobs, client


@contextlib.contextmanager
def this_machine(setup: Setup, jobs: int | None, notify: Callable[[str], None]) -> Iterator[ComputeResource]:
    threads = jobs or joblib.cpu_count()
    with ThreadPoolExecutor(threads) as executor, contextlib.closing(WorkerPool(setup, notify)) as pool:
        yield ComputeResource(executor, pool.run, lambda: 2 * threads + 1, pool.repeat)
