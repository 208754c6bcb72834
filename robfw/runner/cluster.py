"""Running on a Dask cluster. Each of its workers keeps a `WorkerPool` for as long as the run lasts."""

import asyncio
import contextlib
import functools
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from distributed import Client, KilledWorker, SchedulerPlugin, WorkerPlugin, get_worker

from robfw.identity.probes import Observation
from robfw.plugin.errors import InputError, describe
from robfw.runner.compute import ComputeResource
from robfw.runner.pool import WorkerPool
from robfw.runner.task import Repeat, Setup, Task, TaskResult

_CONNECT_SECONDS = 10
_RECOUNT_SECONDS = 5
_LEAST_WIDTH = 200  # a queue for workers that are still to come, and a sign to a cluster that can grow


class _Pools(WorkerPlugin):
    """Dask installs this on every worker, those that join later too. It brings the code and the data."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup

    def setup(self, worker: Any) -> None:
        self.pool = WorkerPool(self._setup, logging.getLogger("distributed.worker").info)

    def teardown(self, worker: Any) -> None:
        self.pool.close()


class _Lease(SchedulerPlugin):
    """Takes the pools off the workers when the run's client goes, even if it was killed."""

    def __init__(self, name: str, client: str) -> None:
        self.name = name
        self._client = client

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self._client:
            scheduler.remove_plugin(self.name)
            scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)


def _run(name: str, task: Task) -> TaskResult:
    pools = get_worker().plugins.get(name)
    return pools.pool.run(task) if isinstance(pools, _Pools) else TaskResult(task, [])  # it is shutting down


def _repeat(name: str, requests: Sequence[Repeat], fresh: bool) -> list[Observation]:
    pools = get_worker().plugins[name]
    assert isinstance(pools, _Pools)
    return pools.pool.repeat(requests, fresh)


@contextlib.contextmanager
def _without_connection_tracebacks() -> Iterator[None]:
    """If the scheduler goes, Dask logs one for each heartbeat and each attempt to reconnect."""

    def is_news(record: logging.LogRecord) -> bool:
        return not (record.exc_info and isinstance(record.exc_info[1], OSError | asyncio.CancelledError))

    loggers = [
        logging.getLogger(name)
        for name in ("distributed.client", "distributed.batched", "tornado.application", "asyncio")
    ]
    for logger in loggers:
        logger.addFilter(is_news)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(is_news)


@contextlib.contextmanager
def dask_cluster(
    setup: Setup, scheduler: str | Client, jobs: int | None, notify: Callable[[str], None]
) -> Iterator[ComputeResource]:
    """`jobs`, if given, is the most tasks to have on the cluster at a time.

    A given client is only asked the way. The run has one of its own, whose end frees the cluster.
    """
    if isinstance(scheduler, str):
        address, security = scheduler, None
    elif scheduler.scheduler is None:
        raise InputError("the Dask client of joblib.parallel_config is closed")
    else:
        address, security = str(scheduler.scheduler.address), scheduler.security
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False, security=security)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with contextlib.ExitStack() as stack:
        stack.enter_context(_without_connection_tracebacks())
        stack.callback(client.close)
        name = f"robfw-{client.id}"
        try:
            client.register_plugin(_Lease(name, client.id), name)
            client.register_plugin(_Pools(setup), name)
        except Exception as error:
            raise InputError(
                f"the cluster at {address} cannot load robfw ({describe(error)}). "
                "Start its scheduler and workers from an environment like this one."
            ) from error

        @functools.lru_cache(maxsize=1)
        def threads(_period: float) -> int:
            count: int = sum(client.nthreads().values())
            if not count:
                notify(f"The cluster at {address} has no workers. Waiting for some.")
            return count

        def width() -> int:
            available = threads(time.monotonic() // _RECOUNT_SECONDS)
            return jobs or max(2 * available, _LEAST_WIDTH)

        # Dask gives a task up when four workers have died under it, as when batch jobs end one after another.
        run, repeat = functools.partial(_run, name), functools.partial(_repeat, name)
        yield ComputeResource(client.get_executor(pure=False), run, width, repeat, (KilledWorker,))
