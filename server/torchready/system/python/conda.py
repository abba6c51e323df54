"""A conda prefix's own records, in conda-meta."""

import os
import re
from collections.abc import Mapping

from torchready.model.conda import CondaPrefix, CondaRecord, CondaTool
from torchready.model.shell import shell_of
from torchready.system.fs import names_in, read_text

_CHANNEL = r'"channel"\s*:\s*"([^"]*)"'
_PLATFORM_FOLDER = r"/(noarch|(linux|win|osx)-\w+)$"
_START_OF_RECORD = 1 << 14
_WHOLE_RECORD = 1 << 25
_START_OF_HISTORY = 1 << 12
# The program in a line such as "# cmd: C:\Miniforge\Scripts\mamba-script.py create -n ml".
_PROGRAM_IN_HISTORY = r"(?m)^# cmd: (?:.*?[/\\])??(micromamba|mamba|conda)(?:-env)?(?:-script\.py|\.exe|\.bat)? "


def read_prefix(root: str, environ: Mapping[str, str]) -> CondaPrefix:
    records = read_records(root)
    system = "windows" if os.path.isfile(f"{root}/python.exe") else "linux"
    channel = read_channel(records["torch"]) if "torch" in records else None
    tool = _tool_of(root, records)
    return CondaPrefix(root, tool, shell=shell_of(system, environ), records=records, torch_channel=channel)


def read_records(root: str) -> dict[str, CondaRecord]:
    """Return the records by normalised name. Only the files' names are read, as the files run to megabytes."""
    records = {}
    for entry in names_in(f"{root}/conda-meta"):
        parts = entry.removesuffix(".json").rsplit("-", 2)
        if entry.endswith(".json") and len(parts) == 3:
            name, version, build = parts
            key = "torch" if name == "pytorch" else name.replace("_", "-").replace(".", "-")
            records[key] = CondaRecord(name, version, build, f"{root}/conda-meta/{entry}")
    return records


def _tool_of(root: str, records: Mapping[str, CondaRecord]) -> CondaTool:
    """Tell which tool made a prefix, by pixi's mark or by the first command in its history."""
    if "/.pixi/envs/" in root or os.path.isfile(f"{root}/conda-meta/pixi"):
        return "pixi"
    match = re.search(_PROGRAM_IN_HISTORY, read_text(f"{root}/conda-meta/history", _START_OF_HISTORY))
    # An installer may make conda's base with a micromamba that it deletes afterwards.
    if match is None or match[1] == "conda" or "conda" in records:
        return "conda"
    return "mamba" if match[1] == "mamba" else "micromamba"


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
