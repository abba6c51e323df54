"""What a source distribution on a server says of its requirements, read without running or unpacking it."""

import io
import re
import tarfile
import zlib
from contextlib import suppress
from typing import NamedTuple

from packaging.metadata import parse_email

from torchready.actions.update.client import IndexClient
from torchready.actions.update.pages import ListedFile
from torchready.actions.update.remote_wheel import MOST_MEMBER_BYTES, WheelMetadata, byte_range, parse_metadata
from torchready.model.numbers import parse_numbers

_BYTES_TO_TRY = (1 << 18, 4 << 20)
"""setuptools puts PKG-INFO near the start of the archive, and other backends put it last."""
_MOST_UNPACKED_BYTES = 64 << 20
_FIRST_WITH_DYNAMIC = (2, 2)


class SdistMetadata(NamedTuple):
    """A source distribution's PKG-INFO."""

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
        if content := _pkg_info(start):
            return _parse(content)
        if len(start) != count:
            break
    return None


def _pkg_info(start: bytes) -> bytes | None:
    """Find PKG-INFO in the start of an archive."""
    with suppress(tarfile.TarError, zlib.error, EOFError, ValueError, RecursionError):
        unpacked = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(start, _MOST_UNPACKED_BYTES)
        with tarfile.open(fileobj=io.BytesIO(unpacked), mode="r:") as archive:
            for member in archive:
                if member.isfile() and re.fullmatch(r"[^/]+/PKG-INFO", member.name):
                    content = archive.extractfile(member)
                    return content.read(MOST_MEMBER_BYTES) if content else None
    return None


def _parse(content: bytes) -> SdistMetadata | None:
    metadata = parse_metadata(content)
    if metadata is None:
        return None
    fields, _ = parse_email(content)
    can_say_dynamic = (parse_numbers(fields.get("metadata_version", "")) or ()) >= _FIRST_WITH_DYNAMIC
    is_static = can_say_dynamic and "requires-dist" not in map(str.lower, fields.get("dynamic", ()))
    # Older tools left the requirements out of PKG-INFO, so an empty list proves nothing.
    return SdistMetadata(metadata, is_static) if is_static or metadata.requirements else None
