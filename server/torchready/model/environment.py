"""A Python environment, as read from disk."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from torchready.model.conda import CondaPrefix
from torchready.model.contents import Contents
from torchready.model.machine import Python
from torchready.model.numbers import parse_numbers
from torchready.model.variant import cuda_variant

EnvironmentKind = Literal["venv", "virtualenv", "uv", "conda", "system", "embedded"]
JOURNAL = ".torchready/journal.json"
"""The file that marks an unfinished install. It lies in the environment, or in a system Python's site-packages."""


class InstalledPackage(NamedTuple):
    """A distribution in an environment, as its metadata and its version.py describe it."""

    name: str
    """The normalised name. Conda's `pytorch` is "torch"."""
    version: str
    """What the installer's metadata says, which pins are compared with."""
    runtime_version: str | None = None
    """`__version__` in the package's version.py, which has the label that PyPI's metadata lacks."""
    cuda: str | None = None
    """The CUDA version in version.py, always dotted ("12.1"), though torchvision writes 12010.

    None means a build without CUDA only for torch, and only when `runtime_version` is known.
    """
    hip: str | None = None
    """The HIP version in version.py, which marks a ROCm build."""
    xpu: str | None = None
    """The XPU version in version.py, which marks a build for Intel GPUs."""
    rocm: str | None = None
    """The ROCm version in version.py, which older builds do not state. ROCm 10.0 has HIP 7.15."""
    installer: str = ""
    """The tool that installed it, such as "pip", "uv" or "conda". It is read only for torch and its companions."""
    channel: str | None = None
    """The conda channel's name, such as "pytorch" or "conda-forge"."""
    location: str = ""
    """The site-packages folder that holds it."""
    editable: bool = False
    patched: tuple[str, ...] = ()
    """The known issues that were mended in its files."""

    @property
    def variant(self) -> str | None:
        """The variant that its version.py states, such as "cu121". None if that says nothing."""
        label = (self.runtime_version or "").partition("+")[2]
        if runtime := self.rocm or self.hip:
            # AMD's own labels go on after the version (rocm7.2.1.git1a2b3c), or have none (rocmsdk20260116).
            named = re.match(r"rocm[0-9]{1,2}(?:\.[0-9]{1,2}){1,2}", label)
            return named.group() if named else "rocm" + ".".join(runtime.split(".")[:2])
        # The first builds for Intel's GPUs say so only in their label.
        if self.xpu or label == "xpu":
            return "xpu"
        if cuda := parse_numbers(self.cuda or ""):
            return cuda_variant(cuda)
        if self.name == "torch" and self.runtime_version:
            return "cpu"
        return None


class Damage(NamedTuple):
    """A sign on disk that an environment is broken."""

    kind: Literal["base-python-gone", "half-installed", "half-swapped"]
    detail: str
    """The values seen, as a clause with no full stop."""
    fatal: bool = True
    """False for leftovers beside a package that is itself whole."""
    unimportable: str = ""
    """The package that has lost a module without which it cannot be imported."""


class Environment(NamedTuple):
    """A virtual or conda environment, or a system or embedded Python. Paths are absolute, with `/` as separator."""

    root: str
    kind: EnvironmentKind
    python: Python | None
    interpreter: str | None
    site_packages: tuple[str, ...]
    """The folders of its packages, in the order in which imports search them."""
    packages: Mapping[str, InstalledPackage]
    damage: tuple[Damage, ...] = ()
    arch: str | None = None
    """The interpreter's processor, which differs from the machine's under emulation."""
    contents: Contents = Contents()
    """What its files show. Empty until `system.contents` has read them."""
    conda: CondaPrefix | None = None
    """Conda's own view of it, for an environment of that kind."""

    @property
    def path(self) -> str | None:
        """What `--env` takes for it. Several system Pythons may share a root."""
        return self.interpreter if self.kind == "system" else self.root

    def conda_owns(self, name: str) -> bool:
        """Tell whether a package is conda's to change. Conda's record outlives a package that pip has replaced."""
        if self.conda is None or name not in self.conda.records:
            return False
        package = self.packages.get(name)
        if package is None:
            return True
        if package.installer:
            return package.installer == "conda"
        return parse_numbers(package.version) == parse_numbers(self.conda.records[name].version)
