"""The EM algorithm: from a start to a local maximum. Begin with `squarem`.

The symbols are those of Hennig (2004), Section 2: component j has the weight π_j and the centre a_j, and p_ij
is row i's membership of it. The noise is j = 0, with the density b. His squared scale is here a matrix Σ_j,
and Q_ij is the squared Mahalanobis distance.
"""
