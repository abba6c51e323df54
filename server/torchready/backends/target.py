"""The machine that a project is checked for, as an installer and as CUDA see it."""

from functools import lru_cache
from typing import NamedTuple, cast

from packaging.markers import Marker

from torchready.matrix.builds import Build
from torchready.matrix.matrix import Matrix
from torchready.model.machine import SYSTEM_NAMES, Driver, Gpu, Machine, Python, System
from torchready.model.numbers import Numbers, dotted, parse_numbers
from torchready.model.visibility import visible_gpus

_MARKER_NAMES = {
    "linux": ("posix", "linux", "Linux"),
    "windows": ("nt", "win32", "Windows"),
    "macos": ("posix", "darwin", "Darwin"),
}
_OLDEST_PYTHON = (3, 6)


class Target(NamedTuple):
    """A machine as one project's installer and programs see it."""

    machine: Machine
    arch: str
    """The processor of the project's Python, which differs from the machine's under emulation."""
    python: Python | None
    """The project's Python, which need not be the one that a machine file names."""
    gpus: tuple[Gpu, ...] | None = ()
    """The NVIDIA GPUs that a program would see. None when that is unknown."""
    jetson: bool = False
    """Whether the machine, or the kind of GPU in it, says that this is a Jetson."""
    oldest_python: Numbers | None = None
    """Set for a tool that locks, to which a wheel for any Python from this one up to the target's is enough."""

    @property
    def os(self) -> System:
        return self.machine.os

    @property
    def glibc(self) -> str | None:
        return self.machine.glibc

    @property
    def driver(self) -> Driver:
        return self.machine.driver

    @property
    def gpus_hidden(self) -> bool:
        """Whether CUDA_VISIBLE_DEVICES hides all the GPUs that there are."""
        return bool(self.machine.gpus) and not self.gpus

    def with_driver(self, driver: Driver) -> "Target":
        return self._replace(machine=self.machine._replace(driver=driver))

    def with_any_libc(self) -> "Target":
        return self._replace(machine=self.machine._replace(glibc=None))

    def on_platform(self, system: System, arch: str) -> "Target":
        return self._replace(machine=self.machine._replace(os=system), arch=arch)

    @property
    def platform(self) -> str:
        return f"{self.os}-{self.arch}"

    @property
    def platform_name(self) -> str:
        system = SYSTEM_NAMES[self.os]
        if self.os == "macos":
            return "an Intel Mac" if self.arch == "x86_64" else system
        return system if self.arch == "x86_64" else f"{system} on {self.arch}"

    @property
    def driver_system(self) -> str:
        return "windows" if self.machine.wsl else self.os

    @property
    def gpu_names(self) -> str:
        return " and ".join(dict.fromkeys(short_name(gpu) for gpu in self.gpus or ()))

    def applies(self, marker: Marker | None) -> bool:
        return marker is None or _evaluate(marker, self.os, self.arch, self.python)

    def python_takes(self, build: Build) -> bool:
        if self.oldest_python and self.python and (supported := build.supported_pythons()):
            return any(self.oldest_python <= one.version <= self.python.version[:2] for one in supported)
        return self.python is None or (self.python.bits == 64 and build.supports(self.python))

    def libc_takes(self, build: Build) -> bool:
        if self.os != "linux" or build.glibc is None or self.glibc is None:
            return True
        return self.glibc != "musl" and (parse_numbers(self.glibc) or build.glibc) >= build.glibc


def short_name(gpu: Gpu) -> str:
    return gpu.name.removeprefix("NVIDIA ").removeprefix("GeForce ") or "NVIDIA GPU"


def target_of(machine: Machine, matrix: Matrix, python: Python | None, arch: str | None = None) -> Target:
    """`python` and `arch` are the project's, where they are known better than from the machine."""
    gpus = () if machine.os == "macos" else visible_gpus(machine)
    if gpus:
        gpus = tuple(gpu._replace(capability=gpu.capability or matrix.gpus.capability_of(gpu.name)) for gpu in gpus)
    known_arch = arch or machine.arch
    if known_arch == "x86":
        # What stands in the way is then the 32-bit Python, not the processor.
        known_arch, python = "x86_64", python and python._replace(bits=32)
    return Target(
        machine,
        arch=known_arch or ("arm64" if machine.os == "macos" else "x86_64"),
        python=python,
        gpus=gpus,
        jetson=machine.jetson or any(_is_jetson(gpu, matrix) for gpu in gpus or () if known_arch == "aarch64"),
    )


def platform_target(platform: str, python: Python | None = None) -> Target:
    """Return a machine with no GPU on a platform such as "linux-x86_64"."""
    system, arch = split_platform(platform)
    return Target(Machine(system, arch, driver=Driver("none"), gpus=()), arch, python)


def split_platform(platform: str) -> tuple[System, str]:
    system, _, arch = platform.partition("-")
    return cast(System, system), arch


def possible_pythons(target: Target, matrix: Matrix) -> list[Python]:
    """The ordinary Pythons that any torch for this platform supports, newest first."""
    builds = {build.pythons: build for build in matrix.builds("torch", target.platform).all()}
    pythons = {python for build in builds.values() for python in build.supported_pythons()}
    usual = [python for python in pythons if python.version >= _OLDEST_PYTHON and not python.free_threaded]
    return sorted(usual, key=lambda python: python.version, reverse=True)


def _is_jetson(gpu: Gpu, matrix: Matrix) -> bool:
    known = matrix.gpus.capability(gpu.capability) if gpu.capability else None
    return known is not None and known.jetson


@lru_cache(maxsize=1024)
def _evaluate(marker: Marker, system: str, arch: str, python: Python | None) -> bool:
    os_name, sys_platform, platform_system = _MARKER_NAMES[system]
    version = python.version if python else (3, 99)
    full_version = dotted((*version, 0)[:3])
    # Every key is given, because `evaluate` fills the rest from the Python that runs us.
    values = {
        "os_name": os_name,
        "sys_platform": sys_platform,
        "platform_system": platform_system,
        "platform_machine": {"x86_64": "AMD64", "arm64": "ARM64"}.get(arch, arch) if system == "windows" else arch,
        "platform_release": "0",
        "platform_version": "0",
        "python_version": dotted(version[:2]),
        "python_full_version": full_version,
        "implementation_name": "cpython",
        "implementation_version": full_version,
        "platform_python_implementation": "CPython",
        "extra": "",
    }
    try:
        return marker.evaluate(values)
    except (ValueError, KeyError, AssertionError):
        return True
