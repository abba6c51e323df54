"""Finds running programs that have torch's libraries loaded."""

import os
import sys
from collections.abc import Sequence
from typing import NamedTuple

from torchready.model.environment import Environment
from torchready.system.fs import absolute, names_in, read_text, resolved

_PACKAGES = ("torch", "torchvision", "torchaudio")


class Holder(NamedTuple):
    file: str
    pid: int | None = None
    """Windows tells only that a file is held, not by whom."""
    program: str | None = None

    def __str__(self) -> str:
        who = f"{self.program or 'a program'} (process {self.pid})" if self.pid else "a running program"
        return f"{who} has {os.path.basename(self.file)} loaded"


def holders(environment: Environment) -> tuple[Holder, ...]:
    """Always empty on macOS, where a running program keeps the files that it has loaded."""
    packages = (environment.packages[name] for name in _PACKAGES if name in environment.packages)
    folders = [resolved(f"{package.location}/{package.name}") for package in packages]
    return locked_libraries(folders) if sys.platform == "win32" else _mapped_libraries(folders)


def locked_libraries(folders: Sequence[str]) -> tuple[Holder, ...]:
    """Windows does not let a loaded DLL be opened for writing."""
    found = []
    for folder in (each for package in folders for each in (package, f"{package}/lib")):
        for path in (f"{folder}/{name}" for name in names_in(folder) if name.lower().endswith((".dll", ".pyd"))):
            # A file that is marked read-only refuses too.
            if os.access(path, os.W_OK):
                try:
                    open(path, "r+b").close()
                except OSError:
                    found.append(Holder(absolute(path)))
    return tuple(found)


def _mapped_libraries(folders: Sequence[str]) -> tuple[Holder, ...]:
    prefixes = tuple(f"{folder}/" for folder in folders)
    found = []
    for pid in (int(name) for name in names_in("/proc") if name.isdecimal() and prefixes):
        try:
            with open(f"/proc/{pid}/maps", "rb") as maps:
                paths = (os.fsdecode(line.split(None, 5)[-1].rstrip(b"\n")) for line in maps)
                held = next(
                    (each for each in paths if each.startswith(prefixes) and not each.endswith("(deleted)")), ""
                )
        except OSError:
            # It has ended, or is another user's.
            continue
        if held:
            found.append(Holder(held, pid, read_text(f"/proc/{pid}/comm").strip() or None))
    return tuple(found)
