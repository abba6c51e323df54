"""A few small files from inside a wheel that may be gigabytes long, read without downloading it."""

import io
import re
import zipfile
import zlib
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from torchready.actions.update.client import BadReply, IndexClient, Reply, host_of
from torchready.actions.update.pages import ListedFile
from torchready.actions.update.wheel_names import ANY_PLATFORM
from torchready.backends.target import platform_target
from torchready.matrix.builds import EVERY_RELEASE_PLATFORM
from torchready.model.errors import UserError
from torchready.model.machine import Python
from torchready.system.python.cuda_config import CUDA_CONFIG, parse_cuda_config
from torchready.system.python.version_file import VersionFile, parse_version_file

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_CONTENT_RANGE = re.compile(r"bytes (?P<start>[0-9]{1,15})-[0-9]+/(?P<size>[0-9]{1,15})")
MOST_MEMBER_BYTES = 4 << 20
_BUFFER_BYTES = 1 << 16
_TAIL_BYTES = 1 << 18
# The list of torch's files takes under two megabytes, and a member of the archive two requests.
_MOST_BYTES_PER_WHEEL = 32 << 20
_MOST_REQUESTS_PER_WHEEL = 40


class DamagedWheel(UserError):
    """A wheel that its server sent, and that is no zip archive or an implausible one."""


class WheelMetadata(NamedTuple):
    """What a wheel's METADATA requires."""

    requirements: tuple[Requirement, ...]
    requires_python: str
    python: Python | None = None
    """The Python for which markers are evaluated."""

    def specifier(self, package: str, platform: str) -> str | None:
        """Return its specifier for a package, without labels, or None if it does not require it on this platform."""
        target = platform_target(EVERY_RELEASE_PLATFORM if platform == ANY_PLATFORM else platform, self.python)
        specifiers = [
            str(requirement.specifier)
            for requirement in self.requirements
            if requirement.name.lower() == package and target.applies(requirement.marker)
        ]
        if not specifiers:
            return None
        return re.sub(r"\+[^,]*", "", ",".join(filter(None, specifiers)))


class RemoteWheel:
    """A wheel on a server. A property is None if the server offers no way to read it; a bad reply raises UserError."""

    def __init__(self, client: IndexClient, file: ListedFile) -> None:
        self._client = client
        self._file = file
        self._url = file.link.url.partition("#")[0]
        self.is_too_large = False
        """Whether the server has ignored a range and offered the whole wheel, which was too large to take."""

    @cached_property
    def metadata(self) -> WheelMetadata | None:
        metadata = self._read_metadata()
        python = self._file.name.oldest_python
        return metadata._replace(python=Python(python)) if metadata and python else metadata

    def _read_metadata(self) -> WheelMetadata | None:
        if self._file.link.has_metadata:
            address, mark, query = self._url.partition("?")
            what = f"the metadata of {self._file.link.name}"
            if beside := self._client.get(f"{address}.metadata{mark}{query}", what, _metadata_reply, {}):
                return beside
        inside = self._member(r"[^/]+\.dist-info/METADATA")
        return parse_metadata(inside) if inside else None

    @cached_property
    def version_file(self) -> VersionFile | None:
        content = self._member(rf"{self._file.name.package}/version\.py")
        return parse_version_file(content.decode("utf-8", "replace")) if content else None

    @cached_property
    def architectures(self) -> frozenset[str]:
        """What torch was compiled for, such as "sm_86" and "compute_90". Empty if the wheel does not say."""
        content = self._member(re.escape(f"torch/{CUDA_CONFIG}"))
        return parse_cuda_config(content.decode("utf-8", "replace") if content else "")

    def _member(self, pattern: str) -> bytes | None:
        """Return the content of the first file in the wheel whose name matches."""
        try:
            if self._archive is None:
                return None
            for name in self._archive.namelist():
                if re.fullmatch(pattern, name):
                    with self._archive.open(name) as member:
                        return member.read(MOST_MEMBER_BYTES)
            return None
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError):
            host = host_of(self._url)
            raise DamagedWheel(f"cannot read {self._file.link.name} from {host}: it is damaged") from None

    @cached_property
    def _archive(self) -> zipfile.ZipFile | None:
        # The list of files and the metadata come last, so where the size is known one request often reads both.
        size = self._file.link.size
        reply = self._part(max(0, size - _TAIL_BYTES), min(size, _TAIL_BYTES)) if size else None
        reply = reply or self._part(0, 1)
        if reply is None:
            return None
        if part := _CONTENT_RANGE.fullmatch(reply.headers.get("Content-Range", "")):
            remote = _RemoteFile(self._client, self._url, self._file.link.name, int(part["size"]))
            remote.keep_tail(int(part["start"]), reply.body or b"")
            return zipfile.ZipFile(io.BufferedReader(remote, _BUFFER_BYTES))
        # A server that ignores ranges sends the whole wheel, which is taken if it is small.
        if reply.body is None:
            self.is_too_large = True
            return None
        return zipfile.ZipFile(io.BytesIO(reply.body))

    def _part(self, start: int, count: int) -> Reply | None:
        return self._client.get(self._url, self._file.link.name, lambda reply: reply, byte_range(start, count))


class _RemoteFile(io.RawIOBase):
    """A file on a server, read in parts by range requests."""

    def __init__(self, client: IndexClient, url: str, what: str, size: int) -> None:
        self._client = client
        self._url = url
        self._what = what
        self._size = size
        self._position = 0
        self._bytes_left = _MOST_BYTES_PER_WHEEL
        self._requests_left = _MOST_REQUESTS_PER_WHEEL
        self._tail = b""

    def keep_tail(self, start: int, content: bytes) -> None:
        """Keep a part that is already read, if it reaches the end of the file."""
        if start + len(content) == self._size:
            self._tail = content

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        self._position = max(0, origins[whence] + offset)
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view, start = memoryview(buffer), self._position
        count = min(len(view), self._size - start)
        if count <= 0:
            return 0
        if (offset := start - (self._size - len(self._tail))) >= 0:
            view[:count] = self._tail[offset : offset + count]
            self._position += count
            return count
        self._bytes_left -= count
        self._requests_left -= 1
        if self._bytes_left < 0 or self._requests_left < 0:
            raise zipfile.BadZipFile

        def read(reply: Reply) -> bytes:
            part = _CONTENT_RANGE.fullmatch(reply.headers.get("Content-Range", ""))
            if not part or int(part["start"]) != start or reply.body is None or len(reply.body) != count:
                raise BadReply("the reply is not the part that was asked for")
            return reply.body

        content = self._client.get(self._url, self._what, read, byte_range(start, count))
        if content is None:
            raise EOFError
        view[:count] = content
        self._position += count
        return count


def byte_range(start: int, count: int) -> dict[str, str]:
    return {"Range": f"bytes={start}-{start + count - 1}", "Accept-Encoding": "identity"}


def _metadata_reply(reply: Reply) -> WheelMetadata:
    if reply.body and (metadata := parse_metadata(reply.body)):
        return metadata
    raise BadReply("the reply is not a wheel's metadata")


def parse_metadata(content: bytes) -> WheelMetadata | None:
    fields, _ = parse_email(content)
    try:
        requirements = tuple(map(Requirement, fields.get("requires_dist", ())))
        pythons = SpecifierSet(fields.get("requires_python", ""))
    except ValueError:
        return None
    return WheelMetadata(requirements, str(pythons)) if "version" in fields else None
