"""The libraries that torch and its add-ons load: which wheel holds each, and what happens without it."""

import re
from typing import Literal, NamedTuple

from torchready.matrix.matrix import Matrix
from torchready.matrix.values import Json, matches
from torchready.model.finding import Severity

RequirementRole = Literal["imported", "library", "optional", "other"]

# As in libcudart.so.12, libcudart.so.11.0, cublas64_12.dll and cudart64_110.dll.
_MAJOR_IN_FILE_NAME = r"(?:\.so\.|64_)(1[0-9]|[0-9])"


class Fallback(NamedTuple):
    """What a package does if it can be imported though its libraries do not load."""

    severity: Severity
    effect: str
    """A clause, such as "it will run on the CPU"."""


class LibraryTable:
    """The contents of the matrix's libraries.json, whose schema describes each field."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix

    def role_of(self, package: str) -> RequirementRole:
        """Return what torch does with a package that it requires."""
        role: RequirementRole = self._row("torch_requirements", "names", package).get("role", "other")
        return role

    def stands_in_for(self, package: str, required: str) -> bool:
        """Tell whether people install a package in the place of another, as triton-windows for triton."""
        return matches(package, self._row("in_place_of", "name", required).get("names", ""))

    def belongs_to_torch(self, library: str) -> bool:
        return matches(library.lower(), self._data["of_torch"]["files"])

    def belongs_to_driver(self, library: str) -> bool:
        return matches(library.lower(), self._data["of_driver"]["files"])

    def is_gpu_runtime(self, library: str) -> bool:
        return bool(self._library_row(library))

    def wheel_holds(self, package: str, library: str) -> bool:
        """Tell whether some release of a package holds some version of a library."""
        return matches(package, self._library_row(library).get("wheels", ""))

    def serves_any_cuda(self, package: str) -> bool:
        """Tell whether a wheel's library links to no CUDA runtime, so that one for another CUDA can take its place."""
        return bool(self._row("libraries", "wheels", package).get("any_cuda"))

    def product_of(self, library: str) -> str | None:
        """Return "CUDA 12" for libcudart.so.12, and None for a library with version numbers of its own."""
        product = self._library_row(library).get("numbered_by")
        major = re.search(_MAJOR_IN_FILE_NAME, library)
        return f"{product} {major[1]}" if product and major else None

    def first_use_of(self, library: str) -> str | None:
        """Return when torch opens a library that its import leaves closed, such as "the first convolution"."""
        first_use: str | None = self._library_row(library).get("first_use")
        return first_use

    def fallback_of(self, package: str) -> Fallback | None:
        row = self._row("run_without_libraries", "names", package)
        return Fallback(row["severity"], row["effect"]) if row else None

    @property
    def _data(self) -> Json:
        return self._matrix.data("libraries")

    def _library_row(self, library: str) -> Json:
        return self._row("libraries", "files", library.lower())

    def _row(self, table: str, key: str, name: str) -> Json:
        """Return the first row whose patterns under `key` match a name, or an empty one."""
        for row in self._data[table]:
            if matches(name, row[key]):
                return row
        return {}
