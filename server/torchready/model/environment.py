"""A Python environment, as read from disk."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from torchready.model.machine import Python

EnvironmentKind = Literal["venv", "virtualenv", "uv", "conda", "system"]
JOURNAL = ".torchready/journal.json"
"""In the environment, or in a system Python's site-packages, for as long as an install's swap is unfinished."""


class InstalledPackage(NamedTuple):
    name: str
    """Normalised. Conda's `pytorch` is "torch"."""
    version: str
    """What the installer's metadata says, which pins are compared with."""
    runtime_version: str | None = None
    """`__version__` in the package's version.py, which has the label that PyPI's metadata lacks."""
    cuda: str | None = None
    """From version.py, always dotted ("12.1"), though torchvision writes 12010.

    None means a build without CUDA only for torch, and only when `runtime_version` is known.
    """
    hip: str | None = None
    xpu: str | None = None
    installer: str = ""
    """"pip", "uv", "conda" and so on. Read only for torch and its companions."""
    channel: str | None = None
    """The conda channel's name, such as "pytorch" or "conda-forge"."""
    location: str = ""
    """The site-packages folder that holds it."""
    editable: bool = False
    patched: tuple[str, ...] = ()
    """The known issues that were mended in its files."""


class Damage(NamedTuple):
    kind: Literal["base-python-gone", "half-installed", "half-swapped"]
    detail: str
    """The values seen, as a clause with no full stop."""
    fatal: bool = True
    """False for leftovers beside a package that is itself whole."""


class Environment(NamedTuple):
    """Paths are absolute, with `/` as separator."""

    root: str
    kind: EnvironmentKind
    python: Python | None
    interpreter: str | None
    site_packages: tuple[str, ...]
    """In the order in which imports search them."""
    packages: Mapping[str, InstalledPackage]
    damage: tuple[Damage, ...] = ()
    arch: str | None = None
    """The interpreter's processor, which differs from the machine's under emulation."""
