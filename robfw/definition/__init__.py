"""Reading an experiment file."""
