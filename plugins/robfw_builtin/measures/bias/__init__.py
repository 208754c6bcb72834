"""Maximum bias: the search for the worst contamination of a population, its SQL and its figure."""
