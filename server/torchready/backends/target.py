"""The machine that a project is checked for, as the project's installer and programs see it."""

from functools import lru_cache
from typing import NamedTuple, cast

from packaging.markers import Marker

from torchready.matrix.builds import Build
from torchready.matrix.matrix import Matrix
from torchready.model.machine import SYSTEM_NAMES, Driver, Gpu, Machine, OtherGpu, Python, System
from torchready.model.numbers import Numbers, dotted, numbers, parse_numbers
from torchready.model.visibility import visible_gpus

_MARKER_NAMES = {
    "linux": ("posix", "linux", "Linux"),
    "windows": ("nt", "win32", "Windows"),
    "macos": ("posix", "darwin", "Darwin"),
}
_WINDOWS_MACHINES = {"x86_64": "AMD64", "arm64": "ARM64"}
_OLDEST_PYTHON = (3, 6)
# Markers are evaluated for an unknown Python as for a very new one.
_UNKNOWN_PYTHON = (3, 99)
_UNKNOWN_DARWIN = "99.0.0"
# What an old Python is told on macOS 11 and later.
_ANY_NEW_MACOS = (10, 16)

ScriptSign = tuple[str, ...]
"""The words of one line in a script, such as a variable and its value."""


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
    """The oldest Python that a lock covers. A tool that locks accepts a wheel for any from here up to `python`."""
    other_gpus: tuple[OtherGpu, ...] = ()
    """AMD's and Intel's GPUs, with what the matrix knows of each. Their backends apply the variables that hide some."""
    darwin: str | None = None
    """The version of a Mac's kernel, such as "22.6.0", which is its `platform_release` in markers."""
    in_scripts: tuple[ScriptSign, ...] = ()
    """Those of the backends' `signs_to_look_for` that the project's scripts have."""

    @property
    def os(self) -> System:
        return self.machine.os

    @property
    def glibc(self) -> str | None:
        return self.machine.glibc

    @property
    def macos(self) -> Numbers | None:
        """The version of macOS, in at least two parts. None on another system, and where it is unknown."""
        version = parse_numbers(self.machine.os_version or "") if self.os == "macos" else None
        if not version or version == _ANY_NEW_MACOS:
            return None
        # A major version alone stands for its newest release.
        return version if len(version) > 1 else (*version, 99)

    @property
    def under_rosetta(self) -> bool:
        """Whether the project's Python is one for Intel Macs, and the machine has Apple silicon."""
        return self.os == "macos" and self.machine.arch == "arm64" and self.arch == "x86_64"

    def native(self) -> "Target":
        """Return the target with a Python for the machine's own processor in place of one under Rosetta."""
        return self._replace(arch="arm64") if self.under_rosetta else self

    @property
    def driver(self) -> Driver:
        return self.machine.driver

    @property
    def gpus_hidden(self) -> bool:
        """Whether CUDA_VISIBLE_DEVICES hides all the GPUs that there are."""
        return bool(self.machine.gpus) and not self.gpus

    @property
    def has_only_small_graphics(self) -> bool:
        """Whether the CPU build is right for its graphics. A machine with none at all may be a cluster's login node."""
        if self.gpus != () or self.gpus_hidden or not self.other_gpus:
            return False
        return all(gpu.wants_gpu_build is False for gpu in self.other_gpus)

    def with_driver(self, driver: Driver) -> "Target":
        return self._replace(machine=self.machine._replace(driver=driver))

    def with_any_libc(self) -> "Target":
        """Return the target with a C library, or on a Mac a macOS, that rules out no build."""
        return self._replace(machine=self.machine._replace(glibc=None, os_version=None))

    def platform_only(self) -> "Target":
        """Return a target on the same platform whose Python, C library, GPUs and driver rule out no build."""
        return self._replace(python=None, gpus=None, other_gpus=()).with_any_libc().with_driver(Driver("unknown"))

    def on_platform(self, system: System, arch: str) -> "Target":
        machine = self.machine._replace(os=system, arch=arch)
        if (system, arch) == (self.os, self.arch):
            return self._replace(machine=machine)
        return self._replace(machine=machine._replace(jetson=False, jetpack=None), arch=arch, jetson=False)

    @property
    def platform(self) -> str:
        return f"{self.os}-{self.arch}"

    @property
    def platform_name(self) -> str:
        """The platform in words, such as "Windows" or "Linux on aarch64"."""
        system = SYSTEM_NAMES[self.os]
        if self.under_rosetta:
            return f"{system} under Rosetta"
        if self.os == "macos":
            return "an Intel Mac" if self.arch == "x86_64" else system
        return system if self.arch == "x86_64" else f"{system} on {self.arch}"

    @property
    def driver_system(self) -> str:
        """The system that the GPU's driver runs on, which under WSL is Windows."""
        return "windows" if self.machine.wsl else self.os

    @property
    def gpu_names(self) -> str:
        """The GPUs that torch is meant to use. Beside an NVIDIA card, no other counts."""
        names = [short_name(gpu) for gpu in self.gpus or ()]
        if not names and not self.gpus_hidden:
            names = [gpu.title for gpu in self.other_gpus if gpu.wants_gpu_build]
        return " and ".join(dict.fromkeys(names))

    def applies(self, marker: Marker | None, extra: str = "") -> bool:
        """Tell whether a requirement with this environment marker is installed here, when `extra` is asked for."""
        return marker is None or _evaluate(marker, self.os, self.arch, self.python, self._release, extra)

    @property
    def _release(self) -> str:
        """What markers find in `platform_release`. Projects tell a Jetson by the "tegra" in it."""
        if self.os == "macos":
            return self.darwin or _UNKNOWN_DARWIN
        return "5.15.0-tegra" if self.jetson else "0"

    def python_takes(self, build: Build) -> bool:
        """Tell whether a build has a wheel for the target's Python. An unknown Python takes any."""
        if self.python is None:
            return True
        if self.oldest_python and (supported := build.supported_pythons()):
            return any(self.oldest_python <= python.version <= self.python.version[:2] for python in supported)
        return self.python.bits == 64 and build.supports(self.python)

    def libc_takes(self, build: Build) -> bool:
        """Tell whether the C library, or macOS, is new enough for a build's platform tag. An unknown one takes any."""
        if build.macos and (macos := self.macos):
            return macos >= macos_floor(build, self.python)
        if self.os != "linux" or build.glibc is None or self.glibc is None:
            return True
        if self.glibc == "musl":
            return False
        glibc = parse_numbers(self.glibc)
        return glibc is None or glibc >= build.glibc


