"""Whether the system's C and C++ runtimes are as new as a library needs.

One that is too old gives a doubt and no failure, since a Python from Nix or from a cluster's modules has its own.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain

from torchready.model.numbers import dotted, parse_numbers
from torchready.system.binaries.base import BadLibrary
from torchready.system.binaries.elf import ElfLibrary
from torchready.system.binaries.library import open_library
from torchready.system.contents.linking import CXX_RUNTIME, LinkedLibrary
from torchready.system.contents.packages import Reading
from torchready.system.contents.search import LibrarySearch


class SystemRuntimes:
    """The glibc and the libstdc++ of one process. Ask about torch first, as the first libstdc++ to load serves all."""

    def __init__(self, reading: Reading, search: LibrarySearch) -> None:
        self._reading = reading
        self._search = search
        self._cxx_path = ""
        self._cxx_versions: Collection[str] = ()

    def doubts(self, libraries: Sequence[LinkedLibrary]) -> list[str]:
        """Say why some libraries may not load together. The first is the one that is opened."""
        return [*self._doubts_about_glibc(libraries), *self._doubts_about_cxx(libraries)]

    def _doubts_about_glibc(self, libraries: Sequence[LinkedLibrary]) -> Iterator[str]:
        installed = parse_numbers(self._reading.target.glibc or "")
        needed = max(library.glibc for library in libraries)
        if installed and needed > installed:
            yield f"it needs glibc {dotted(needed)}, and the machine has {dotted(installed)}"

    def _doubts_about_cxx(self, libraries: Sequence[LinkedLibrary]) -> Iterator[str]:
        users = [library for library in libraries if library.cxx_versions]
        if users and not self._cxx_path and self._search.sees_system:
            self._find_cxx_runtime([users[0], libraries[0]])
        lacking = [version for user in users for version in user.cxx_versions if version not in self._cxx_versions]
        if lacking and self._cxx_path:
            yield f"it needs {lacking[0]}, which {self._cxx_path} is too old to have"

    def _find_cxx_runtime(self, needed_by: Sequence[LinkedLibrary]) -> None:
        preloaded = [path for path in self._search.preloaded() if f"/{CXX_RUNTIME}" in path]
        for path in chain(preloaded, self._search.by_loader(CXX_RUNTIME, needed_by)):
            self._reading.files.size(path)
            try:
                with open_library(path) as library:
                    if isinstance(library, ElfLibrary) and library.arch == needed_by[0].arch:
                        self._cxx_path, self._cxx_versions = path, library.defined_versions()
                        return
            except BadLibrary:
                continue
