"""Choosing from the data what a mixture's user left open. None of this is in Hennig (2004).

`spread` gives the default floor on scales. `pilot` fits a t mixture with a proper density for the noise, and
`rules` chooses the settings at which Hennig's estimator is most like it. Those are our own method, and
`otrimle` is Coretto and Hennig's. Each ends in a `mixture.likelihood.Likelihood`, whose tuning is fixed.
"""
