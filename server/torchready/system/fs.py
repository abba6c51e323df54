"""Reading that treats whatever is missing or unreadable as empty."""

import os

from torchready.model.encoding import decode

_LIMIT = 1 << 20


def absolute(path: str) -> str:
    """With `/` as separator. Links are kept, since a venv is known by the link to its interpreter."""
    return os.path.abspath(path).replace(os.sep, "/")


def resolved(path: str) -> str:
    try:
        return absolute(os.path.realpath(path))
    except (OSError, ValueError):
        return path


def is_within(path: str, folder: str) -> bool:
    """Whether `path`, with its links followed, is `folder` or lies below it."""
    inner, outer = (os.path.normcase(resolved(each).rstrip("/") + "/") for each in (path, folder))
    return inner.startswith(outer)


def names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (OSError, ValueError):
        return []


def read_bytes(path: str, limit: int = _LIMIT) -> bytes:
    # Opening a named pipe would block for ever.
    if not os.path.isfile(path):
        return b""
    try:
        with open(path, "rb") as file:
            return file.read(limit)
    except OSError:
        return b""


def read_text(path: str, limit: int = _LIMIT) -> str:
    try:
        return decode(path, read_bytes(path, limit)).text
    except UnicodeDecodeError:
        return ""


def search_path(value: str) -> list[str]:
    """The folders of a PATH-like value. Relative and empty entries mean the current folder, and are dropped."""
    entries = (entry.strip('"') for entry in value.split(os.pathsep))
    return [absolute(entry) for entry in entries if os.path.isabs(entry)]
