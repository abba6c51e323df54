"""How the verdicts on a package's libraries add up to one verdict on the package.

The libraries form *parts*, and a part may have several *builds*, of which the package loads one. Torchaudio 2.5 has the
main part `libtorchaudio`, a part for sox, and one with a build for each FFmpeg. It loads without sox and FFmpeg, but
not if `libtorchaudio` fails, or if any part lacks a symbol of torch.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from torchready.model.contents import LoadFailure
from torchready.system.contents.linking import LinkedLibrary
from torchready.system.contents.loader import LoadAttempt, Loader, PackageLibraries
from torchready.system.contents.names import is_in_toolkit, library_kind, product
from torchready.system.contents.packages import Reading, RecordedPackage, declared_requirements
from torchready.system.contents.sources import path_in_package
from torchready.system.contents.variants import part_name, pick_builds, without_ending

_BUNDLED = re.compile(r"[._]libs/")
_MAIN_MODULE = re.compile(r"_C(_stable\w*)?|_ext")
_NAMED_FOR_GPU = re.compile(r"torch|gpu|cuda|cu[0-9]")
_PREFERS_CUDA = "cuda_spec or cpu_spec"
"""How torch-scatter chooses between its libraries, and with it the many packages that are modelled on it."""


class Part(NamedTuple):
    """One thing that a package loads."""

    attempt: LoadAttempt
    """That of the build which does best."""
    builds: tuple[LinkedLibrary, ...]
    """Those that the package may use."""
    is_main: bool


class PackageParts:
    """Those parts of a package that link to torch or to CUDA, each tried with the loader."""

    def __init__(self, owner: PackageLibraries, loader: Loader, reading: Reading) -> None:
        self._owner = owner
        self._loader = loader
        self._reading = reading
        self._linked = _linking_to(("torch", "gpu"), owner.libraries)
        if not self._linked:
            self._linked = _with_static_cuda(owner, reading)
        self.links_torch = bool(_linking_to(("torch",), self._linked))
        self.parts = self._try_parts() if self._linked else []

    def deciding_attempt(self) -> LoadAttempt:
        """Return the attempt that stands for the whole package, which must have a part."""
        working = [part for part in self.parts if not part.attempt.failure]
        in_use = {name for part in working for name in part.attempt.library.needed_keys}
        fatal = [part for part in self.parts if self._is_fatal(part, in_use, has_working_part=bool(working))]
        if not fatal:
            return _least_sure(working)
        part = min(fatal, key=_order_of_blame)
        if part.is_main or not self._may_do_without(part):
            return part.attempt
        library = part.attempt.library
        return LoadAttempt(library, why_unknown=f"its {library.name} will not load, but it may not need that")

    def _try_parts(self) -> list[Part]:
        builds_by_part: dict[str, dict[str, LinkedLibrary]] = {}
        for library in self._owner.libraries:
            if not self._is_bundled(library):
                path = path_in_package(library.path, self._owner.package)
                builds_by_part.setdefault(part_name(path), {})[path] = library

        parts = []
        linked_paths = {library.path for library in self._linked}
        torch = self._reading.environment.packages.get("torch")
        for builds in builds_by_part.values():
            if any(build.path in linked_paths for build in builds.values()):
                required = self._always_opened(builds.values())
                attempts = [self._loader.load(build, self._owner) for build in required or pick_builds(builds, torch)]
                is_main = bool(required) or any(self._is_main(attempt.library) for attempt in attempts)
                parts.append(_best_of(attempts, is_main=is_main))
        return parts

    def _always_opened(self, builds: Iterable[LinkedLibrary]) -> list[LinkedLibrary]:
        """Return the builds that an import opens beside any torch, and fails without, as PyG does `_scatter_cuda`."""
        for_cuda = [build for build in builds if without_ending(build.name).endswith("_cuda")]
        if for_cuda and _PREFERS_CUDA in self._reading.files.read_text(f"{for_cuda[0].folder}/__init__.py"):
            return for_cuda
        return []

    def _is_bundled(self, library: LinkedLibrary) -> bool:
        """Tell whether a library is a copy of someone else's, which is loaded only if one of the package's needs it."""
        if library_kind(library.name) != "other":
            return True
        return _BUNDLED.search(path_in_package(library.path, self._owner.package)) is not None

    def _is_main(self, library: LinkedLibrary) -> bool:
        bare_name = without_ending(library.name).removeprefix("lib").strip("_")
        return is_main_module(library.name) or bare_name.replace("_", "-").lower() == self._owner.package.name

    def _is_fatal(self, part: Part, in_use: set[str], *, has_working_part: bool) -> bool:
        """Tell whether a part's failure is the package's, and not only that of a plug-in for TensorRT or for ROCm.

        `in_use` names the libraries that the working parts need.
        """
        failure = part.attempt.failure
        if failure is None:
            return False
        if part.is_main or not has_working_part:
            return True
        if failure.provider == "torch":
            return not any(library_kind(name) == "torch" for name in failure.missing_libraries)
        # The package was built for another CUDA than torch, unless one of its other parts is for torch's.
        products = {product(name) for name in failure.missing_libraries if is_in_toolkit(name)}
        loaded_instead = [name for name in self._loader.loaded if product(name) in products]
        return bool(loaded_instead) and in_use.isdisjoint(loaded_instead)

    def _may_do_without(self, part: Part) -> bool:
        """Tell whether a part may be an extra, as Open3D's operators for torch are beside its own module."""
        if not self._has_library_of_its_own():
            return False
        return _lacks_only_others(part.attempt.failure) or not is_made_for_gpu(self._owner.package, self._reading)

    def _has_library_of_its_own(self) -> bool:
        """Tell whether the package has a library that is neither a build of a part nor needed by one."""
        names = {part_name(library.path) for library in self._linked}
        needed = {key for library in self._linked for key in library.needed_keys}
        unbundled = (library for library in self._owner.libraries if not self._is_bundled(library))
        return any(part_name(library.path) not in names and needed.isdisjoint(library.keys) for library in unbundled)


