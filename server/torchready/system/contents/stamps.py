"""A view of the disk that notes all that was looked at, so that a result can be kept until one of those changes."""

from collections.abc import Mapping

from torchready.backends.target import Target
from torchready.system import fs


class StampedFiles:
    """The disk, as one reading of an environment sees it. Whatever bears on the result is asked of this."""

    def __init__(self) -> None:
        self.stamps: dict[str, fs.Stamp] = {}
        self._names: dict[str, list[str]] = {}

    def size(self, path: str) -> int | None:
        """Return a file's size, or None if there is no file. Ask this before opening the file in any other way."""
        if path not in self.stamps:
            self.stamps[path] = fs.stamp(path)
        stamp = self.stamps[path]
        return stamp[2] if stamp else None

    def names_in(self, folder: str) -> list[str]:
        """List a folder. One stamp then stands for the presence of all its files, and the absence of any other."""
        if folder not in self._names:
            self.size(folder)
            self._names[folder] = fs.names_in(folder)
        return self._names[folder]

    def read_text(self, path: str, limit: int = 1 << 20) -> str:
        """Return the start of a file, or nothing if it cannot be read or decoded."""
        self.size(path)
        return fs.read_text(path, limit)


def search_variables(target: Target, environ: Mapping[str, str], *, files_only: bool) -> dict[str, str]:
    """Return those of the variables that steer the system's loader which are set. A result depends on them too."""
    names = ("PATH", "CUDA_PATH", "SYSTEMROOT") if target.os == "windows" else ("LD_LIBRARY_PATH", "LD_PRELOAD")
    values = target.machine.env if files_only else environ
    return {name: values[name] for name in names if values.get(name)}
