"""One kernel on several parts of the rows at once, with its sums pooled.

Each part has a thread, and all take the same steps, since they see the same sums. The parts and the order
of the sums do not depend on the cores, so neither does the result. Cores only say how many threads may run.
"""

import contextlib
import ctypes
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from robfw import Floats
from robfw_builtin.numerics.callback import call
from robfw_builtin.numerics.compiled import helper
from robfw_builtin.numerics.threads import thread_count

Result = TypeVar("Result")

_POINTER = ctypes.POINTER(ctypes.c_double)
_CALLBACK = ctypes.CFUNCTYPE(None, _POINTER, _POINTER, ctypes.c_int64, ctypes.c_double)


@helper
def pool(team: int, values: Floats) -> None:
    """Replace each value by its sum over the parts. With a `team` of 0 there is one part."""
    if team:
        call(team, values, values, values.size, 0.0)


@helper
def pooled(team: int, value: float, cell: Floats) -> float:
    cell[0] = value
    pool(team, cell)
    return float(cell[0])


@helper
def own_share(team: int, costs: Floats, wanted: int, cell: Floats) -> int:
    """How many of the `wanted` least costs of all parts are among these. Of equal ones, the first count."""
    cell[0] = wanted
    if team:
        call(team, costs, cell, len(costs), float(wanted))
    return min(int(cell[0]), len(costs))  # no answer comes once another part has failed


def as_team(tasks: Sequence[Callable[[int], Result]]) -> list[Result]:
    """Run the tasks, each with the `team` that its kernel must pass to the functions above."""
    team = _Team(len(tasks))
    with ThreadPoolExecutor(len(tasks)) as threads:
        return list(threads.map(team.run, range(len(tasks)), tasks))


class _Team:
    def __init__(self, size: int) -> None:
        self._brought: list[Floats] = [np.empty(0)] * size
        self._answers: list[Floats] = []
        self._wanted = 0
        # With every core to use, the system shares them out better than taking turns does.
        has_all_cores = thread_count() >= (os.cpu_count() or 1)
        self._cores = threading.Semaphore(size if has_all_cores else thread_count())
        self._meeting = threading.Barrier(size, self._answer)

    def run(self, member: int, task: Callable[[int], Result]) -> Result:
        callback = _CALLBACK(partial(self._meet, member))
        try:
            with self._cores:
                return task(ctypes.cast(callback, ctypes.c_void_p).value or 0)
        except BaseException:
            self._meeting.abort()  # or the others would wait for ever
            raise

    def _meet(self, member: int, values: Any, out: Any, count: int, wanted: float) -> None:
        self._brought[member], self._wanted = np.ctypeslib.as_array(values, (count,)), int(wanted)
        self._cores.release()
        with contextlib.suppress(threading.BrokenBarrierError):
            self._meeting.wait()
            answer = self._answers[member]
            np.ctypeslib.as_array(out, answer.shape)[:] = answer
        self._cores.acquire()

    def _answer(self) -> None:
        if not self._wanted:
            self._answers = [reduce(np.add, self._brought)] * len(self._brought)
            return
        costs = np.concatenate(self._brought)
        costs.partition(self._wanted - 1)
        cutoff = costs[self._wanted - 1]
        below = np.array([np.count_nonzero(each < cutoff) for each in self._brought])
        ties = np.cumsum([np.count_nonzero(each == cutoff) for each in self._brought])
        shares = below + np.diff(ties.clip(max=self._wanted - below.sum()), prepend=0)
        self._answers = list(shares[:, None].astype(np.float64))
