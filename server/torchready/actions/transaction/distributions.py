"""What a package needs and which files are its own, from its metadata."""

import csv
import importlib.metadata
import io
import os
import re
from collections.abc import Mapping
from email.parser import HeaderParser
from typing import NamedTuple

from packaging.utils import canonicalize_name

from torchready.system.fs import absolute, names_in, read_text

_METADATA_FOLDER = re.compile(r"([A-Za-z0-9].*?)(?:-([0-9][^-]*)(?:-py[0-9].*)?)?\.(?:dist-info|egg-info|egg-link)")
_LIBRARY = re.compile(r"\.(dll|pyd|dylib|so(\.[0-9]+)*)$")
_WHOLE_FILE = 1 << 28


class Distribution(NamedTuple):
    name: str
    version: str
    requires: tuple[str, ...]
    path: str
    """Its metadata folder."""

    @property
    def site(self) -> str:
        return os.path.dirname(self.path)

    def files(self) -> dict[str, int | None]:
        """Absolute paths, with their sizes where RECORD has them."""
        if listed := read_text(f"{self.path}/installed-files.txt", _WHOLE_FILE).splitlines():
            # What an old pip writes after `setup.py install`.
            return {absolute(os.path.join(self.path, line)): None for line in [*listed, "installed-files.txt"] if line}
        text = read_text(f"{self.path}/RECORD", _WHOLE_FILE).replace("\0", "")
        try:
            rows = [row for row in csv.reader(io.StringIO(text, newline="")) if row]
        except csv.Error:
            return {}
        return {
            absolute(os.path.join(self.site, row[0])): int(row[-1]) if row[-1].isdecimal() else None for row in rows
        }

    def is_whole(self) -> bool:
        """Sources may have been patched on purpose, so they need only exist."""
        files = self.files()
        inside = (path for path in files if path.startswith(f"{self.site}/") and not path.endswith(".pyc"))
        return bool(files) and all(map(os.path.exists, inside)) and self.has_its_libraries()

    def has_its_libraries(self) -> bool:
        # Conda rewrites the paths inside libraries after RECORD was made.
        if self.installer() == "conda":
            return True
        sizes = ((path, size) for path, size in self.files().items() if _LIBRARY.search(path))
        return all(os.path.isfile(path) and size in (None, os.path.getsize(path)) for path, size in sizes)

    def installer(self) -> str:
        return read_text(f"{self.path}/INSTALLER").strip()


Packages = Mapping[str, Distribution]


def distributions_in(site: str) -> list[Distribution]:
    """A name can come twice, after an install that was cut short."""
    found = []
    for entry in names_in(site):
        if named := _METADATA_FOLDER.fullmatch(entry):
            path = f"{site}/{entry}"
            folder = _linked_metadata(path) if entry.endswith(".egg-link") else path
            text = read_text(f"{folder}/METADATA") or read_text(f"{folder}/PKG-INFO") or read_text(folder)
            metadata = HeaderParser().parsestr(text)
            version = metadata.get("Version") or named[2] or ""
            requires = metadata.get_all("Requires-Dist") or _egg_requirements(folder)
            found.append(Distribution(canonicalize_name(named[1]), version.strip(), tuple(requires), path))
    return found


def _linked_metadata(egg_link: str) -> str:
    """`setup.py develop` leaves the metadata beside the sources."""
    sources = os.path.join(os.path.dirname(egg_link), read_text(egg_link).partition("\n")[0].strip())
    return next((f"{sources}/{name}" for name in names_in(sources) if name.endswith(".egg-info")), egg_link)


def _egg_requirements(folder: str) -> list[str]:
    if not os.path.isfile(f"{folder}/requires.txt"):
        return []
    try:
        return importlib.metadata.Distribution.at(folder).requires or []
    except ValueError:
        return []
