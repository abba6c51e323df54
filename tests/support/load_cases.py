"""Environments with a tiny torch and a tiny add-on, for torchready and the real loader to judge alike."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tests.support.environments import site_packages, write_environment
from tests.support.libraries import Files, install_package
from tests.support.targets import ADA, MATRIX, target
from torchready.model.contents import Contents
from torchready.system.contents.read import read_contents, reading_of
from torchready.system.python.environment import read_environment

# No machine has a toolkit of these versions, so the real loader finds only what a case installs.
CUDA = "42.6"
VERSION_FILE = f"__version__ = '2.14.1+cu426'\ncuda = '{CUDA}'\n"
CPU_VERSION_FILE = "__version__ = '2.14.1+cpu'\ncuda = None\n"

Packages = Mapping[str, Files]


class LoadCase(NamedTuple):
    packages: Callable[[], Packages]
    """The files of each package, of which "addon" is judged. They are compiled when a test asks for them."""
    opens: Sequence[str]
    """The libraries that the add-on's Python code would open, in order."""
    verdict: str
    missing: Sequence[str] = ()
    """The libraries and then the symbols that the failure names."""


def write_packages(root: Path, packages: Packages, **options) -> Path:
    """Write an environment with these packages, and return its site-packages."""
    site = site_packages(write_environment(root, **options))
    for name, files in packages.items():
        install_package(site, name, "2.14.1" if name == "torch" else "1.0", files)
    return site


def contents_of(root: Path, *, environ=None, files_only=False, platform="linux-x86_64", **machine) -> Contents:
    environment = read_environment(str(root), files_only=files_only)
    checked_for = target(ADA, platform=platform, **machine)
    return read_contents(reading_of(environment, checked_for, MATRIX, environ or {}, files_only=files_only))


def missing_in(package) -> list[str]:
    if package.failure is None:
        return []
    return [*package.failure.missing_libraries, *package.failure.missing_symbols]
