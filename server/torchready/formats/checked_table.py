"""TOML values that are checked as they are read."""

import re
from typing import Any, TypeVar

from torchready.formats.toml import as_toml
from torchready.model.numbers import Numbers, numbers

MAJOR_MINOR = r"[0-9]{1,4}\.[0-9]{1,4}"

_T = TypeVar("_T")
_TYPE_NAMES = {str: "a string in quotes", int: "a whole number", bool: "true or false", list: "a list", dict: "a table"}
_LONGEST_SHOWN_STRING = 60
_MOST_SHOWN_BITS = 64


class InvalidValue(Exception):
    """A key or a value is wrong. The message does not name the file."""


class CheckedTable:
    """A TOML table whose values are checked as they are taken."""

    def __init__(self, values: dict[str, Any], keys: tuple[str, ...], prefix: str = "") -> None:
        """Refuse any key but `keys`. In messages, `prefix` stands before a key, as "gpus[0]." does."""
        self._values = values
        self.prefix = prefix
        for key in values:
            if key not in keys:
                raise InvalidValue(f"unknown key {as_toml(prefix + key, ascii_only=True)}; {_suggestion(key, keys)}")

    def get(self, key: str, kind: type[_T]) -> _T | None:
        value = self._values.get(key)
        if value is not None and type(value) is not kind:
            raise self.invalid(key, _TYPE_NAMES[kind])
        return value

    def matching(self, key: str, pattern: str, expected: str) -> str | None:
        """Return a string of the given form, or None when it is left out or "unknown"."""
        value = self.get(key, str)
        if value is None or value == "unknown":
            return None
        if not re.fullmatch(pattern, value):
            raise self.invalid(key, expected)
        return value

    def major_minor(self, key: str, example: str) -> Numbers | None:
        value = self.matching(key, MAJOR_MINOR, f'a version such as "{example}"')
        return numbers(value) if value else None

    def invalid(self, key: str, expected: str) -> InvalidValue:
        if key not in self._values:
            return InvalidValue(f"{self.prefix}{key} is missing; it must be {expected}")
        return InvalidValue(f"{self.prefix}{key} must be {expected}, not {shown(self._values[key])}")


def _suggestion(key: str, keys: tuple[str, ...]) -> str:
    from difflib import get_close_matches

    close = get_close_matches(key, keys, n=1)
    return f'did you mean "{close[0]}"?' if close else f"the keys are {', '.join(keys)}"


def shown(value: object) -> str:
    """Describe a wrong value briefly."""
    if isinstance(value, list | dict):
        return _TYPE_NAMES[type(value)]
    if isinstance(value, str):
        return as_toml(value[:_LONGEST_SHOWN_STRING], ascii_only=True)
    if isinstance(value, int) and value.bit_length() > _MOST_SHOWN_BITS:
        return "a huge number"
    return str(value).lower()
