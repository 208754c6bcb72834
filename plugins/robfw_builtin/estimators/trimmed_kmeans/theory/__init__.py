"""The limit law of García-Escudero, Gordaliza and Matrán (1999), for a population and from a sample."""
