"""Reading TOML, and writing a value in it."""

import json
import sys
from collections.abc import Mapping
from typing import Any

from torchready.formats.errors import FormatError
from torchready.model.encoding import legible

_LAST_OF_FOUR_DIGITS = "\uffff"


def parse_toml(text: str, name: str) -> dict[str, Any]:
    """Parse a document, or raise a FormatError that gives its `name`."""
    # The library is slow to import, and many projects have no TOML.
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(name, f"not valid TOML: {error}") from error


def as_toml(value: object, *, ascii_only: bool = False, skip_empty: bool = False) -> str:
    """Write a value on one line.

    With `ascii_only`, the text survives a console or a redirection in any code page. With `skip_empty`, a table
    leaves out the keys whose value is the empty string.
    """

    def write(item: object) -> str:
        if isinstance(item, Mapping):
            pairs = [f"{key} = {write(inner)}" for key, inner in item.items() if inner != "" or not skip_empty]
            return "{ " + ", ".join(pairs) + " }"
        if isinstance(item, list):
            return "[" + ", ".join(map(write, item)) + "]"
        if isinstance(item, str) and ascii_only:
            # TOML cannot hold the surrogates that stand for undecodable bytes in a variable.
            return '"' + "".join(map(_escaped, legible(item))) + '"'
        return json.dumps(item, ensure_ascii=False, default=str)

    return write(value)


def _escaped(character: str) -> str:
    if character in '"\\':
        return "\\" + character
    if " " <= character <= "~":
        return character
    if character <= _LAST_OF_FOUR_DIGITS:
        return f"\\u{ord(character):04X}"
    return f"\\U{ord(character):08X}"