def macos_floor(build: Build, python: Python | None) -> Numbers:
    """Return the macOS that a build's wheel for a Python is tagged for. Empty if it installs on any."""
    for floor, pythons in build.macos:
        if pythons == "*" or (python and build._replace(pythons=pythons).supports(python)):
            return numbers(floor)
    return ()


def short_name(gpu: Gpu) -> str:
    """Return "RTX 4090" for an NVIDIA GeForce RTX 4090."""
    return gpu.name.removeprefix("NVIDIA ").removeprefix("GeForce ") or "NVIDIA GPU"


def target_of(machine: Machine, matrix: Matrix, python: Python | None, arch: str | None = None) -> Target:
    """Return a machine as a project sees it. `python` and `arch` are those of the project's interpreter."""
    gpus = _identified_gpus(machine, matrix)
    arch = arch or ("x86_64" if machine.rosetta else machine.arch)
    is_named_jetson = machine.jetson or machine.jetpack is not None
    if is_named_jetson and not machine.gpus:
        # Every Jetson has a GPU, whether or not a machine file lists it.
        machine = machine._replace(gpus=None)
        gpus = (Gpu("NVIDIA Jetson"),)
    may_be_on_arm = arch == "aarch64" or (not arch and machine.os == "linux")
    has_jetson_gpu = may_be_on_arm and any(_is_jetson(gpu, matrix) for gpu in gpus or ())
    jetson = is_named_jetson or has_jetson_gpu
    if jetson and machine.driver == Driver("none"):
        # JetPack holds the driver, so a machine file need not name one.
        machine = machine._replace(driver=Driver("unknown"))
    if arch == "x86":
        # What stands in the way is then the 32-bit Python, not the processor.
        arch = "x86_64"
        python = python._replace(bits=32) if python else None
    elif not arch and jetson:
        arch = "aarch64"
    elif not arch:
        arch = "arm64" if machine.os == "macos" else "x86_64"
    target = Target(machine, arch, python, gpus, jetson, other_gpus=_identified_other_gpus(machine, arch, matrix))
    return target._replace(darwin=_darwin(target.macos, matrix)) if target.macos else target


