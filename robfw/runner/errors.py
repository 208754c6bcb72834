"""The failure of a run as a whole, as against that of a trial."""


class RunError(RuntimeError):
    """The run cannot go on, through no fault of its input: a full disk, say. The message stands alone."""
