"""Writes the lock files in requirements/ from pyproject.toml. `python tools/dev.py lock` runs it.

Pins that still fit are kept. Arguments go to `uv pip compile`: `--upgrade`, or `--upgrade-package NAME`.
"""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
OLDEST_PYTHON = "3.10"


class Lock(NamedTuple):
    """A hashed requirements file that holds on every system and every supported Python."""

    name: str
    group: str | None = None
    """The dependency group that it pins."""
    has_runtime: bool = False
    """Whether it pins torchready's own dependencies."""
    constraint: str | None = None
    """An earlier lock whose versions it keeps, because one environment gets both."""

    @property
    def path(self) -> str:
        return f"requirements/{self.name}.txt"


LOCKS = (
    Lock("runtime", has_runtime=True),
    Lock("dev", group="dev", has_runtime=True, constraint="runtime"),
    Lock("vscode", group="vscode", constraint="dev"),
    Lock("poetry", group="poetry"),
    Lock("torch", group="torch"),
)


def write_lock(lock: Lock, uv_arguments: list[str]) -> None:
    command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", "--output-file", lock.path]
    command += ["--universal", "--python-version", OLDEST_PYTHON, "--generate-hashes"]
    command += ["--custom-compile-command", "python tools/dev.py lock"]
    if lock.group:
        command += ["--group", lock.group]
    if lock.has_runtime:
        command.append("pyproject.toml")
    if lock.name == "runtime":
        # The .vsix holds one copy of each library for all Pythons.
        command += ["--fork-strategy", "fewest"]
    if lock.constraint:
        command += ["--constraints", Lock(lock.constraint).path]
    subprocess.run([*command, *uv_arguments], cwd=ROOT, check=True)


if __name__ == "__main__":
    for lock in LOCKS:
        write_lock(lock, sys.argv[1:])