def is_main_module(name: str) -> bool:
    """Tell whether a file is named as torch's tutorials name a package's extension, such as `_C.abi3.so`."""
    return _MAIN_MODULE.fullmatch(without_ending(name)) is not None


def is_made_for_gpu(package: RecordedPackage, reading: Reading) -> bool:
    """Tell whether a package is about torch or the GPU by its name, as onnxruntime-gpu is, or by its requirements."""
    if _NAMED_FOR_GPU.search(package.name) or package.name in reading.matrix.family:
        return True
    return _requires_torch(package, reading)


def _requires_torch(package: RecordedPackage, reading: Reading) -> bool:
    requirements = declared_requirements(package, reading.files)
    return any(wanted.name.startswith("torch") and reading.target.applies(wanted.marker) for wanted in requirements)


def _with_static_cuda(owner: PackageLibraries, reading: Reading) -> list[LinkedLibrary]:
    """Return the libraries that hold kernels, and so CUDA's runtime itself, as nvcc links it by default.

    Only a package that requires torch counts. XGBoost has such a library too, and most of its users want the CPU.
    """
    libraries = [library for library in owner.libraries if library.has_gpu_code]
    return libraries if libraries and _requires_torch(owner.package, reading) else []


def _linking_to(kinds: Collection[str], libraries: Sequence[LinkedLibrary]) -> list[LinkedLibrary]:
    """Return the libraries that take from torch or need one of these kinds, directly or through the others."""
    users: dict[str, list[LinkedLibrary]] = {}
    unvisited = []
    for library in libraries:
        takes_from_torch = any(entry.is_from_torch for entry in library.imports)
        if takes_from_torch or any(library_kind(name) in kinds for name in (*library.needed, *library.opens)):
            unvisited.append(library)
        for key in library.needed_keys:
            users.setdefault(key, []).append(library)

    paths = set()
    while unvisited:
        library = unvisited.pop()
        paths.add(library.path)
        for key in library.keys:
            unvisited += users.pop(key, ())
    return [library for library in libraries if library.path in paths]


def _best_of(attempts: Sequence[LoadAttempt], *, is_main: bool) -> Part:
    """Make a part from the attempts on its builds."""
    if working := [attempt for attempt in attempts if not attempt.failure]:
        best = min(working, key=lambda attempt: bool(attempt.why_unknown))
        return Part(best, tuple(attempt.library for attempt in working), is_main)
    # The last is the newest, and the likeliest to be near what is installed.
    best = min(reversed(attempts), key=lambda attempt: not _lacks_only_others(attempt.failure))
    if best.failure and len(attempts) > 1 and _lacks_only_others(best.failure):
        # A package with a build for each FFmpeg looks for one when it is first used, and may do without.
        name = best.failure.missing_libraries[0]
        best = LoadAttempt(best.library, why_unknown=f"it needs {name} or another version of it, and none was found")
    return Part(best, (best.library,), is_main)


def _least_sure(working: Sequence[Part]) -> LoadAttempt:
    """Return the attempt on a main part that is in doubt, or else on any. The largest stands in for a main one."""
    attempts = [part.attempt for part in working if part.is_main]
    if not attempts:
        return max((part.attempt for part in working), key=lambda attempt: attempt.library.size)
    return max(attempts, key=lambda attempt: bool(attempt.why_unknown))


def _lacks_only_others(failure: LoadFailure | None) -> bool:
    """Tell whether a failure has nothing to do with torch or with the GPU."""
    if failure is None or failure.missing_symbols:
        return False
    return all(library_kind(name) == "other" for name in failure.missing_libraries)


def _order_of_blame(part: Part) -> tuple[bool, bool, bool, int]:
    """Put first the failure that says most about the package."""
    failure = part.attempt.failure
    lacks_symbols = failure is not None and bool(failure.missing_symbols)
    return _lacks_only_others(failure), not lacks_symbols, not part.is_main, -part.attempt.library.size
