"""Opening the debugger where there is no exception to examine, as after a crash."""

import contextlib
import inspect
import pdb
import sys
from collections.abc import Iterator
from types import FrameType

from robfw.plugin.factors import Estimator


@contextlib.contextmanager
def stopping_in_fit(estimator: Estimator) -> Iterator[None]:
    code = inspect.unwrap(type(estimator).fit).__code__

    def wait_for_fit(frame: FrameType, *_: object) -> None:
        if frame.f_code is code:
            pdb.Pdb().set_trace(frame)

    before = sys.gettrace()
    sys.settrace(wait_for_fit)
    try:
        yield
    finally:
        sys.settrace(before)
