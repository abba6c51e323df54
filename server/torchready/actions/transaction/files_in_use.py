"""Finding the libraries of torch that running programs have loaded."""

import os
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchready.model.environment import Environment
from torchready.system.fs import absolute, names_in, read_text, resolved

_PACKAGES = ("torch", "torchvision", "torchaudio")
_FIELDS_BEFORE_PATH = 5
"""In a line of /proc/PID/maps: the address, the permissions, the offset, the device and the inode."""


class FileInUse(NamedTuple):
    """A library that a running program has loaded."""

    path: str
    pid: int | None = None
    """None on Windows, which tells only that a file is in use and not by whom."""
    program: str | None = None

    def __str__(self) -> str:
        name = os.path.basename(self.path)
        if not self.pid:
            return f"a running program has {name} loaded"
        return f"{self.program or 'a program'} (process {self.pid}) has {name} loaded"


def files_in_use(environment: Environment) -> tuple[FileInUse, ...]:
    """Find torch's loaded libraries. None are found on macOS, where a program keeps the files that it has loaded."""
    packages = [environment.packages[name] for name in _PACKAGES if name in environment.packages]
    folders = [resolved(f"{package.location}/{package.name}") for package in packages]
    if sys.platform == "win32":
        return locked_libraries(folders)
    return _mapped_libraries(folders)


def locked_libraries(package_folders: Sequence[str]) -> tuple[FileInUse, ...]:
    """Find the DLLs that cannot be opened for writing, which on Windows are the loaded ones."""
    return tuple(FileInUse(absolute(path)) for path in _dlls_in(package_folders) if _is_locked(path))


def _dlls_in(package_folders: Sequence[str]) -> Iterator[str]:
    for package_folder in package_folders:
        for folder in (package_folder, f"{package_folder}/lib"):
            yield from (f"{folder}/{name}" for name in names_in(folder) if name.lower().endswith((".dll", ".pyd")))


def _is_locked(path: str) -> bool:
    # A file that is marked read-only cannot be opened for writing either.
    if not os.access(path, os.W_OK):
        return False
    try:
        open(path, "r+b").close()
    except OSError:
        return True
    return False


def _mapped_libraries(package_folders: Sequence[str]) -> tuple[FileInUse, ...]:
    if not package_folders:
        return ()
    prefixes = tuple(f"{folder}/" for folder in package_folders)
    in_use = []
    for pid in filter(str.isdecimal, names_in("/proc")):
        if path := _first_mapped_file(pid, prefixes):
            program = read_text(f"/proc/{pid}/comm").strip()
            in_use.append(FileInUse(path, int(pid), program or None))
    return tuple(in_use)


def _first_mapped_file(pid: str, prefixes: tuple[str, ...]) -> str | None:
    try:
        with open(f"/proc/{pid}/maps", "rb") as maps:
            for line in maps:
                path = os.fsdecode(line.split(None, _FIELDS_BEFORE_PATH)[-1].rstrip(b"\n"))
                if path.startswith(prefixes) and not path.endswith("(deleted)"):
                    return path
    except OSError:
        # The process has ended, or is another user's.
        return None
    return None
