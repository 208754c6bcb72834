"""All that decides whether a stored result is current: hashes of code, the inputs it used, and probes."""
