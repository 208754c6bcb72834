"""How much the shares of a population's parts vary from sample to sample."""

import numpy as np

import robfw
from robfw import Floats


def share_covariance(population: robfw.Population) -> Floats:
    """The covariance of the parts' shares of a sample, times its number of rows."""
    if (mixing := population.mixing) is None:
        return _multinomial(population) * (not population.fixed_shares)
    clean, bad, share = mixing.clean, mixing.bad, mixing.share
    own = (1 - share) * share_covariance(clean)
    if mixing.replacing:  # which rows go is random, even where the clean shares were fixed
        own = (1 - share) * (own + share * _multinomial(clean))
    exchange, count = np.append(-clean.weights, bad.weights), len(clean.parts)
    covariance = (not mixing.fixed_share) * share * (1 - share) * np.outer(exchange, exchange)
    covariance[:count, :count] += own
    covariance[count:, count:] += share * share_covariance(bad)
    present = np.flatnonzero(mixing.weights)
    return np.asarray(covariance[np.ix_(present, present)])


def is_independent(population: robfw.Population) -> bool:
    """Whether the rows of a sample are independent draws."""
    return all(part.random for part in population.parts) and np.allclose(
        share_covariance(population), _multinomial(population)
    )


def _multinomial(population: robfw.Population) -> Floats:
    return np.diag(population.weights) - np.outer(population.weights, population.weights)
