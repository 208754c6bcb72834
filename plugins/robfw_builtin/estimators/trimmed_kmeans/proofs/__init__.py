"""What is proved of a sample: lower bounds on its optimum, and its breakdown counts. See docs/proofs.md."""
