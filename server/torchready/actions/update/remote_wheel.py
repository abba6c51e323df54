"""Two small files from inside a wheel that may be gigabytes long, read without downloading it."""

import io
import re
import zipfile
import zlib
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from torchready.actions.update.client import MOST_BYTES, BadReply, Client, Reply, host_of
from torchready.actions.update.pages import File
from torchready.backends.target import platform_target
from torchready.model.errors import UserError
from torchready.model.machine import Python
from torchready.system.python.version_file import VersionFile, parse_version_file

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_CONTENT_RANGE = re.compile(r"bytes ([0-9]{1,15})-[0-9]+/([0-9]{1,15})")
_MOST_MEMBER_BYTES = 4 << 20


class Metadata(NamedTuple):
    requirements: tuple[Requirement, ...]
    requires_python: str
    python: Python | None = None
    """The one for which markers are evaluated."""

    def specifier(self, package: str, platform: str) -> str | None:
        """Without labels. None where it does not ask for the package on this platform."""
        system, _, arch = platform.partition("-")
        target = platform_target(f"{system}-{arch}" if arch else "linux-x86_64", self.python)
        own = [one for one in self.requirements if one.name.lower() == package and target.applies(one.marker)]
        return re.sub(r"\+[^,]*", "", ",".join(str(one.specifier) for one in own if one.specifier)) if own else None


class RemoteWheel:
    """Its properties are None where the server offers no way to read them. A bad reply raises UserError."""

    def __init__(self, client: Client, file: File) -> None:
        self._client = client
        self._file = file
        self._url = file.link.url.partition("#")[0]

    @cached_property
    def metadata(self) -> Metadata | None:
        found, python = self._read_metadata(), self._file.name.oldest_python
        return found._replace(python=Python(python)) if found and python else found

    def _read_metadata(self) -> Metadata | None:
        if self._file.link.has_metadata:
            address, mark, query = self._url.partition("?")
            what = f"the metadata of {self._file.link.name}"
            if beside := self._client.get(f"{address}.metadata{mark}{query}", what, _metadata_reply, {}):
                return beside
        inside = self._member(r"[^/]+\.dist-info/METADATA")
        return _metadata(inside) if inside else None

    @cached_property
    def version_file(self) -> VersionFile | None:
        content = self._member(rf"{self._file.name.package}/version\.py")
        return parse_version_file(content.decode("utf-8", "replace")) if content else None

    def _member(self, pattern: str) -> bytes | None:
        try:
            archive = self._archive
            name = next((name for name in archive.namelist() if re.fullmatch(pattern, name)), None) if archive else None
            if archive is None or name is None:
                return None
            with archive.open(name) as member:
                return member.read(_MOST_MEMBER_BYTES)
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError):
            raise UserError(f"cannot read {self._file.link.name} from {host_of(self._url)}: it is damaged") from None

    @cached_property
    def _archive(self) -> zipfile.ZipFile | None:
        reply = self._client.get(self._url, self._file.link.name, lambda reply: reply, _range(0, 1))
        if reply and (part := _CONTENT_RANGE.fullmatch(reply.headers.get("Content-Range", ""))):
            remote = _RemoteFile(self._client, self._url, self._file.link.name, int(part[2]))
            return zipfile.ZipFile(io.BufferedReader(remote, 1 << 16))
        # A server that ignores ranges sends the whole wheel, which is taken if it is small.
        return zipfile.ZipFile(io.BytesIO(reply.body)) if reply and reply.body is not None else None


class _RemoteFile(io.RawIOBase):
    def __init__(self, client: Client, url: str, what: str, size: int) -> None:
        self._client, self._url, self._what, self._size = client, url, what, size
        self._place = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._place = max(0, (0, self._place, self._size)[whence] + offset)
        return self._place

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view, start = memoryview(buffer), self._place
        count = min(len(view), self._size - start, MOST_BYTES)
        if count <= 0:
            return 0

        def read(reply: Reply) -> bytes:
            part = _CONTENT_RANGE.fullmatch(reply.headers.get("Content-Range", ""))
            if not part or int(part[1]) != start or reply.body is None or len(reply.body) != count:
                raise BadReply("the reply is not the part that was asked for")
            return reply.body

        content = self._client.get(self._url, self._what, read, _range(start, count))
        if content is None:
            raise EOFError
        view[:count] = content
        self._place += count
        return count


def _range(start: int, count: int) -> dict[str, str]:
    return {"Range": f"bytes={start}-{start + count - 1}", "Accept-Encoding": "identity"}


def _metadata_reply(reply: Reply) -> Metadata:
    if found := _metadata(reply.body or b""):
        return found
    raise BadReply("the reply is not a wheel's metadata")


def _metadata(content: bytes) -> Metadata | None:
    fields = parse_email(content)[0]
    try:
        requirements = tuple(map(Requirement, fields.get("requires_dist", ())))
        pythons = SpecifierSet(fields.get("requires_python", ""))
    except ValueError:
        return None
    return Metadata(requirements, str(pythons)) if "version" in fields else None
