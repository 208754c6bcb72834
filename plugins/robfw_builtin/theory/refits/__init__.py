"""The limit law and influence of an estimator that has only `fit`."""
