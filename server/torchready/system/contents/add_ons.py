"""Tells whether torch will load, and each add-on: any package with a library that links to torch or to CUDA.

A package is judged, not each file. Its libraries form *parts*, and a part may have several *builds*, of which the
package loads one. Torchaudio 2.5 has the main part `libtorchaudio`, a part for sox, and one with a build for each
FFmpeg. It loads without sox and FFmpeg, but not if `libtorchaudio` fails, or if any part lacks a symbol of torch.
"""

import posixpath
import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from torchready.model.contents import CompiledPackage, LoadFailure
from torchready.system.contents.linking import LibraryReader, LinkedLibrary, UnreadableLibrary
from torchready.system.contents.loader import LoadAttempt, Loader, PackageLibraries, relative_path
from torchready.system.contents.names import is_in_toolkit, is_mangled, library_kind, product
from torchready.system.contents.packages import Reading, RecordedPackage, declared_requirements
from torchready.system.contents.search import LibrarySearch
from torchready.system.contents.sources import is_from_index, library_paths, origin
from torchready.system.contents.variants import is_for_other_python, part_name, pick_builds, without_ending

_WINDOWS_LIBRARY = re.compile(r"\.(dll|pyd)$", re.IGNORECASE)
_LINUX_LIBRARY = re.compile(r"\.so[.0-9]*$")
_NEVER_IMPORTED = re.compile(r"/(tests?|examples?|samples?|benchmarks?)/")
_BUNDLED = re.compile(r"[._]libs/")
_MAIN_MODULE = re.compile(r"_C(_stable\w*)?|_ext")
_NAMED_FOR_GPU = re.compile(r"torch|gpu|cuda|cu[0-9]")


class JudgedPackages(NamedTuple):
    """The verdicts on torch and its add-ons, as `Contents` holds them."""

    torch: CompiledPackage | None = None
    add_ons: tuple[CompiledPackage, ...] = ()
    library_folders: tuple[str, ...] = ()


class _Part(NamedTuple):
    """One thing that a package loads."""

    attempt: LoadAttempt
    """That of the build which does best."""
    builds: tuple[LinkedLibrary, ...]
    """Those that the package may use."""
    is_main: bool


def judge_packages(reading: Reading, needed_by_torch: Collection[str] = ()) -> JudgedPackages:
    torch = reading.packages.get("torch")
    torch_paths = _torch_paths(torch, reading) if torch else []
    if reading.target.os == "macos" or any(path.endswith(".dylib") for path in torch_paths):
        return JudgedPackages()
    judge = _Judge(reading, torch_paths)
    judged_torch = judge.torch(torch, torch_paths) if torch else None
    add_ons = []
    for package in reading.packages.values():
        if package.name == "torch" or package.name in needed_by_torch:
            continue
        if reading.matrix.packages.skips_unfit_libraries(package.name):
            continue
        if add_on := judge.add_on(package):
            add_ons.append(add_on)
    folders = dict.fromkeys(library.folder for library in judge.loader.loaded.values())
    return JudgedPackages(judged_torch, tuple(add_ons), tuple(folders))


