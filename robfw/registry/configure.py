"""Making a plugin from settings, with one plain message if they are wrong."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import ValidationError

from robfw.plugin.base import Plugin
from robfw.plugin.errors import InputError, describe, suggest
from robfw.plugin.file import FileReader


class SettingError(InputError):
    """`key` is the setting at fault, if there is just one."""

    def __init__(self, message: str, key: str | None = None) -> None:
        super().__init__(message)
        self.key = key


def configure(cls: type[Plugin], settings: Mapping[str, Any], read: FileReader | None = None) -> Plugin:
    try:
        return cls.model_validate(settings, context=read)
    except ValidationError as error:
        raise explain(error, settings, cls.model_fields) from None
    except Exception as error:  # pydantic lets through whatever else a plugin's own validator raises
        raise SettingError(f"checking the settings raised {describe(error)}") from error


def explain(error: ValidationError, given: Mapping[str, Any], known: Iterable[str]) -> SettingError:
    """The most telling of pydantic's complaints. A misspelt key comes first, as it explains a missing one."""
    problems = error.errors()
    problem = next((each for each in problems if each["type"] == "extra_forbidden"), problems[0])
    if not problem["loc"]:
        return SettingError(_reason(problem["msg"]))
    key = str(problem["loc"][0])
    if len(problem["loc"]) == 1 and problem["type"] == "extra_forbidden":
        return SettingError(f"unknown key {key!r}. {suggest(key, known)}")
    if len(problem["loc"]) == 1 and problem["type"] == "missing":
        return SettingError(f"{key} is missing")

    # Each member of a union complains. Those that got past the type have most to say.
    about_key = [each for each in problems if each["loc"][:1] == (key,)]
    specific = [each for each in about_key if not each["type"].endswith(("_type", "_parsing"))]
    reasons = dict.fromkeys(_reason(each["msg"]) for each in specific or about_key)
    shown = f"{key} = {show(given[key])}" if key in given else key
    return SettingError(f"{shown}: {', or '.join(list(reasons)[:2])}", key)


def show(value: Any) -> str:
    """A value as an experiment file has it, shortened if long."""
    text = str(value) if isinstance(value, float) else json.dumps(value, default=str, ensure_ascii=False)
    return text if len(text) <= 70 else f"{text[:67]}..."


def _reason(message: str) -> str:
    message = message.removeprefix("Value error, ").removeprefix("Assertion failed, ")
    return message.replace("Input should", "should").replace("Tuple", "the list").replace("tuple", "list")
