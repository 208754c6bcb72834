"""Mathematics between dollar signs, in the labels of a user who asks for it."""

import re
import textwrap
from collections.abc import Callable
from typing import Any

from robfw.plugin.errors import InputError

_FORMULA = re.compile(r"(\$[^$]+\$)")


def require_valid_math(text: str) -> None:
    """Matplotlib knows only formulas, so no label that it accepts can make LaTeX read or write a file."""
    for formula in _FORMULA.findall(text):
        from matplotlib.mathtext import MathTextParser

        try:
            MathTextParser("path").parse(formula)
        except ValueError as error:
            raise InputError(f"{formula} is not valid mathematics: {str(error).splitlines()[-1]}") from None


def sparing_math(escape: Callable[[str], str]) -> Callable[[str], str]:
    """The same for all text but its formulas."""
    return lambda text: "".join(
        part if place % 2 else escape(part) for place, part in enumerate(_FORMULA.split(text))
    )


def wrapped(text: str, width: int, **options: Any) -> str:
    """A line break would ruin a formula, whose length is no guide to its width either."""
    return text if _FORMULA.search(text) else textwrap.fill(text, width, **options)
