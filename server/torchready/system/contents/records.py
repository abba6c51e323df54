"""RECORD, the list of a package's files that its installer leaves in the `.dist-info` folder."""

import csv
import os
import re
from typing import NamedTuple

from torchready.system.fs import read_text
from torchready.system.sharing import open_shared

LARGEST_RECORD = 20_000_000
"""In bytes. Torch's, which lists 12,000 files, has 1.3 million."""
MOST_ROWS = 100_000

_LIBRARY = re.compile(r"\.(dll|pyd|dylib|so(\.[0-9]+)*)$", re.IGNORECASE)
_SIZE = re.compile(r"[0-9]{1,15}")
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
"""A zero byte, or what decoding leaves of a byte that is not UTF-8."""
_COLUMNS = 3


class BadRecord(Exception):
    """A RECORD that cannot be trusted. The message is a clause that says why."""


class RecordedFile(NamedTuple):
    """One row of a RECORD."""

    path: str
    """Relative to site-packages, with `/` as separator."""
    digest: str
    """Such as "sha256=...". Empty if none was recorded."""
    size: int | None

    @property
    def is_library(self) -> bool:
        return _LIBRARY.search(self.path) is not None

    @property
    def is_in_site_packages(self) -> bool:
        """False for a script in the environment's `bin`, and for any other path that leads out of the folder."""
        return not self.path.startswith("/") and ":" not in self.path and ".." not in self.path.split("/")

    def matches(self, path: str) -> bool | None:
        """Tell whether the file at a path has the recorded digest. None if that cannot be told."""
        import base64
        import hashlib

        algorithm, _, recorded = self.digest.partition("=")
        if algorithm not in ("sha256", "sha384", "sha512") or not os.path.isfile(path):
            return None
        digest = hashlib.new(algorithm)
        try:
            with open_shared(path) as file:
                while block := file.read(1 << 20):
                    digest.update(block)
        except OSError:
            return None
        # The standard asks for Base64, and some build tools write hexadecimal.
        return recorded in (base64.urlsafe_b64encode(digest.digest()).decode().rstrip("="), digest.hexdigest())


def read_record(path: str) -> list[RecordedFile]:
    """Read the RECORD at a path. Raise BadRecord if it is missing, damaged, cut off or too large."""
    try:
        size = os.path.getsize(path)
    except (OSError, ValueError):
        raise BadRecord("its RECORD is missing") from None
    if size > LARGEST_RECORD:
        raise BadRecord(f"its RECORD is larger than {LARGEST_RECORD // 1_000_000} MB")
    text = read_text(path, LARGEST_RECORD)
    if not text.strip() or _NOT_TEXT.search(text):
        raise BadRecord("its RECORD is empty or cannot be read")
    # A wheel's own RECORD may end in its row for itself, without a line end.
    if not text.endswith(("\n", "\r", "RECORD,,")):
        raise BadRecord("its RECORD is cut off")
    lines = text.splitlines()
    if len(lines) > MOST_ROWS:
        raise BadRecord(f"its RECORD has more than {MOST_ROWS:,} lines")
    try:
        return [_recorded_file(row) for row in csv.reader(filter(str.strip, lines))]
    except csv.Error:
        raise BadRecord("its RECORD is damaged") from None


def _recorded_file(row: list[str]) -> RecordedFile:
    if len(row) != _COLUMNS:
        raise BadRecord("its RECORD is damaged")
    path, digest, size = row[0], row[1], row[2].strip()
    if size and not _SIZE.fullmatch(size):
        raise BadRecord("its RECORD is damaged")
    return RecordedFile(path.replace("\\", "/"), digest, int(size) if size else None)
