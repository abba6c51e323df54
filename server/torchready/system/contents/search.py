"""Where the system's loader looks for a library that another one needs."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from torchready.model.numbers import parse_numbers
from torchready.system import fs
from torchready.system.contents.linking import LinkedLibrary
from torchready.system.contents.names import cuda_major, is_in_toolkit, library_kind
from torchready.system.contents.packages import Reading, RecordedPackage

LOADER_CACHE = "/etc/ld.so.cache"
TOOLKITS_FOLDER = "/usr/local"

_LARGEST_CACHE = 1 << 24
_CACHED_PATH = re.compile(rb"(?<=\0)/[^\0]+")
_ORIGIN = re.compile(r"\$ORIGIN|\$\{ORIGIN\}")
_MINOR_VERSION = re.compile(r"(?<=[0-9])(\.[0-9]+)+$")
_HOME = re.compile(r"^home *= *(.*\S)", re.MULTILINE)


class LibrarySearch:
    """The places that hold libraries for one environment. Each method lists existing files, in the loader's order."""

    def __init__(self, reading: Reading, *, windows: bool) -> None:
        self._reading = reading
        self._windows = windows
        self._listings: dict[str, dict[str, str]] = {}
        self._resolved: dict[str, str] = {}
        self.sees_system = not reading.files_only and windows == (reading.target.os == "windows")
        """Whether this computer is the one that the environment runs on."""

    def key(self, name: str) -> str:
        """Return the form in which two names of one library are equal."""
        return name.lower() if self._windows else name

    def by_loader(self, name: str, chain: Sequence[LinkedLibrary]) -> Iterator[str]:
        """Search as the loader does. `chain` is the library that needs the name, then those that led to it."""
        if self._windows:
            yield from self._in_folders(name, self._windows_folders(chain))
        elif "/" in name:
            yield from self._in_folders(posixpath.basename(name), self._expanded([posixpath.dirname(name)], chain[0]))
        else:
            yield from self._in_folders(name, self._linux_folders(chain))
            yield from self._in_folders(name, self._cached_folders.get(name, ()))
            yield from self._in_folders(name, self._default_folders(chain[0].arch))

    def in_packages(self, name: str) -> list[tuple[RecordedPackage, str]]:
        """Search the installed packages, whose Python code may load a library before it is needed."""
        copies = self._packaged_paths.get(self.key(name), ())
        return [(package, path) for package, path in copies if self._reading.files.size(path) is not None]

    def in_toolkits(self, name: str) -> Iterator[str]:
        """Search where the loader does not, but some packages do: in CUDA toolkits, and on Windows along PATH."""
        if not self.sees_system:
            return
        variables = {**self._reading.target.machine.env, **self._reading.search_variables}
        roots = [variables[variable] for variable in ("CUDA_HOME", "CUDA_PATH") if variable in variables]
        if self._windows:
            folders = [f"{fs.absolute(root)}/{folder}" for root in roots for folder in ("bin", "bin/x64")]
            folders += fs.search_path(variables.get("PATH", ""))
        else:
            entries = self._reading.files.names_in(TOOLKITS_FOLDER)
            roots += [f"{TOOLKITS_FOLDER}/{entry}" for entry in entries if entry.startswith("cuda")]
            folders = [f"{root}/{folder}" for root in roots for folder in ("lib64", "lib")]
        yield from self._in_folders(name, folders)

    def preloaded(self) -> list[str]:
        """Return the libraries in LD_PRELOAD, which take the place of any other copy."""
        if self._windows or not self.sees_system:
            return []
        paths = re.split("[: ]", self._reading.search_variables.get("LD_PRELOAD", ""))
        return [path for path in paths if path.startswith("/")]

    def unseen_system_may_have(self, name: str) -> bool:
        """Tell whether the machine that a machine file describes may have a library outside the environment."""
        if self.sees_system:
            return False
        machine = self._reading.target.machine
        if library_kind(name) != "gpu" or machine.toolkit is None or self._reading.target.jetson:
            return True
        if "LD_LIBRARY_PATH" in machine.env:
            return True
        versions = [toolkit.version for toolkit in machine.toolchain.toolkits or ()]
        if machine.toolkit != "none":
            versions.append(parse_numbers(machine.toolkit))
        if not is_in_toolkit(name):
            return bool(versions or machine.toolchain.cudnn)
        major = cuda_major(name)
        return any(major is None or not version or version[0] == major for version in versions)

    def is_in_environment(self, path: str) -> bool:
        return f"{path}/".startswith(self._environment_folders)

    # Folders

    def _linux_folders(self, chain: Sequence[LinkedLibrary]) -> list[str]:
        library = chain[0]
        folders = []
        if not library.runpath:
            for ancestor in chain:
                folders += self._expanded(ancestor.rpath, ancestor)
        if self.sees_system:
            folders += fs.search_path(self._reading.search_variables.get("LD_LIBRARY_PATH", ""))
        folders += self._expanded(library.runpath, library)
        # Conda's Python has this folder as its RPATH, which all that it loads inherits.
        return folders + [f"{prefix}/lib" for prefix in self._prefixes]

    def _default_folders(self, arch: str) -> list[str]:
        if not self.sees_system:
            return []
        return [f"/lib/{arch}-linux-gnu", f"/usr/lib/{arch}-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/lib"]

    def _windows_folders(self, chain: Sequence[LinkedLibrary]) -> list[str]:
        """List the first DLL's own folder, those that `import torch` adds, Python's and the system's."""
        folders = [chain[-1].folder]
        for site in self._reading.environment.site_packages:
            folders += [f"{site}/torch/lib", posixpath.normpath(f"{site}/../../Library/bin")]
        for prefix in self._prefixes:
            folders += [f"{prefix}/Library/bin", f"{prefix}/bin", prefix]
        if self.sees_system:
            system_root = self._reading.search_variables.get("SYSTEMROOT", "C:/Windows")
            folders.append(f"{fs.absolute(system_root)}/System32")
        return folders

    def _expanded(self, entries: Sequence[str], library: LinkedLibrary) -> list[str]:
        """Turn the entries of an RPATH or a RUNPATH into folders. A relative one depends on where Python is started."""
        folders = []
        for entry in entries:
            folder = _ORIGIN.sub(lambda _: library.folder, entry)
            if folder == entry and not entry.startswith("/"):
                continue
            if folder not in self._resolved:
                self._resolved[folder] = fs.resolved(folder) if ".." in folder else posixpath.normpath(folder)
            if self.sees_system or self.is_in_environment(self._resolved[folder]):
                folders.append(self._resolved[folder])
        return folders

    @cached_property
    def _environment_folders(self) -> tuple[str, ...]:
        environment = self._reading.environment
        folders = (environment.root, *environment.site_packages)
        return tuple(f"{spelling}/" for folder in folders for spelling in (folder, fs.resolved(folder)))

    @cached_property
    def _prefixes(self) -> list[str]:
        """The environment's folder and, for a venv, that of the Python it was made from."""
        root = self._reading.environment.root
        home = _HOME.search(self._reading.files.read_text(f"{root}/pyvenv.cfg"))
        if home is None or not self.sees_system:
            return [root]
        return [root, fs.absolute(home[1]).removesuffix("/bin")]

    # Files

    def _in_folders(self, name: str, folders: Sequence[str]) -> Iterator[str]:
        files = self._reading.files
        for folder in dict.fromkeys(folders):
            if folder not in self._listings:
                self._listings[folder] = {self.key(listed): listed for listed in files.names_in(folder)}
            listed_name = self._listings[folder].get(self.key(name))
            # A link may lead nowhere.
            if listed_name and files.size(f"{folder}/{listed_name}") is not None:
                yield f"{folder}/{listed_name}"

    @cached_property
    def _cached_folders(self) -> dict[str, list[str]]:
        """The folders of each library that ldconfig lists. Every format of its cache has the paths as plain strings."""
        if not self.sees_system or self._reading.files.size(LOADER_CACHE) is None:
            return {}
        folders: dict[str, list[str]] = {}
        for stored_path in _CACHED_PATH.findall(fs.read_bytes(LOADER_CACHE, _LARGEST_CACHE)):
            folder, name = posixpath.split(stored_path.decode(errors="surrogateescape"))
            folders.setdefault(name, []).append(folder)
        return folders

    @cached_property
    def _packaged_paths(self) -> dict[str, list[tuple[RecordedPackage, str]]]:
        paths: dict[str, list[tuple[RecordedPackage, str]]] = {}
        for package in self._reading.packages.values():
            for file in package.libraries:
                name = self.key(posixpath.basename(file.path))
                # A wheel cannot hold links, so libfoo.so.1 may be there only as libfoo.so.1.2.3.
                for spelling in {name, _MINOR_VERSION.sub("", name)}:
                    paths.setdefault(spelling, []).append((package, f"{package.site}/{file.path}"))
        return paths
