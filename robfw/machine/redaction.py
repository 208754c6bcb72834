"""Taking absolute paths out of tracebacks, messages and details."""

import json
import os
import re
import sys
from pathlib import Path

_NOT_WITHIN_A_PATH = r"(?<![\w.~/\\\])*])"
_ROOT = r"(?:/(?![/\s])|[A-Za-z]:[/\\]|\\\\)"
_FOLDERS_IN_QUOTES = re.compile(rf"""(?<=["']){_ROOT}[^"'\n]*[/\\](?=[^"'\n]*["'])""")  # they may hold spaces
_FOLDERS = re.compile(rf"""{_NOT_WITHIN_A_PATH}{_ROOT}[^\s"',;:()]*[/\\]""")
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


class Redactor:
    """A path below the experiment, the working folder or `sys.path` becomes relative, and others a name."""

    def __init__(self, folder: Path) -> None:
        roots = {Path(each).absolute() for each in (str(folder), "", *sys.path)}
        self._short = {str(root): "" for root in roots} | {os.path.expanduser("~"): "~/"}  # noqa: PTH111
        longest_first = sorted((each for each in self._short if Path(each).name), key=len, reverse=True)
        known = "|".join(map(re.escape, longest_first))
        self._known = re.compile(rf"(?:file://|{_NOT_WITHIN_A_PATH})({known})(?:([/\\])|(?![\w-]|\.\w))")

    def text(self, text: str) -> str:
        if not _may_hold_path(text):
            return text
        text = self._known.sub(self._shortened, text)
        return _FOLDERS.sub(".../", _FOLDERS_IN_QUOTES.sub(".../", text))

    def json(self, text: str) -> str:
        if not _may_hold_path(text):
            return text
        return _JSON_STRING.sub(lambda string: json.dumps(self.text(json.loads(string[0]))), text)

    def _shortened(self, found: re.Match[str]) -> str:
        root, separator = found.groups()
        return self._short[root] or ("" if separator else ".")


def _may_hold_path(text: str) -> bool:
    return "/" in text or "\\" in text
