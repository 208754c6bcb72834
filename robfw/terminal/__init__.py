"""What commands print in a terminal: progress, summaries of a run, and the list of plugins."""
