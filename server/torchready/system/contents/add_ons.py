"""Tells whether torch will load, and each add-on: any package with a library that links to torch or to CUDA."""

import posixpath
import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from torchready.model.contents import CompiledPackage, LoadFailure
from torchready.system.contents.exact_names import NamedBuild, named_build
from torchready.system.contents.linking import LibraryReader, LinkedLibrary, UnreadableLibrary
from torchready.system.contents.loader import LoadAttempt, Loader, PackageLibraries
from torchready.system.contents.names import is_mangled, library_kind
from torchready.system.contents.packages import Reading, RecordedPackage
from torchready.system.contents.parts import PackageParts, is_made_for_gpu, is_main_module
from torchready.system.contents.search import LibrarySearch
from torchready.system.contents.sources import (
    is_built_from_source,
    is_from_index,
    library_paths,
    origin,
    path_in_package,
    recorded_path,
)
from torchready.system.contents.variants import is_for_other_python, without_ending

_WINDOWS_LIBRARY = re.compile(r"\.(dll|pyd)$", re.IGNORECASE)
_LINUX_LIBRARY = re.compile(r"(?<!-darwin)\.so[.0-9]*$")
_NEVER_IMPORTED = re.compile(r"/(tests?|examples?|samples?|benchmarks?)/")
_TORCH_MODULE = "_C."


class JudgedPackages(NamedTuple):
    """The verdicts on torch and its add-ons, as `Contents` holds them."""

    torch: CompiledPackage | None = None
    add_ons: tuple[CompiledPackage, ...] = ()
    library_folders: tuple[str, ...] = ()


def judge_packages(reading: Reading, needed_by_torch: Collection[str] = ()) -> JudgedPackages:
    torch = reading.packages.get("torch")
    torch_paths = _torch_paths(torch, reading) if torch else []
    if reading.target.os == "macos" or any(path.endswith(".dylib") for path in torch_paths):
        return JudgedPackages()
    judge = _Judge(reading, torch_paths)
    judged_torch = judge.torch(torch, torch_paths) if torch else None
    add_ons = []
    for package in reading.packages.values():
        is_part_of_torch = package.name == "torch" or package.name in needed_by_torch
        if is_part_of_torch or reading.matrix.packages.skips_unfit_libraries(package.name):
            continue
        if add_on := judge.add_on(package):
            add_ons.append(add_on)
    folders = dict.fromkeys(library.folder for library in judge.loader.loaded.values())
    return JudgedPackages(judged_torch, tuple(add_ons), tuple(folders))