def platform_target(platform: str, python: Python | None = None) -> Target:
    """Return a machine with no GPU on a platform such as "linux-x86_64"."""
    system, arch = split_platform(platform)
    return Target(Machine(system, arch, driver=Driver("none"), gpus=()), arch, python)


def split_platform(platform: str) -> tuple[System, str]:
    system, _, arch = platform.partition("-")
    return cast(System, system), arch


def possible_pythons(target: Target, matrix: Matrix) -> list[Python]:
    """Return the Pythons that some torch for the target's platform supports, newest first, free-threaded ones aside."""
    builds = {build.pythons: build for build in matrix.builds("torch", target.platform).all()}
    pythons = {python for build in builds.values() for python in build.supported_pythons()}
    usual = [python for python in pythons if python.version >= _OLDEST_PYTHON and not python.free_threaded]
    return sorted(usual, key=lambda python: python.version, reverse=True)


def _identified_gpus(machine: Machine, matrix: Matrix) -> tuple[Gpu, ...] | None:
    """Return the visible GPUs, with any missing compute capability looked up by name."""
    if machine.os == "macos":
        return ()
    gpus = visible_gpus(machine)
    if gpus is None:
        return None
    return tuple(gpu._replace(capability=gpu.capability or matrix.gpus.capability_of(gpu.name)) for gpu in gpus)


def _identified_other_gpus(machine: Machine, arch: str, matrix: Matrix) -> tuple[OtherGpu, ...]:
    if machine.os == "macos":
        return ()
    gpus = (matrix.other_gpus.identify(_with_usable_driver(gpu, machine.os)) for gpu in machine.other_gpus)
    return tuple(_unless_without_builds(gpu, f"{machine.os}-{arch}", matrix) for gpu in gpus)


def _with_usable_driver(gpu: OtherGpu, system: System) -> OtherGpu:
    """Drop a version that a machine file gives for Linux, where the driver is a kernel module's name."""
    return gpu._replace(driver=None) if system == "linux" and (gpu.driver or "")[:1].isdigit() else gpu


def _unless_without_builds(gpu: OtherGpu, platform: str, matrix: Matrix) -> OtherGpu:
    """Let a card for which nothing is published, such as an RX 580, be content with the CPU build."""
    if gpu.vendor != "amd" or not gpu.wants_gpu_build or gpu.architecture is None:
        return gpu
    from torchready.matrix.rocm import RocmTable

    return gpu if RocmTable(matrix).has_builds_for(gpu.architecture, platform) else gpu._replace(wants_gpu_build=False)


def _darwin(macos: Numbers, matrix: Matrix) -> str:
    rows = matrix.data("apple")["darwin"]
    reached = [row for row in rows if numbers(row["macos"]) <= macos]
    return f"{(reached or rows[:1])[-1]['release']}.0"


def _is_jetson(gpu: Gpu, matrix: Matrix) -> bool:
    generation = matrix.gpus.capability(gpu.capability)
    return generation is not None and generation.jetson


@lru_cache(maxsize=1024)
def _evaluate(marker: Marker, system: str, arch: str, python: Python | None, release: str, extra: str) -> bool:
    os_name, sys_platform, platform_system = _MARKER_NAMES[system]
    version = python.version if python else _UNKNOWN_PYTHON
    full_version = dotted((*version, 0)[:3])
    # Every key is given, because `evaluate` fills the rest from the Python that runs us.
    values = {
        "os_name": os_name,
        "sys_platform": sys_platform,
        "platform_system": platform_system,
        "platform_machine": _WINDOWS_MACHINES.get(arch, arch) if system == "windows" else arch,
        "platform_release": release,
        "platform_version": "0",
        "python_version": dotted(version[:2]),
        "python_full_version": full_version,
        "implementation_name": "cpython",
        "implementation_version": full_version,
        "platform_python_implementation": "CPython",
        "extra": extra,
    }
    try:
        return marker.evaluate(values)
    except (ValueError, KeyError, AssertionError):
        # A marker that cannot be evaluated must not hide its requirement.
        return True
