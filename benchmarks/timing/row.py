"""One line of the benchmark's output."""

import math
import os
from pathlib import Path
from typing import NamedTuple

from peers import ONE_CORE


class Row(NamedTuple):
    """Times are CPU seconds, and shares are of the seeds that reach the best known objective. NaN is none."""

    kind: str
    what: str
    data: str
    shape: str
    half: str
    seconds: float
    peer: str = ""
    peer_seconds: float = math.nan
    baseline_seconds: float = math.nan
    share: float = math.nan
    peer_share: float = math.nan
    baseline_share: float = math.nan

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds

    @property
    def baseline_ratio(self) -> float:
        return self.baseline_seconds / self.seconds


def environment(checkout: Path | None = None) -> dict[str, str]:
    """For a process on one core, which imports the robfw of this checkout if one is given."""
    path = {"PYTHONPATH": f"{checkout}{os.pathsep}{checkout / 'plugins'}"} if checkout else {}
    return os.environ | ONE_CORE | path
