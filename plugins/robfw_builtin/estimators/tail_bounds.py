"""The bounds on a component's estimated tails. The search and the theory share them."""

LEAST_DF, MOST_DF = 2.0, 200.0  # of a t, as in R's teigen
MOST_BAD_SHARE = 0.5  # of a contaminated Normal
