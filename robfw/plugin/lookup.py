"""What only the registry can find. It imports this package, so it puts its functions here."""

from collections.abc import Callable
from typing import Any

from robfw.plugin.problem import Problem

problem_of: Callable[[Any], Problem]
"""`robfw.problem_of`, for a problem that is declared by its name."""

estimator: Callable[[Any], Any]
"""`robfw.estimator`, for a function that is given as an estimator."""
