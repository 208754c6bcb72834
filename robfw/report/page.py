"""Writing a report's files. Its HTML has a mark that tells it from files that must not be overwritten."""

import contextlib
import html
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from robfw.plugin.errors import InputError

_MARK = '<meta name="generator" content="robfw">'
_MARKED_BYTES = 500  # the mark lies within these
_PAGE = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
{mark}
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
{body}
</body>
</html>
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


@dataclass(frozen=True)
class Page:
    """A report as one HTML file, which runs no script and loads nothing else.

    Parameters
    ----------
    title
        Plain text.
    body
        HTML, with any pictures from `Canvas.picture`.
    style
        CSS.
    """

    title: str
    body: str
    style: str = ""

    def html(self) -> str:
        title = html.escape(self.title)
        return _PAGE.format(mark=_MARK, policy=_POLICY, title=title, style=self.style, body=self.body)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file. Only an earlier report is overwritten."""
        with writing(file := Path(path).expanduser()):
            refuse_to_overwrite(file)
            file.write_text(self.html(), "utf-8")


def refuse_to_overwrite(path: Path) -> None:
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if _MARK.encode() not in file.read(_MARKED_BYTES):
                raise InputError(
                    f"{path} exists and is not a robfw report. Remove it, or choose another name."
                )


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make the file's folder, and put whatever goes wrong with the disk into one sentence."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(f"cannot write {error.filename or path}: {error.strerror}") from None
