"""The `mixture` estimator."""

from robfw_builtin.estimators.mixture.estimator import Mixture

__all__ = ["Mixture"]
