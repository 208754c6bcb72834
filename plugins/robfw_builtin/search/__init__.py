"""The parts of a random search for a global optimum, for the built-in estimators and for your own.

`restart` repeats a local search until its best result recurs. `through_subsamples` solves a large sample by
way of smaller ones. `StandardForm` makes a search independent of the order of the rows and columns.
"""

from robfw_builtin.search.restarts import Best, restart
from robfw_builtin.search.standard_form import StandardForm
from robfw_builtin.search.subsamples import stratified_rows, through_subsamples

__all__ = ["Best", "StandardForm", "restart", "stratified_rows", "through_subsamples"]
