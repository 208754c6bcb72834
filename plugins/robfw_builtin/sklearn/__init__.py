"""robfw's estimators as scikit-learn classes. They have the plugins' settings, and -1 labels an outlier."""

from robfw_builtin.sklearn.clustering import RobustMixture, TClust, TrimmedKMeans
from robfw_builtin.sklearn.covariance import MCD
from robfw_builtin.sklearn.regression import LTSRegressor, MMRegressor

__all__ = ["MCD", "LTSRegressor", "MMRegressor", "RobustMixture", "TClust", "TrimmedKMeans"]
