"""The limit law of an estimator, from its estimating function and the population."""
