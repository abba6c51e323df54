"""Opens a file as the kind of library that its first bytes say it is."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO

from torchready.system.binaries.base import (
    CUT_OFF,
    DAMAGED,
    BadLibrary,
    BinaryFile,
    NotALibrary,
    SharedLibrary,
    UnsupportedProcessor,
)
from torchready.system.binaries.elf import ElfLibrary
from torchready.system.binaries.pe import PeLibrary
from torchready.system.python.executable import ELF_MAGIC, HEADER_SIZE, PE_MAGIC, parse_header, pe_header_offset
from torchready.system.sharing import open_shared

_PROCESSORS = ("x86_64", "aarch64", "arm64")
_BITS = 64


@contextmanager
def open_library(path: str) -> Iterator[SharedLibrary]:
    """Open an ELF or PE file for the length of a `with` block. This and the library's methods raise BadLibrary."""
    with _open_regular_file(path) as file:
        yield _read_library(BinaryFile(file, os.fstat(file.fileno()).st_size))


def _open_regular_file(path: str) -> FileIO:
    try:
        # Opening a pipe would block, and a device may never end.
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise BadLibrary("it is not a regular file")
        return open_shared(path)
    except (FileNotFoundError, NotADirectoryError, ValueError) as error:
        raise BadLibrary("it does not exist") from error
    except OSError as error:
        raise BadLibrary(f"it cannot be opened ({error.strerror})") from error


def _read_library(file: BinaryFile) -> SharedLibrary:
    head = file.prefix(0, HEADER_SIZE)
    if head.startswith(ELF_MAGIC):
        return ElfLibrary(file, _processor(head))
    if head.startswith(PE_MAGIC):
        header_at = pe_header_offset(head)
        if header_at is None:
            raise BadLibrary(DAMAGED)
        return PeLibrary(file, _processor(head), header_at)
    if ELF_MAGIC.startswith(head) or PE_MAGIC.startswith(head):
        raise BadLibrary(CUT_OFF)
    raise NotALibrary("it is not a library for Linux or Windows")


def _processor(head: bytes) -> str:
    header = parse_header(head)
    if header is None:
        raise BadLibrary(DAMAGED)
    if header.bits != _BITS or header.arch not in _PROCESSORS:
        raise UnsupportedProcessor("it is built for a processor other than x86-64 and 64-bit ARM")
    return header.arch
