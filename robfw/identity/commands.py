"""The files that a command is seen to use. What the started program opens cannot be watched."""

import contextlib
import functools
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from robfw.identity.code import closure, find_in_folder

_REDIRECTION = re.compile(r""">+\s*("[^"]*"|'[^']*'|\S+)""")
_WORD = re.compile(r"""[^\s"'`()=,;<>|&]+""")
_QUOTED = re.compile(r""""([^"\n]+)"|'([^'\n]+)'""")
_LARGEST_SCRIPT_BYTES = 2**20


def named_files(arguments: Sequence[str], folder: str) -> list[str]:
    """The program, if it is on the search path, and then each word that names a file from `folder`."""
    words = [word for argument in arguments for word in _words(argument)]
    files = (os.path.join(folder, word) for word in dict.fromkeys(words))  # noqa: PTH118
    program = shutil.which(arguments[0]) if arguments else None
    return [each for each in (program, *files) if each and os.path.isfile(each)]  # noqa: PTH113


def sourced_files(script: Path, folder: Path) -> set[Path]:
    """The files in the script's own language that it names or imports, at any depth."""
    found, pending = set(), [script]
    while pending:
        if (file := pending.pop()) not in found:
            found.add(file)
            with contextlib.suppress(OSError, SyntaxError, ValueError):
                pending += _mentioned(file, folder)
    return found - {script}


def _words(argument: str) -> Iterator[str]:
    """An argument may be a path, or a shell's command line, or code such as `source("fit.R")`."""
    yield argument
    argument = _REDIRECTION.sub("", argument)
    with contextlib.suppress(ValueError):
        yield from shlex.split(argument)
    yield from (double or single for double, single in _QUOTED.findall(argument))
    yield from _WORD.findall(argument)


def _mentioned(script: Path, folder: Path) -> list[Path]:
    if script.suffix == ".py":
        imported = closure([script.stem], functools.partial(find_in_folder, script.parent))
        return [Path(source.path) for source in imported.values()]
    if not script.suffix or script.stat().st_size > _LARGEST_SCRIPT_BYTES:
        return []
    names = _words_ending_with(script.suffix, script.read_text(errors="replace"))
    places = (base / name for name in names for base in (folder, script.parent))
    return [each for each in places if os.path.isfile(each)]  # noqa: PTH113


@functools.lru_cache(maxsize=256)
def _words_ending_with(suffix: str, text: str) -> set[str]:
    return {word for word in _words(text) if word.endswith(suffix)}
