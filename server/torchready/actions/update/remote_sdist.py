"""What a source distribution on a server says of its requirements, read without running or unpacking it."""

import io
import re
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from packaging.metadata import parse_email
from packaging.requirements import Requirement

from torchready.actions.update.client import IndexClient
from torchready.actions.update.pages import ListedFile
from torchready.actions.update.remote_wheel import MOST_MEMBER_BYTES, WheelMetadata, byte_range, parse_metadata
from torchready.model.numbers import parse_numbers

_BYTES_TO_TRY = (1 << 18, 4 << 20)
"""setuptools puts PKG-INFO near the start of the archive, and other backends put it last."""
_METADATA = re.compile(r"[^/]+/(PKG-INFO|([^/]+/)?[^/]+\.egg-info/(requires|SOURCES)\.txt)")
_MOST_UNPACKED_BYTES = 64 << 20
_FIRST_WITH_DYNAMIC = (2, 2)


class SdistMetadata(NamedTuple):
    """What a source distribution says of itself."""

    metadata: WheelMetadata
    is_static: bool
    """Whether every build of it has these requirements. Otherwise they are those of its makers' build."""


def read_sdist(client: IndexClient, file: ListedFile) -> SdistMetadata | None:
    """Return None where only a build would show the requirements."""
    if not file.link.name.endswith(".tar.gz"):
        return None
    url = file.link.url.partition("#")[0]
    for count in _BYTES_TO_TRY:
        start = client.get(url, file.link.name, lambda reply: reply.body, byte_range(0, count)) or b""
        found = _from_members(_members(start))
        if found or len(start) != count:
            return found
    return None


def _members(start: bytes) -> dict[str, bytes]:
    """Return, by their last names, the files of metadata that lie in the start of an archive."""
    members = {}
    with suppress(tarfile.TarError, zlib.error, EOFError, ValueError, RecursionError):
        unpacked = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(start, _MOST_UNPACKED_BYTES)
        with tarfile.open(fileobj=io.BytesIO(unpacked), mode="r:") as archive:
            for member in archive:
                if member.isfile() and _METADATA.fullmatch(member.name) and (content := archive.extractfile(member)):
                    members[member.name.rpartition("/")[2]] = content.read(MOST_MEMBER_BYTES)
    return members


def _from_members(members: Mapping[str, bytes]) -> SdistMetadata | None:
    metadata = parse_metadata(members.get("PKG-INFO", b""))
    if metadata is None:
        return None
    fields, _ = parse_email(members["PKG-INFO"])
    can_say_dynamic = (parse_numbers(fields.get("metadata_version", "")) or ()) >= _FIRST_WITH_DYNAMIC
    is_static = can_say_dynamic and "requires-dist" not in map(str.lower, fields.get("dynamic", ()))
    if is_static or metadata.requirements:
        return SdistMetadata(metadata, is_static)
    # Older setuptools left the requirements out of PKG-INFO, and wrote requires.txt if there were any.
    has_none = "SOURCES.txt" in members and b".egg-info/requires.txt" not in members["SOURCES.txt"]
    if "requires.txt" not in members and not has_none:
        return None
    try:
        requirements = tuple(_egg_requirements(members.get("requires.txt", b"").decode()))
    except ValueError:
        return None
    return SdistMetadata(metadata._replace(requirements=requirements), is_static=False)


def _egg_requirements(text: str) -> Iterator[Requirement]:
    """Read a requires.txt, whose sections are headed `[extra:marker]`."""
    markers: list[str] = []
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
            markers = [f"({marker})"] * bool(marker) + [f'extra == "{extra}"'] * bool(extra)
        else:
            yield Requirement(f"{line} ; {' and '.join(markers)}" if markers else line)
