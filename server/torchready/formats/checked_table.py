"""TOML values that are checked as they are read, and written in ASCII."""

import re
from typing import Any, TypeVar

from torchready.model.numbers import Numbers, numbers

MAJOR_MINOR = r"[0-9]{1,4}\.[0-9]{1,4}"

_T = TypeVar("_T")
_TYPE_NAMES = {str: "a string in quotes", int: "a whole number", bool: "true or false", list: "a list", dict: "a table"}


class Invalid(Exception):
    """What is wrong, without the file's name."""


class CheckedTable:
    """A TOML table whose values are checked as they are taken."""

    def __init__(self, values: dict[str, Any], keys: tuple[str, ...], prefix: str = "") -> None:
        self._values = values
        self._prefix = prefix
        for key in values:
            if key not in keys:
                raise Invalid(f"unknown key {quoted(prefix + key)}; {_hint(key, keys)}")

    def get(self, key: str, kind: type[_T]) -> _T | None:
        value = self._values.get(key)
        if value is not None and type(value) is not kind:
            raise self.invalid(key, _TYPE_NAMES[kind])
        return value

    def matching(self, key: str, pattern: str, expected: str) -> str | None:
        """A string of the given form. None when it is left out or "unknown"."""
        value = self.get(key, str)
        if value is None or value == "unknown":
            return None
        if not re.fullmatch(pattern, value):
            raise self.invalid(key, expected)
        return value

    def major_minor(self, key: str, example: str) -> Numbers | None:
        value = self.matching(key, MAJOR_MINOR, f'a version such as "{example}"')
        return numbers(value) if value else None

    def invalid(self, key: str, expected: str) -> Invalid:
        if key not in self._values:
            return Invalid(f"{self._prefix}{key} is missing; it must be {expected}")
        return Invalid(f"{self._prefix}{key} must be {expected}, not {shown(self._values[key])}")


def _hint(key: str, keys: tuple[str, ...]) -> str:
    from difflib import get_close_matches

    close = get_close_matches(key, keys, n=1)
    return f'did you mean "{close[0]}"?' if close else f"the keys are {', '.join(keys)}"


def shown(value: object) -> str:
    if isinstance(value, list | dict):
        return _TYPE_NAMES[type(value)]
    if isinstance(value, int) and value.bit_length() > 64:
        return "a huge number"
    return as_toml(value[:60] if isinstance(value, str) else value)


def as_toml(value: object) -> str:
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {as_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        if len(value) > 1 and isinstance(value[0], dict):
            return "[\n" + "".join(f"    {as_toml(item)},\n" for item in value) + "]"
        return "[" + ", ".join(map(as_toml, value)) + "]"
    return str(value).lower()


def quoted(text: str) -> str:
    """In ASCII, so that the file survives a console or a redirection in any code page."""
    return '"' + "".join(map(_escaped, text)) + '"'


def _escaped(character: str) -> str:
    if character in '"\\':
        return "\\" + character
    if " " <= character <= "~":
        return character
    # TOML cannot hold the surrogates that stand for undecodable bytes in a variable.
    code = 0xFFFD if "\ud800" <= character <= "\udfff" else ord(character)
    return f"\\u{code:04X}" if code <= 0xFFFF else f"\\U{code:08X}"
