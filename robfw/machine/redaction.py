"""Taking absolute paths out of tracebacks, messages and details."""

import json
import os
import re
import sys
from pathlib import Path
from urllib.parse import unquote

_NOT_WITHIN_A_PATH = r"(?<![\w.~/\\\])*])"
_ROOT = r"(?:/(?![/\s])|[A-Za-z]:[/\\]|\\\\)"
_NOT_WEB = r"\b(?!https?:)(?:[a-z][\w+]{1,30}://[^\s/]*|file:)"  # a URL's scheme and host
# Within a word or a web address, only a folder of this machine's begins a path, as in -I/opt/ada/include.
_START = re.compile(
    rf"(?P<url>{_NOT_WEB})/|{_NOT_WITHIN_A_PATH}{_ROOT}|/(?=(?P<within>[^/\n]{{1,255}}/[^/\n]{{1,255}}/))"
)
_HOMES = ("/home/", "/Users/")

_ESCAPED = r"""\\[ !"#$&'()*,;<>?[\]`{|}]"""  # as a shell writes it, in Client\ \(2026\)
_WORD = rf"""(?:[^\s"';:/\\]|{_ESCAPED})+(?:'\w+)?"""
_MOST_WORDS = 6  # in the name of a folder that this machine lacks. More are likelier a sentence.
_LAST_WORD = r"\S*(?:\.|\.[A-Za-z]\w*,?) "  # of a sentence or a path, as in "x.csv has 3/4 of the rows"
_PLAUSIBLE_FOLDER = re.compile(
    rf"(?:(?:(?!{_LAST_WORD}){_WORD} ){{0,{_MOST_WORDS - 1}}}{_WORD}|[A-Za-z]:)?[/\\]"
)
_ANY_FOLDER = re.compile(r"[^/\\\n]{1,255}[/\\]")

_FOLDERS_IN_QUOTES = re.compile(rf"""(?<!\w)(["']){_ROOT}(?:(?!\1).)*[/\\](?=(?:(?!\1).)*\1)""")
_ENCODED_FOLDERS = re.compile(r"""(?<![\w%])(?:\w+%3A)?%(?:2F|5C)[^\s"'&]*%(?:2F|5C)""", re.IGNORECASE)
_LOGIN = re.compile(r"(?<=://)[^\s/]+@")
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


class Redactor:
    """A path below the experiment, the working folder or `sys.path` becomes relative, and others a name."""

    def __init__(self, folder: Path) -> None:
        roots = {Path(each).absolute() for each in (str(folder), "", *sys.path)}
        self._short = {str(root): "" for root in roots} | {os.path.expanduser("~"): "~/"}  # noqa: PTH111
        longest_first = sorted((each for each in self._short if Path(each).name), key=len, reverse=True)
        known = "|".join(map(re.escape, longest_first))
        self._known = re.compile(rf"(?:file://|{_NOT_WITHIN_A_PATH})({known})(?:(/|\\(?! ))|(?![\w-]|\.\w))")

    def text(self, text: str) -> str:
        if not _may_hold_path(text):
            return text
        text = self._known.sub(self._shortened, _ENCODED_FOLDERS.sub(".../", _LOGIN.sub("", text)))
        return _without_folders(_FOLDERS_IN_QUOTES.sub(r"\1.../", text))

    def json(self, text: str) -> str:
        if not _may_hold_path(text):
            return text
        return _JSON_STRING.sub(lambda string: json.dumps(self.text(json.loads(string[0]))), text)

    def _shortened(self, found: re.Match[str]) -> str:
        root, separator = found.groups()
        last_name = found.end() - len(Path(root).name)
        if not separator and _end_of_folders(found.string, found.start(1), last_name) > found.end():
            return found[0]  # the root only begins a longer name, as in /home/ada/study 2/x.csv
        return self._short[root] or ("" if separator else ".")


def _may_hold_path(text: str) -> bool:
    return "/" in text or "\\" in text or "%" in text


def _without_folders(text: str) -> str:
    kept, done, position = [], 0, 0
    while found := _START.search(text, position):
        start, position = found.end("url") if found["url"] else found.start(), found.end()
        if found["within"] and not _is_local(unquote(f"/{found['within']}")):
            continue
        if (end := _end_of_folders(text, start, position)) > position:
            kept += [text[done:start], "/.../" if found.lastgroup else ".../"]
            done = position = end
    return "".join([*kept, text[done:]])


def _end_of_folders(text: str, start: int, position: int) -> int:
    """Where a path's last name begins. A folder that exists may have any name, and others a plausible one."""
    while True:
        folder = _ANY_FOLDER.match(text, position)
        if not (folder and _exists(text[start : folder.end()])):
            folder = _PLAUSIBLE_FOLDER.match(text, position)
            if not folder or (position == start + 1 and " " in re.sub(_ESCAPED, "", folder[0])):
                return position  # the second as in "a /b + c/d"
        position = folder.end()


def _is_local(folder: str) -> bool:
    return folder.startswith(_HOMES) or _exists(folder)


def _exists(folder: str) -> bool:
    return os.path.isdir(folder)  # noqa: PTH112 - Path's raises if a name is too long