class _Judge:
    """The state that the verdicts on one environment share. Torch is judged first."""

    def __init__(self, reading: Reading, torch_paths: Sequence[str]) -> None:
        self._reading = reading
        self._windows = reading.target.os == "windows"
        if torch_paths:
            self._windows = any(_WINDOWS_LIBRARY.search(path) for path in torch_paths)
        self._arch = reading.environment.arch or reading.target.arch
        self._reader = LibraryReader(reading.files)
        self._search = LibrarySearch(reading, windows=self._windows)
        self._torch_fails = False
        self.loader = Loader(reading, self._search, self._reader)

    def torch(self, package: RecordedPackage, paths: Sequence[str]) -> CompiledPackage | None:
        # On Windows, torch loads every DLL in its folder. On Linux the others are tests, or are loaded on first use.
        paths = [path for path in paths if self._windows or _is_torch_core(path)]
        torch = self._read(package, paths, arch=None)
        if not torch.libraries and not torch.fault:
            return None
        judged = self._described(package, torch.libraries)._replace(links_torch=True)
        if not torch.libraries:
            return judged._replace(why_unknown=torch.fault)

        self._arch = torch.libraries[0].arch
        attempt = self.loader.import_torch(torch, self._torch_roots(torch), from_index=judged.from_index)
        self._torch_fails = attempt.verdict == "fails"
        if attempt.verdict == "loads" and torch.fault:
            attempt = attempt._replace(why_unknown=torch.fault)
        from_system = [library.name for library in self.loader.loaded.values() if self.loader.is_from_system(library)]
        return _with_verdict(judged, attempt)._replace(system_libraries=tuple(from_system))

    def add_on(self, package: RecordedPackage) -> CompiledPackage | None:
        """Return None for a package that is not an add-on."""
        paths = self._paths_in_use(package)
        owner = self._read(package, paths, self._arch)
        linked = self._linking(owner.libraries, ("torch", "gpu"))
        parts = self._parts(owner, linked) if linked else []
        if owner.fault and (parts or self._looks_like_add_on(owner, paths)):
            links_torch = bool(self._linking(linked, ("torch",)))
            return self._described(package, ())._replace(why_unknown=owner.fault, links_torch=links_torch)
        if not parts:
            return None

        attempt = self._deciding_attempt(parts, owner, linked)
        in_use = [part for part in parts if attempt.failure or not part.attempt.failure]
        builds = [build for part in in_use for build in part.builds]
        links_torch = bool(self._linking(owner.libraries, ("torch",)))
        if links_torch and self._torch_fails and attempt.verdict == "loads":
            attempt = attempt._replace(why_unknown="torch itself does not load")
        symbols = [entry.symbol for build in builds for entry in build.imports if entry.is_from_torch]
        stable_abi = bool(symbols) and not any(map(is_mangled, symbols))
        judged = self._described(package, builds)._replace(links_torch=links_torch, stable_abi=stable_abi)
        return _with_verdict(judged, attempt)

    def _described(self, package: RecordedPackage, libraries: Iterable[LinkedLibrary]) -> CompiledPackage:
        return CompiledPackage(
            name=package.name,
            verdict="unknown",
            libraries=tuple(relative_path(library.path, package) for library in libraries),
            from_index=is_from_index(package, self._reading),
            origin=origin(package, self._reading),
        )

    # Which libraries count

    def _torch_roots(self, torch: PackageLibraries) -> list[LinkedLibrary]:
        """List the libraries that `import torch` opens. The loader finds the others."""
        modules = [library for library in torch.libraries if library.name.startswith("_C.")]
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
        if any(library_kind(posixpath.basename(path)) == "torch" and "torch_cpu" in path for path in paths):
            return []
        paths = [path for path in paths if not _NEVER_IMPORTED.search(_path_within(path, package))]
        # Some packages open a module of another Python by its path, so one is a leftover only beside a current one.
        python = self._reading.environment.python
        current = {without_ending(path) for path in paths if not is_for_other_python(path, python)}
        return [path for path in paths if not is_for_other_python(path, python) or without_ending(path) not in current]

    def _read(self, package: RecordedPackage, paths: Iterable[str], arch: str | None) -> PackageLibraries:
        libraries = []
        faults = []
        for path in paths:
            try:
                library = self._reader.read(path)
            except UnreadableLibrary as error:
                faults.append(str(error))
                continue
            if library and arch in (None, library.arch):
                libraries.append(library)
        return PackageLibraries(package, tuple(libraries), faults[0] if faults else "")

    def _linking(self, libraries: Sequence[LinkedLibrary], kinds: Collection[str]) -> list[LinkedLibrary]:
        """Return those of a package's libraries that link to one of these kinds, directly or through the others."""
        linked = []
        users: dict[str, list[LinkedLibrary]] = {}
        for library in libraries:
            takes_from_torch = "torch" in kinds and any(entry.is_from_torch for entry in library.imports)
            if takes_from_torch or any(library_kind(name) in kinds for name in library.needed):
                linked.append(library)
            for name in library.needed:
                users.setdefault(self._search.key(name), []).append(library)
        paths = {library.path for library in linked}
        while linked:
            library = linked.pop()
            for name in (library.name, library.soname or ""):
                new_users = [user for user in users.pop(self._search.key(name), ()) if user.path not in paths]
                paths.update(user.path for user in new_users)
                linked += new_users
        return [library for library in libraries if library.path in paths]

    def _looks_like_add_on(self, owner: PackageLibraries, paths: Iterable[str]) -> bool:
        """Guess, for a package with a library that cannot be read, whether that one links to torch or to CUDA."""
        if any(_MAIN_MODULE.fullmatch(without_ending(posixpath.basename(path))) for path in paths):
            return True
        return self._is_made_for_gpu(owner.package)

    def _is_made_for_gpu(self, package: RecordedPackage) -> bool:
        if _NAMED_FOR_GPU.search(package.name) or package.name in self._reading.matrix.family:
            return True
        requirements = declared_requirements(package, self._reading.files)
        names = [requirement.name for requirement in requirements if self._reading.target.applies(requirement.marker)]
        return any(name.startswith("torch") for name in names)

    # From libraries to a verdict

    def _parts(self, owner: PackageLibraries, linked: Sequence[LinkedLibrary]) -> list[_Part]:
        builds_by_part: dict[str, dict[str, LinkedLibrary]] = {}
        for library in owner.libraries:
            if not _is_bundled(library, owner.package):
                path = _path_within(library.path, owner.package)
                builds_by_part.setdefault(part_name(path), {})[path] = library

        parts = []
        linked_paths = {library.path for library in linked}
        for builds in builds_by_part.values():
            if not any(build.path in linked_paths for build in builds.values()):
                continue
            picked = pick_builds(builds, self._reading.environment.packages.get("torch"))
            attempts = [self.loader.load(build, owner) for build in picked]
            is_main = any(_is_main(build, owner.package) for build in picked)
            parts.append(_part(attempts, is_main=is_main))
        return parts

    def _deciding_attempt(
        self, parts: Sequence[_Part], owner: PackageLibraries, linked: Sequence[LinkedLibrary]
    ) -> LoadAttempt:
        """Return the attempt that stands for the whole package."""
        working = [part for part in parts if not part.attempt.failure]
        failing = [part for part in parts if part.attempt.failure and self._is_fatal(part, working)]
        if not failing:
            main_parts = [part for part in working if part.is_main]
            if not main_parts:
                main_parts = [max(working, key=lambda part: part.attempt.library.size)]
            return max((part.attempt for part in main_parts), key=lambda attempt: bool(attempt.why_unknown))

        part = min(failing, key=_order_of_blame)
        if part.is_main or not self._is_optional(part, owner, linked):
            return part.attempt
        library = part.attempt.library
        return LoadAttempt(library, why_unknown=f"its {library.name} will not load, but it may not need that")

    def _is_fatal(self, part: _Part, working: Sequence[_Part]) -> bool:
        """Tell whether a part's failure is the package's, and not only that of a plug-in for TensorRT or for ROCm."""
        failure = part.attempt.failure
        if failure is None:
            return False
        if part.is_main or not working:
            return True
        if failure.provider == "torch":
            return not any(library_kind(name) == "torch" for name in failure.missing_libraries)
        # The package was built for another CUDA than torch, unless one of its other parts is for torch's.
        wanted = {product(name) for name in failure.missing_libraries if is_in_toolkit(name)}
        of_torch = [name for name in self.loader.loaded if product(name) in wanted]
        needed = {self._search.key(name) for other in working for name in other.attempt.library.needed}
        return bool(of_torch) and needed.isdisjoint(of_torch)

    def _is_optional(self, part: _Part, owner: PackageLibraries, linked: Sequence[LinkedLibrary]) -> bool:
        """Tell whether a package has a library that works without torch and CUDA, as Open3D has."""
        linked_parts = {part_name(library.path) for library in linked}
        needed = {self._search.key(name) for library in linked for name in library.needed}
        for library in owner.libraries:
            names = {self._search.key(library.name), library.soname}
            is_used_by_linked = part_name(library.path) in linked_parts or not needed.isdisjoint(names)
            if not is_used_by_linked and not _is_bundled(library, owner.package):
                return _lacks_only_others(part.attempt.failure) or not self._is_made_for_gpu(owner.package)
        return False


