"""The files in which `matrix update` keeps its result, and `check --online` its answers.

Their lines are JSON: the format with a checksum of the rest, a table of contents, then one line for each data file. So
one rename replaces everything, and a check still parses only what it needs. Only what an update refreshes is stored.
The rest comes from the running release, and so does whatever that release knows and the store's writer did not.

Every later release must read every format that was ever written.
"""

import json
import os
from binascii import crc32
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from packaging.version import Version

from torchready.matrix.hardware import kernel_row_key
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import Json, version

_FORMAT = 1
_MAX_BYTES = 64 << 20


class MatrixStore(NamedTuple):
    """A stored matrix, whose data files are not yet parsed."""

    date: str
    lines: Mapping[str, bytes]
    fields: frozenset[str]
    """The fields of rows that its writer knew. A row that lacks one of these lacks it on purpose."""

    def over(self, bundled: Matrix) -> Matrix:
        """Return the stored matrix, with whatever it lacks taken from the bundled one."""

        def load(name: str) -> Json:
            if name not in self.lines:
                return bundled.data(name)
            if name.startswith("published/"):
                return json.loads(self.lines[name])
            if name == "kernels":
                return _with_stored_kernels(bundled.data(name), json.loads(self.lines[name]))
            try:
                return self._completed(json.loads(self.lines[name]), bundled.data(name))
            except FileNotFoundError:
                return json.loads(self.lines[name])

        return Matrix(load)

    def as_answers_over(self, base: Matrix) -> Matrix:
        """Return a matrix with the packages and releases that `check --online` has added to it."""

        def load(name: str) -> Json:
            if name not in self.lines:
                return base.data(name)
            answered = json.loads(self.lines[name])
            if name == "packages":
                own = base.data(name)
                return own | answered | {"pulls_in": answered["pulls_in"] | own["pulls_in"]}
            if name.removeprefix("published/") not in base.data("packages")["pulls_in"]:
                return answered
            # An answer holds all that the base had then, so it stands until the base has a newer release.
            return max(answered, base.data(name), key=_newest_release)

        return Matrix(load)

    def _completed(self, stored: Json, bundled: Json) -> Json:
        if isinstance(stored, dict) and isinstance(bundled, dict):
            return bundled | {key: self._completed(value, bundled.get(key)) for key, value in stored.items()}
        if _is_table(stored) and _is_table(bundled):
            if later := set().union(*bundled) - self.fields:
                extras = {_identity(row): {key: row[key] for key in row if key in later} for row in bundled}
                return [extras.get(_identity(row), {}) | row for row in stored]
        elif isinstance(stored, list) and isinstance(bundled, list):
            return [*stored, *(item for item in bundled if item not in stored)]
        return stored


def _newest_release(published: Json) -> Version:
    return version(published["releases"][-1]["versions"].split()[-1])


def _with_stored_kernels(bundled: Json, stored: Json) -> Json:
    """Add the lists that an update read from wheels to the bundled ones, which may have been corrected since."""
    tables = dict(bundled)
    for platform, stored_rows in stored.items():
        rows = [*stored_rows, *bundled.get(platform, ())]
        tables[platform] = list({kernel_row_key(row): row for row in rows}.values())
    return tables


def read_store(path: str) -> MatrixStore | None:
    """Read a store. Return None for one that is damaged, or that a later release wrote in a format of its own."""
    try:
        with open(path, "rb") as file:
            first, content = file.readline(_MAX_BYTES), file.read(min(os.fstat(file.fileno()).st_size, _MAX_BYTES))
        seal = json.loads(first)
        if seal["format"] != _FORMAT or seal["crc32"] != crc32(content):
            return None
        described, *lines = content.splitlines()
        contents = json.loads(described)
        files = dict(zip(contents["files"], lines, strict=True))
        return MatrixStore(contents["date"], files, frozenset(contents["fields"]))
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return None


def write_store(path: str, files: Mapping[str, Json], bundled: Matrix) -> None:
    """Replace the store. On OSError, leave the old store as it was."""
    write_sealed(path, files["meta"]["date"], files, _row_fields([*files.values(), *map(bundled.data, files)]))


def write_sealed(path: str, date: str, files: Mapping[str, Json], fields: Iterable[str] = ()) -> None:
    """Replace a file that `read_store` reads, in one step."""
    contents = {"date": date, "files": list(files), "fields": sorted(fields)}
    content = b"".join(map(_line, [contents, *files.values()]))
    os.makedirs(os.path.dirname(path), exist_ok=True)
    draft = f"{path}.{os.getpid()}"
    try:
        with open(draft, "wb") as file:
            file.write(_line({"format": _FORMAT, "crc32": crc32(content)}) + content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        with suppress(OSError):
            os.remove(draft)


def _line(value: Json) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"


def _is_table(value: Json) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _identity(row: Json) -> tuple[object, ...]:
    return row.get("version"), row.get("variant"), row.get("label"), row.get("where")


def _row_fields(files: Iterable[Json]) -> set[str]:
    return {field for data in files for table in data.values() if _is_table(table) for row in table for field in row}
