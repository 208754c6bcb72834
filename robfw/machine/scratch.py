"""A temporary folder that lasts as long as the process."""

import atexit
import functools
import tempfile
from pathlib import Path


@functools.cache
def scratch_folder() -> Path:
    folder = tempfile.TemporaryDirectory(prefix="robfw-")
    atexit.register(folder.cleanup)
    return Path(folder.name)
