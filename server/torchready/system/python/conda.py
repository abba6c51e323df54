"""A conda prefix's own records, in conda-meta."""

import re
from typing import NamedTuple

from torchready.system.fs import names_in, read_text

_CHANNEL = r'"channel"\s*:\s*"([^"]*)"'
_PLATFORM_FOLDER = r"/(noarch|(linux|win|osx)-\w+)$"
_START_OF_RECORD = 1 << 14
_WHOLE_RECORD = 1 << 25


class CondaRecord(NamedTuple):
    """A package that conda has installed, and the path of its record."""

    version: str
    build: str
    path: str


def read_records(root: str) -> dict[str, CondaRecord]:
    """Return the records by package name. Only the files' names are read, as the files run to megabytes."""
    records = {}
    for entry in names_in(f"{root}/conda-meta"):
        parts = entry.removesuffix(".json").rsplit("-", 2)
        if entry.endswith(".json") and len(parts) == 3:
            name, version, build = parts
            records["torch" if name == "pytorch" else name] = CondaRecord(version, build, f"{root}/conda-meta/{entry}")
    return records


def read_channel(record: CondaRecord) -> str | None:
    """Return the channel's name alone, since its address may hold a token."""
    # Keys are usually sorted, which puts the channel ahead of the long lists.
    for limit in (_START_OF_RECORD, _WHOLE_RECORD):
        if match := re.search(_CHANNEL, read_text(record.path, limit)):
            address = re.sub(_PLATFORM_FOLDER, "", match[1].rstrip("/")).partition("/label/")[0]
            if address.endswith("pkgs/main"):
                return "defaults"
            name = address.rpartition("/")[2]
            return name if re.fullmatch(r"[\w.-]+", name) else None
    return None
