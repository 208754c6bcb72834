"""The bounds that the searches and the estimating equations share."""

LEAST_DF = 2.0  # of a t whose degrees of freedom are estimated, as in R's teigen
MOST_DF = 200.0  # likewise
MOST_BAD_SHARE = 0.5  # of a contaminated Normal, so that its good part is the majority
MAX_CONDITION = 1e12  # of one scatter, which leaves its least eigenvalue four digits
AT_CAP = 1 - 1e-6  # of the cap on the noise, which a fit on the cap meets only to rounding

HUGE = 1e300  # for infinity, where that could give NaN
TINY = 1e-300  # for 0, in a divisor or a logarithm
FAR = 1e140  # a distance whose square can still be summed
MAX_NEWTON_STEPS = 100  # within a bracket, which bisection alone would close in about 60
