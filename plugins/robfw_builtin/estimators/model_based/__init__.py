"""Model-based clustering: `mixture` and `tclust`.

mixture/, tclust/  The estimators as their papers define them: settings, likelihood and theorems.
tuning/            How a mixture chooses what its user left open. But for OTRIMLE, this is our own method.
search/            The search for the global maximum. Begin with `optimum`.
em/                The local search for a mixture: EM, ECM or CEM, accelerated by SQUAREM.
partitions/        The local search for a partition: concentration steps, exchanges and basin hopping.
equations/         Both estimators as Z-estimators, for their limit laws.

A *spike* is a component on one row, or on copies of it, whose scales are all at the floor. A *spurious*
maximum owes its height to a few rows that happen to lie close together, or near a plane.
"""
