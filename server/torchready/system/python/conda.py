"""A conda prefix's own records, in conda-meta."""

import re
from typing import NamedTuple

from torchready.system.fs import names_in, read_text

_CHANNEL = r'"channel"\s*:\s*"([^"]*)"'
_PLATFORM_FOLDER = r"/(noarch|(linux|win|osx)-\w+)$"


class Record(NamedTuple):
    version: str
    build: str
    path: str


def read_records(root: str) -> dict[str, Record]:
    """By name, from the file names alone: the files list every installed path, and run to megabytes."""
    records = {}
    for entry in names_in(f"{root}/conda-meta"):
        parts = entry.removesuffix(".json").rsplit("-", 2)
        if entry.endswith(".json") and len(parts) == 3:
            name = "torch" if parts[0] == "pytorch" else parts[0]
            records[name] = Record(parts[1], parts[2], f"{root}/conda-meta/{entry}")
    return records


def read_channel(record: Record) -> str | None:
    """The channel's name alone, since its address may hold a token."""
    # Keys are usually sorted, which puts the channel ahead of the long lists.
    for limit in (1 << 14, 1 << 25):
        if found := re.search(_CHANNEL, read_text(record.path, limit)):
            address = re.sub(_PLATFORM_FOLDER, "", found[1].rstrip("/")).partition("/label/")[0]
            if address.endswith("pkgs/main"):
                return "defaults"
            name = address.rpartition("/")[2]
            return name if re.fullmatch(r"[\w.-]+", name) else None
    return None