def _torch_paths(torch: RecordedPackage, reading: Reading) -> list[str]:
    """List torch's extension module and the libraries in its `lib` folder, where conda puts links."""
    paths = library_paths(torch, reading)
    modules = [path for path in paths if "/torch/_C." in path]
    package_folder = posixpath.dirname(modules[0]) if modules else f"{torch.site}/torch"
    folder = f"{package_folder}/lib"
    listed = [f"{folder}/{name}" for name in reading.files.names_in(folder)]
    listed = [path for path in listed if path.endswith((".so", ".dll", ".dylib"))]
    recorded = [path for path in paths if posixpath.dirname(path) == folder]
    if len(modules) > 1:
        modules = [path for path in modules if not is_for_other_python(path, reading.environment.python)]
    return list(dict.fromkeys([*recorded, *listed, *modules]))


def _is_torch_core(path: str) -> bool:
    name = posixpath.basename(path)
    return name.startswith("_C.") or library_kind(name) == "torch"


def _path_within(path: str, package: RecordedPackage) -> str:
    """Leave out the folders above a package, whose names say nothing about its libraries."""
    if path.startswith(f"{package.site}/"):
        return path.removeprefix(f"{package.site}/")
    return posixpath.basename(path)


def _is_bundled(library: LinkedLibrary, package: RecordedPackage) -> bool:
    """Tell whether a library is a copy of someone else's, which is loaded only if one of the package's needs it."""
    return library_kind(library.name) != "other" or _BUNDLED.search(_path_within(library.path, package)) is not None


