"""The exceptions that robfw and its plugins exchange, and the wording that messages share."""

import difflib
import errno
from collections.abc import Iterable

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)  # a full disk or quota, which is no plugin's fault


class InputError(ValueError):
    """Something that the user gave is wrong. The message names the cause and stands alone."""


class NotApplicable(Exception):
    """Raised by a plugin to have a result stored as `skipped`, with this reason."""


class PluginError(Exception):
    """A data source, contamination or estimator failed in a trial. `__cause__` is what it raised."""


class RunError(RuntimeError):
    """The run cannot go on, through no fault of its input: a full disk, say. The message stands alone."""


class ExactFitWarning(UserWarning):
    """So many rows tie, or lie on one hyperplane, that a fit's scale is 0. The message names the cause."""


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or else lists them."""
    choices = list(dict.fromkeys(choices))
    by_folded = {choice.casefold(): choice for choice in choices}
    if nearest := difflib.get_close_matches(word.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    if not choices:
        return "There are none to choose from."
    return f"Choose from: {', '.join(choices[:20])}{', ...' if len(choices) > 20 else '.'}"
