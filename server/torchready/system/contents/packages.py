"""The installed packages, each with the files that its installer recorded."""

from collections.abc import Mapping
from typing import NamedTuple

from torchready.backends.target import Target
from torchready.matrix.matrix import Matrix
from torchready.model.environment import Environment
from torchready.system.contents.stamps import StampedFiles


class RecordedFile(NamedTuple):
    """One row of a RECORD."""

    path: str
    """Relative to site-packages, with `/` as separator."""
    digest: str
    """Such as "sha256=...". Empty if none was recorded."""
    size: int | None


class RecordedPackage(NamedTuple):
    """An installed package and its libraries."""

    name: str
    version: str
    site: str
    metadata: str
    """The absolute path of its metadata folder."""
    libraries: tuple[RecordedFile, ...]
    """Its files that are named like a shared library. They need not exist."""
    installer: str = ""


class Reading(NamedTuple):
    """What every part of one reading of an environment works from."""

    environment: Environment
    packages: Mapping[str, RecordedPackage]
    """The packages that an import would find, by name."""
    target: Target
    matrix: Matrix
    files: StampedFiles
    search_variables: Mapping[str, str]
    """The variables that tell the system's loader where to look, such as LD_LIBRARY_PATH."""
    files_only: bool
    """The environment may be a copy from another machine, so what that has outside it is unknown."""
