"""Dotted numbers such as driver, CUDA and Python versions, which compare as integer tuples."""

import re

Numbers = tuple[int, ...]

_DOTTED = re.compile(r"[0-9]{1,9}(\.[0-9]{1,9})*")


def parse_numbers(text: str) -> Numbers | None:
    """Parse the dotted numbers that `text` starts with, or return None if it starts with none."""
    match = _DOTTED.match(text)
    return tuple(map(int, match.group().split("."))) if match else None


def numbers(text: str) -> Numbers:
    """Parse dotted numbers from text that is known to be well formed."""
    return tuple(map(int, text.split(".")))


def dotted(parts: Numbers) -> str:
    return ".".join(map(str, parts))
