"""The statistics that SQL gains when it is run through robfw. The stored views use none of them."""

import math
import sqlite3
from typing import Any

import numpy as np

from robfw.store.summaries import quantile_of, summarise


def add_functions(driver: sqlite3.Connection, faults: list[str]) -> None:
    """The driver hides why a function failed, so `faults` gains the reason."""

    def refuse(reason: str) -> None:
        faults.append(reason)
        raise ValueError(reason)

    class Median:
        def __init__(self) -> None:
            self.values: list[float] = []
            self.level: Any = 0.5

        def step(self, value: object) -> None:
            if isinstance(value, int | float):
                self.values.append(value)
            elif value is not None:
                refuse(f"{type(self).__name__.lower()} takes numbers, not {value!r:.40}")

        def finalize(self) -> float | None:
            return quantile_of(sorted(self.values), self.level) if self.values else None

    class Quantile(Median):
        def step(self, value: object, level: object = None) -> None:
            if not (isinstance(level, int | float) and 0 <= level <= 1):
                refuse(f"quantile(x, q) takes a q from 0 to 1, not {level!r:.40}")
            if self.values and level != self.level:
                refuse("quantile(x, q) takes one q for all rows of a group")
            self.level = level
            super().step(value)

    class Stdev(Median):
        def finalize(self) -> float | None:
            return summarise(np.array(self.values, float))["sd"]

    aggregates: list[tuple[Any, int]] = [(Median, 1), (Quantile, 2), (Stdev, 1)]
    for aggregate, arguments in aggregates:
        driver.create_aggregate(aggregate.__name__.lower(), arguments, aggregate)
    driver.create_function("sqrt", 1, _square_root, deterministic=True)  # some builds lack it


def _square_root(value: object) -> float | None:
    return math.sqrt(value) if isinstance(value, int | float) and value >= 0 else None