def _is_main(library: LinkedLibrary, package: RecordedPackage) -> bool:
    """Tell whether a library is named as an add-on's main one is: `_C`, or after the package."""
    stem = without_ending(library.name)
    bare_stem = stem.removeprefix("lib").strip("_").replace("_", "-").lower()
    return _MAIN_MODULE.fullmatch(stem) is not None or bare_stem == package.name


def _part(attempts: Sequence[LoadAttempt], *, is_main: bool) -> _Part:
    if working := [attempt for attempt in attempts if not attempt.failure]:
        best = min(working, key=lambda attempt: bool(attempt.why_unknown))
        return _Part(best, tuple(attempt.library for attempt in working), is_main)
    # Where all fail, the last is the newest, and the likeliest to be near what is installed.
    best = min(reversed(attempts), key=lambda attempt: not _lacks_only_others(attempt.failure))
    if best.failure and len(attempts) > 1 and _lacks_only_others(best.failure):
        # A package with a build for each FFmpeg looks for one when it is first used, and may do without.
        best = LoadAttempt(best.library, why_unknown=f"{best.failure.missing_libraries[0]} was not found")
    return _Part(best, (best.library,), is_main)


def _lacks_only_others(failure: LoadFailure | None) -> bool:
    """Tell whether a failure has nothing to do with torch or with the GPU."""
    if failure is None or failure.missing_symbols:
        return False
    return all(library_kind(name) == "other" for name in failure.missing_libraries)


def _order_of_blame(part: _Part) -> tuple[bool, bool, bool, int]:
    """Put first the failure that says most about the package."""
    failure = part.attempt.failure
    lacks_symbols = failure is not None and bool(failure.missing_symbols)
    return _lacks_only_others(failure), not lacks_symbols, not part.is_main, -part.attempt.library.size


def _with_verdict(package: CompiledPackage, attempt: LoadAttempt) -> CompiledPackage:
    return package._replace(verdict=attempt.verdict, failure=attempt.failure, why_unknown=attempt.why_unknown)
