"""Model formulas, for `regress` and the source `csv`. This package loads pandas and formulaic."""

from robfw_builtin.data.formulas.parsing import Formula
from robfw_builtin.data.formulas.sheets import read_variables
from robfw_builtin.data.formulas.terms import Terms

__all__ = ["Formula", "Terms", "read_variables"]
