"""Plans the renames that take the old packages out and put the staged ones in: whole folders where it can."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from posixpath import dirname
from typing import NamedTuple

from torchready.actions.transaction.distributions import Distribution
from torchready.actions.transaction.place import InstallLocation
from torchready.model.errors import UserError
from torchready.system.fs import absolute, is_within, names_in


class Move(NamedTuple):
    package: str
    source: str
    target: str


class Swap(NamedTuple):
    out: tuple[Move, ...]
    """From the environment to the work folder. These run first."""
    into: tuple[Move, ...]


def plan_swap(
    place: InstallLocation, names: Collection[str], installed: Sequence[Distribution], staged: Sequence[Distribution]
) -> Swap:
    """Replace the packages called `names`, of those `installed` in the place's own sites, by the `staged` ones."""
    planner = _Planner(place)
    claimed = {path for each in installed if each.name not in names for path in each.files()}
    claimed_folders = _folders_of(claimed)
    for name in sorted(names):
        leaving = [each for each in installed if each.name == name]
        # The metadata leaves first and arrives last, so it never promises files that are not there.
        for each in leaving:
            planner.take_out(name, each.path)
        for site in place.own_sites:
            for path in _unrecorded(site, name) if name.startswith("torch") else ():
                if path not in claimed_folders:
                    planner.take_out(name, path)
        for each in leaving:
            for path in _cover(each.files().keys() - claimed, each.site):
                if is_within(dirname(path), place.prefix):
                    planner.take_out(name, path)
    for each in staged:
        for path in sorted(_cover(each.files().keys(), each.site), key=lambda path: path.startswith(each.path)):
            target = absolute(os.path.join(place.site, os.path.relpath(path, each.site)))
            if not (is_within(dirname(path), place.staging) and is_within(dirname(target), place.prefix)):
                raise UserError(f"{each.name} has a file outside {place.prefix}, so nothing was changed. Avoid it.")
            planner.put_in(each.name, path, target)
    return Swap(tuple(planner.out), tuple(planner.into))


class _Planner:
    """Keeps track of what the environment will hold after the moves so far."""

    def __init__(self, place: InstallLocation) -> None:
        self.place = place
        self.out: list[Move] = []
        self.into: list[Move] = []
        self._gone: set[str] = set()
        self._placed: set[str] = set()
        self._made: set[str] = set()

    def take_out(self, package: str, path: str) -> None:
        if self._remains(path):
            self._gone.add(path)
            self.out.append(Move(package, path, f"{self.place.aside}/{len(self.out)}"))

    def put_in(self, package: str, source: str, target: str) -> None:
        if not self._placed.isdisjoint(_lineage(target)):
            # Packages that share a folder each list its __init__.py.
            return
        if _is_folder(source) and (target in self._made or (self._remains(target) and os.path.isdir(target))):
            for name in names_in(source):
                self.put_in(package, f"{source}/{name}", f"{target}/{name}")
            return
        self.take_out(package, target)
        self._placed.add(target)
        self._made.update(_lineage(dirname(target)))
        self.into.append(Move(package, source, target))

    def _remains(self, path: str) -> bool:
        return self._gone.isdisjoint(_lineage(path)) and os.path.lexists(path)


def _unrecorded(site: str, name: str) -> Iterator[str]:
    """What RECORD may not list, after an install that was cut short, and would mix with the new files."""
    module = name.replace("-", "_")
    for entry in names_in(site):
        # pip renames torch to ~orch while it works.
        if entry == module or entry.partition("-")[0] == f"~{module[1:]}":
            yield f"{site}/{entry}"


def _cover(files: Collection[str], site: str) -> list[str]:
    """The fewest paths that hold those of `files` that exist, and otherwise only bytecode."""
    folders = _folders_of(files)

    def parts(path: str) -> list[str]:
        if not _is_folder(path):
            return [path] if path in files else []
        if path not in folders:
            return []
        children = {child: parts(child) for child in (f"{path}/{name}" for name in names_in(path))}
        whole = all(found == [child] or child.endswith("/__pycache__") for child, found in children.items())
        return [path] if whole and path != site else [part for found in children.values() for part in found]

    scripts = (path for path in files if not path.startswith(f"{site}/") and os.path.isfile(path))
    return [*parts(site), *sorted(scripts)]


def _folders_of(files: Iterable[str]) -> set[str]:
    return {folder for parent in set(map(dirname, files)) for folder in _lineage(parent)}


def _lineage(path: str) -> Iterator[str]:
    """`path` and the folders above it."""
    while path != (parent := dirname(path)):
        yield path
        path = parent


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)
