"""What belongs to this machine and its user, and so stays out of a store."""
