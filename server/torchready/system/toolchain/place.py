"""Where the probe looks, and what it may run."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from torchready.model.machine import System
from torchready.system.fs import absolute, names_in, resolved, resolves_within, search_path
from torchready.system.process import run_bounded

_TIMEOUT = 10.0


class SearchScope(NamedTuple):
    """The system, variables and folders in which the toolchain is looked for."""

    system: System
    environ: Mapping[str, str]
    workspace: str | None = None
    """No program in it is run. Where it is not known, none from PATH is run at all."""
    root: str = ""
    """Put before Linux's system paths."""

    def folder(self, *variables: str, default: str = "") -> str:
        """Return the first of the variables that is set, as a path."""
        value = next(filter(None, map(self.environ.get, variables)), default).strip('"')
        return with_forward_slashes(value) if value else ""

    @property
    def program_files(self) -> str:
        return self.folder("PROGRAMW6432", "PROGRAMFILES", default="C:/Program Files")

    @property
    def program_files_x86(self) -> str:
        return self.folder("PROGRAMFILES(X86)", default="C:/Program Files (x86)")

    @property
    def path(self) -> list[str]:
        return list(dict.fromkeys(search_path(self.environ.get("PATH", ""))))

    def executable(self, name: str) -> str:
        return f"{name}.exe" if self.system == "windows" else name

    def which(self, name: str) -> str | None:
        """Find a program on PATH. Unlike `shutil.which`, never look in the current folder."""
        if os.path.isabs(name):
            return absolute(name) if os.path.isfile(name) else None
        paths = (f"{folder}/{self.executable(name)}" for folder in self.path if "/" not in name)
        return next(filter(os.path.isfile, paths), None)

    def may_run(self, program: str) -> bool:
        if self.workspace is None:
            return False
        # A container often starts in the root folder, which is nobody's project.
        is_root = os.path.dirname(resolved(self.workspace)) == resolved(self.workspace)
        return is_root or not any(resolves_within(path, self.workspace) for path in (program, os.path.dirname(program)))

    def output_of(self, *command: str) -> str:
        """Run a program and return its output. Return "" if it may not be run, or fails."""
        return self.system_output_of(*command) if self.may_run(command[0]) else ""

    def system_output_of(self, *command: str) -> str:
        """Run a program from a folder that only an administrator can write to, and return its output."""
        result = run_bounded(command, self.environ, _TIMEOUT)
        return result.output if result.status == 0 else ""


def with_forward_slashes(path: str) -> str:
    path = path.replace("\\", "/")
    return path.rstrip("/") or path


def children(folder: str, pattern: str = ".*") -> list[str]:
    matches = re.compile(pattern, re.IGNORECASE).fullmatch
    return [f"{folder}/{name}" for name in filter(matches, names_in(folder))]


def first_folder(candidates: Iterable[str], holding: str) -> str | None:
    """Return the first folder that has a file whose name matches the pattern `holding`."""
    return next((folder for folder in candidates if children(folder, holding)), None)


def identity(path: str) -> str:
    """Return a key that is equal for two names of one folder."""
    return os.path.normcase(resolved(path))
