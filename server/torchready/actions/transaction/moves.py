"""Planning the renames that take the old packages out and put the staged ones in, by whole folders if possible."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from posixpath import dirname
from typing import NamedTuple

from torchready.actions.transaction.location import InstallLocation
from torchready.actions.transaction.package_files import files_of
from torchready.model.errors import UserError
from torchready.system.dist_info import Distribution
from torchready.system.fs import absolute, names_in, resolves_within


class Move(NamedTuple):
    """One rename of a package's file or folder."""

    package: str
    source: str
    target: str


class Swap(NamedTuple):
    """All the renames of an install, in order."""

    out: tuple[Move, ...]
    """From the environment to the work folder. These run first."""
    into: tuple[Move, ...]
    """From the staging folder to the environment."""


def plan_swap(
    location: InstallLocation, names: Collection[str], installed: Sequence[Distribution], staged: Sequence[Distribution]
) -> Swap:
    """Plan to replace the packages called `names` by the `staged` ones. `installed` are all in the own sites."""
    kept_files = {path for package in installed if package.name not in names for path in files_of(package)}
    planner = _SwapPlanner(location, kept_files)
    for name in sorted(names):
        planner.uninstall(name, [package for package in installed if package.name == name])
    for package in staged:
        planner.install(package)
    return Swap(tuple(planner.out), tuple(planner.into))


class _SwapPlanner:
    """Collects moves, and keeps track of what the environment will hold after those so far.

    A package's metadata leaves first and arrives last, so it never promises files that are not there.
    """

    def __init__(self, location: InstallLocation, kept_files: set[str]) -> None:
        self.out: list[Move] = []
        self.into: list[Move] = []
        self._location = location
        self._kept_files = kept_files
        self._kept_folders = folders_of(kept_files)
        self._removed: set[str] = set()
        self._added: set[str] = set()
        self._created_folders: set[str] = set()

    def uninstall(self, name: str, copies: Sequence[Distribution]) -> None:
        for package in copies:
            self._move_out(name, package.path)
        if name.startswith("torch"):
            for path in _unrecorded_folders(self._location.own_sites, name):
                if path not in self._kept_folders:
                    self._move_out(name, path)
        for package in copies:
            for path in _covering_paths(files_of(package) - self._kept_files, package.site):
                if resolves_within(dirname(path), self._location.prefix):
                    self._move_out(name, path)

    def install(self, package: Distribution) -> None:
        location = self._location
        paths = _covering_paths(files_of(package), package.site)
        for path in sorted(paths, key=lambda path: path.startswith(package.path)):
            target = absolute(os.path.join(location.site, os.path.relpath(path, package.site)))
            if not (
                resolves_within(dirname(path), location.staging) and resolves_within(dirname(target), location.prefix)
            ):
                raise UserError(
                    f"{package.name} has a file outside {location.prefix}, so nothing was changed. "
                    "Install that package by hand, if you trust it."
                )
            self._move_in(package.name, path, target)

    def _move_out(self, package: str, path: str) -> None:
        if self._remains(path):
            self._removed.add(path)
            self.out.append(Move(package, path, f"{self._location.backup}/{len(self.out)}"))

    def _move_in(self, package: str, source: str, target: str) -> None:
        if not self._added.isdisjoint(_with_parents(target)):
            # Packages that share a folder each list its __init__.py.
            return
        has_folder = target in self._created_folders or (self._remains(target) and os.path.isdir(target))
        if has_folder and _is_folder(source):
            for name in names_in(source):
                self._move_in(package, f"{source}/{name}", f"{target}/{name}")
            return
        self._move_out(package, target)
        self._added.add(target)
        self._created_folders.update(_with_parents(dirname(target)))
        self.into.append(Move(package, source, target))

    def _remains(self, path: str) -> bool:
        return self._removed.isdisjoint(_with_parents(path)) and os.path.lexists(path)


def _unrecorded_folders(sites: Sequence[str], name: str) -> Iterator[str]:
    """Find a package's folders by name. RECORD may not list them after an install that was cut short."""
    module = name.replace("-", "_")
    for site in sites:
        for entry in names_in(site):
            # pip renames torch to ~orch while it works.
            if entry == module or entry.partition("-")[0] == f"~{module[1:]}":
                yield f"{site}/{entry}"


def _covering_paths(files: Collection[str], site: str) -> list[str]:
    """Return the fewest paths that hold those of `files` that exist, and otherwise only bytecode."""
    folders = folders_of(files)

    def cover(path: str) -> list[str]:
        if not _is_folder(path):
            return [path] if path in files else []
        if path not in folders:
            return []
        covers = {f"{path}/{name}": cover(f"{path}/{name}") for name in names_in(path)}
        is_whole = all(paths == [child] or child.endswith("/__pycache__") for child, paths in covers.items())
        if is_whole and path != site:
            return [path]
        return [part for paths in covers.values() for part in paths]

    scripts = (path for path in files if not path.startswith(f"{site}/") and os.path.isfile(path))
    return [*cover(site), *sorted(scripts)]


def folders_of(files: Iterable[str]) -> set[str]:
    """Return the folders that hold the files, at any depth."""
    return {folder for parent in set(map(dirname, files)) for folder in _with_parents(parent)}


def _with_parents(path: str) -> Iterator[str]:
    """Yield `path` and the folders above it."""
    while path != (parent := dirname(path)):
        yield path
        path = parent


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)