class _Judge:
    """The state that the verdicts on one environment share. Torch is judged first, and its files set the platform."""

    def __init__(self, reading: Reading, torch_paths: Sequence[str]) -> None:
        self._reading = reading
        self._windows = reading.target.os == "windows"
        if torch_paths:
            self._windows = any(_WINDOWS_LIBRARY.search(path) for path in torch_paths)
        self._arch = reading.environment.arch or reading.target.arch
        self._reader = LibraryReader(reading.files)
        self._torch_fault = ""
        """Why an add-on that fits torch cannot be said to load. Empty if it can."""
        self.loader = Loader(reading, LibrarySearch(reading, windows=self._windows), self._reader)

    def torch(self, package: RecordedPackage, paths: Sequence[str]) -> CompiledPackage | None:
        # On Windows, torch loads every DLL in its folder. On Linux the others are tests, or are loaded on first use.
        torch = self._read(package, [path for path in paths if self._windows or _is_core_of_torch(path)], arch=None)
        if not torch.libraries and not torch.fault:
            return None
        judged = self._described(package, torch.libraries, links_torch=True)
        if not torch.libraries:
            return judged._replace(why_unknown=torch.fault)

        self._arch = torch.libraries[0].arch
        attempt = self.loader.import_torch(torch, self._opened_by_import(torch), from_index=judged.from_index)
        if attempt.failure:
            self._torch_fault = "torch itself does not load"
        elif torch.fault:
            self._torch_fault = f"torch's {torch.fault}"
            attempt = attempt._replace(why_unknown=torch.fault)
        from_system = [library.name for library in self.loader.loaded.values() if self.loader.is_from_system(library)]
        return _with_verdict(judged, attempt)._replace(system_libraries=tuple(from_system))

    def add_on(self, package: RecordedPackage) -> CompiledPackage | None:
        """Return None for a package that is not an add-on."""
        build = named_build(package, self._paths_in_use(package), self._reading)
        judged = self._lacking(package, build) if build.missing else self._by_libraries(package, build.paths)
        return judged._replace(chosen_by=build.variable) if judged else None

    def _lacking(self, package: RecordedPackage, build: NamedBuild) -> CompiledPackage:
        """Fail a package that does not have the build that it would open."""
        names = (posixpath.basename(build.missing),)
        return self._described(package, (), links_torch=not build.is_for_cuda)._replace(
            verdict="fails",
            failure=LoadFailure(recorded_path(build.missing, package), missing_libraries=names),
            opened_by_name=names if build.is_for_cuda else (),
            lacks_own_library=True,
        )

    def _by_libraries(self, package: RecordedPackage, paths: Sequence[str]) -> CompiledPackage | None:
        owner = self._read(package, paths, self._arch)
        tried = PackageParts(owner, self.loader, self._reading)
        if owner.fault and (tried.parts or self._looks_like_add_on(package, paths)):
            judged = self._described(package, (), links_torch=tried.links_torch)
            return judged._replace(why_unknown=owner.fault, is_unreadable=True)
        if not tried.parts:
            return None

        attempt = tried.deciding_attempt()
        if tried.links_torch and attempt.verdict == "loads":
            attempt = attempt._replace(why_unknown=self._torch_fault)
        parts_in_use = [part for part in tried.parts if attempt.failure or not part.attempt.failure]
        builds = [build for part in parts_in_use for build in part.builds]
        judged = self._described(package, builds, links_torch=tried.links_torch)
        return _with_verdict(judged, attempt)._replace(stable_abi=_uses_stable_abi(builds))

    def _described(
        self, package: RecordedPackage, libraries: Iterable[LinkedLibrary], *, links_torch: bool
    ) -> CompiledPackage:
        is_built_here = links_torch and is_built_from_source(package, self._reading)
        return CompiledPackage(
            name=package.name,
            verdict="unknown",
            links_torch=links_torch,
            libraries=tuple(recorded_path(library.path, package) for library in libraries),
            from_index=is_from_index(package, self._reading) and not is_built_here,
            origin=origin(package, self._reading),
        )

    def _opened_by_import(self, torch: PackageLibraries) -> list[LinkedLibrary]:
        """List the libraries that `import torch` opens, in order. The loader finds the others."""
        modules = [library for library in torch.libraries if library.name.startswith(_TORCH_MODULE)]
        others = [library for library in torch.libraries if library not in modules]
        if modules and not self._windows:
            others = [library for library in others if "global_deps" in library.name]
        return others + modules

    def _paths_in_use(self, package: RecordedPackage) -> list[str]:
        """List a package's libraries, but for tests and for leftovers from another system or Python."""
        # NVIDIA's wheels are libraries for others to use.
        if package.libraries and all(file.path.startswith("nvidia/") for file in package.libraries):
            return []
        ending = _WINDOWS_LIBRARY if self._windows else _LINUX_LIBRARY
        paths = [path for path in library_paths(package, self._reading) if ending.search(path)]
        # A package that brings its own libtorch does not depend on the installed one.
        if any(path.endswith(("/libtorch_cpu.so", "/torch_cpu.dll")) for path in paths):
            return []
        paths = [path for path in paths if not _NEVER_IMPORTED.search(path_in_package(path, package))]
        # Some packages open a module of another Python by its path, so one is a leftover only beside a current one.
        python = self._reading.environment.python
        current = {without_ending(path) for path in paths if not is_for_other_python(path, python)}
        return [path for path in paths if not is_for_other_python(path, python) or without_ending(path) not in current]

    def _read(self, package: RecordedPackage, paths: Iterable[str], arch: str | None) -> PackageLibraries:
        libraries = []
        faults = []
        may_open = self._reading.matrix.packages.opened_by_name(package.name)
        for path in paths:
            try:
                library = self._reader.read(path, may_open)
            except UnreadableLibrary as error:
                faults.append(str(error))
                continue
            if library and arch in (None, library.arch):
                libraries.append(library)
        return PackageLibraries(package, tuple(libraries), faults[0] if faults else "")

    def _looks_like_add_on(self, package: RecordedPackage, paths: Iterable[str]) -> bool:
        """Guess, for a package with a library that cannot be read, whether that one links to torch or to CUDA."""
        has_main_module = any(is_main_module(posixpath.basename(path)) for path in paths)
        return has_main_module or is_made_for_gpu(package, self._reading)


def _torch_paths(torch: RecordedPackage, reading: Reading) -> list[str]:
    """List torch's extension module and the libraries in its `lib` folder, where conda puts links."""
    paths = library_paths(torch, reading)
    modules = [path for path in paths if f"/torch/{_TORCH_MODULE}" in path]
    if len(modules) > 1:
        modules = [path for path in modules if not is_for_other_python(path, reading.environment.python)]
    package_folder = posixpath.dirname(modules[0]) if modules else f"{torch.site}/torch"
    folder = f"{package_folder}/lib"
    recorded = [path for path in paths if posixpath.dirname(path) == folder]
    listed = [f"{folder}/{name}" for name in reading.files.names_in(folder) if name.endswith((".so", ".dll", ".dylib"))]
    return list(dict.fromkeys([*recorded, *listed, *modules]))


def _is_core_of_torch(path: str) -> bool:
    name = posixpath.basename(path)
    return name.startswith(_TORCH_MODULE) or library_kind(name) == "torch"


def _uses_stable_abi(libraries: Iterable[LinkedLibrary]) -> bool:
    symbols = [entry.symbol for library in libraries for entry in library.imports if entry.is_from_torch]
    return bool(symbols) and not any(map(is_mangled, symbols))


def _with_verdict(package: CompiledPackage, attempt: LoadAttempt) -> CompiledPackage:
    return package._replace(
        verdict=attempt.verdict,
        failure=attempt.failure,
        why_unknown=attempt.why_unknown,
        opened_by_name=attempt.opened_by_name,
        folders_to_search=attempt.folders_to_search,
    )
