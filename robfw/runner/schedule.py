"""Running tasks through joblib, no faster than their results are taken."""

import itertools
import operator
import queue
import warnings
from collections.abc import Callable, Generator
from concurrent.futures import Future
from typing import Any, NamedTuple

import joblib

from robfw.plugin.errors import InputError, RunError, describe
from robfw.runner.compute import ComputeResource
from robfw.runner.feed import Feed
from robfw.runner.task import TaskResult

_BEAT_SECONDS = 0.1
_MOST_SUBMISSIONS = 10  # of one task, in case it is itself what brings the machines down


def run_tasks(feed: Feed, resource: ComputeResource) -> Generator[TaskResult | None, None, None]:
    """Yield each task's result as it arrives, and None ten times a second while none does."""
    try:
        while feed.waiting:
            yield from _one_call(feed, resource)
    except (InputError, RunError):
        raise
    except Exception as error:  # plugins' errors are caught in the workers, so this is the resource's own
        raise RunError(f"the workers were lost ({describe(error):.300}).") from error


def _one_call(feed: Feed, resource: ComputeResource) -> Generator[TaskResult | None, None, None]:
    """One call of joblib, whose width is fixed. It ends when no task waits or the resource outgrows it."""
    width = resource.width()
    fits = itertools.takewhile(lambda _: resource.width() <= 2 * width, itertools.count())
    backend = _PacedBackend(resource)
    parallel = joblib.Parallel(
        n_jobs=2,  # with 1, joblib would run the tasks itself; `pre_dispatch` is what sets the width
        pre_dispatch=width,
        backend=backend,
        batch_size=1,
        return_as="generator_unordered",
    )
    tasks = (task for _, task in zip(fits, feed.tasks(width), strict=False))
    results = parallel(map(joblib.delayed(resource.run), tasks))
    try:
        while backend.submitted:
            if backend.hand_over(_BEAT_SECONDS):
                feed.observe(result := next(results))
                yield result
            else:
                yield None
        next(results, None)  # raises what joblib caught while it made a task
    finally:
        with warnings.catch_warnings(action="ignore"):  # joblib warns of tasks that an interrupt cancels
            results.close()


class _Submission(NamedTuple):
    call: Callable[[], Any]
    callback: Callable[[Future[Any]], None]
    number: int


class _PacedBackend(joblib.ParallelBackendBase):  # type: ignore[misc]
    """A joblib backend that tells joblib of a finished task only when the caller is ready for its result.

    joblib submits a task for each that finishes. Its own backends tell it at once, so results would pile up
    behind a slow disk. Its Dask backend also waits for ever on a task that Dask has given up, and runs the
    tasks in this process if the cluster has a single thread.
    """

    supports_retrieve_callback = True

    def __init__(self, resource: ComputeResource) -> None:
        super().__init__(nesting_level=0)
        self.submitted: dict[Future[Any], _Submission] = {}
        self._resource = resource
        self._finished: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()

    def effective_n_jobs(self, n_jobs: int) -> int:
        return n_jobs

    def submit(self, func: Callable[[], Any], callback: Callable[[Future[Any]], None]) -> Future[Any]:
        return self._submit(_Submission(func, callback, 1))

    def retrieve_result_callback(self, out: Future[Any]) -> Any:
        if out.cancelled():
            raise RunError("the connection to the Dask scheduler was lost.")
        return out.result()

    def hand_over(self, seconds: float) -> bool:
        """Wait this long at most for a task to finish, and pass it to joblib."""
        try:
            future = self._finished.get(timeout=seconds)
        except queue.Empty:
            return False
        submission = self.submitted.pop(future)
        mishap = not future.cancelled() and isinstance(future.exception(), self._resource.retryable)
        if mishap and submission.number < _MOST_SUBMISSIONS:
            self._submit(submission._replace(number=submission.number + 1))
            return False
        submission.callback(future)
        return True

    def _submit(self, submission: _Submission) -> Future[Any]:
        future = self._resource.executor.submit(operator.call, submission.call)  # Dask needs a named function
        self.submitted[future] = submission
        future.add_done_callback(self._finished.put)
        return future
