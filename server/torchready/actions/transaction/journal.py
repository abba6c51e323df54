"""Carrying out a swap so that it can be undone from any point, even by a later run."""

import errno
import json
import os
import shutil
import stat
from collections.abc import Collection
from contextlib import suppress
from posixpath import dirname
from typing import NamedTuple

from torchready.actions.transaction.location import InstallLocation
from torchready.actions.transaction.moves import Move, Swap, folders_of
from torchready.actions.transaction.package_files import files_of
from torchready.actions.transaction.project_files import restore_files
from torchready.model.errors import UserError
from torchready.system.dist_info import Distribution, Distributions, distributions_in
from torchready.system.fs import absolute, names_in, resolves_within

_FORMAT = 1
_MILLISECONDS_PER_SECOND = 1000


class LeftAlone(NamedTuple):
    """What an undo did not put back, because someone else has changed it since."""

    packages: list[str]
    files: list[str]


def is_unfinished(location: InstallLocation) -> bool:
    return os.path.exists(location.journal)


def begin(location: InstallLocation) -> None:
    """Mark the install as unfinished before the swap is known, so that edits to the project's files are undone."""
    _write(location, Swap((), ()), ())


def apply(location: InstallLocation, swap: Swap, packages: Collection[Distribution]) -> None:
    """Record the swap and make it. `packages` are all that take part, old or new. If this raises, call `undo`."""
    _write(location, swap, packages)
    for move in (*swap.out, *swap.into):
        _move(move.source, move.target)
    os.remove(location.journal)
    # An empty folder would still import, as a namespace package.
    for move in swap.out:
        _prune(location, dirname(move.source))


def undo(location: InstallLocation) -> LeftAlone:
    """Put the old packages and project files back.

    It goes by what is on disk, so it can itself be cut short and run again.
    """
    swap, stamps = _read(location)
    reinstalled = _installed_since(location, swap, stamps)
    # Such a package may share a folder with another one of the swap, as onnxruntime does with onnxruntime-gpu.
    reinstalled_files = {path for package in reinstalled.values() for path in files_of(package)}
    spared = reinstalled_files | folders_of(reinstalled_files)
    for move in reversed(swap.into):
        if move.package not in reinstalled and not os.path.lexists(move.source) and os.path.lexists(move.target):
            _move_except(spared, move.target, move.source)
        _prune(location, dirname(move.target))
    for move in reversed(swap.out):
        if move.package not in reinstalled and os.path.lexists(move.target):
            _move(move.target, move.source)
    # The disk may be full, and the project's files need room. No move may be repeated once its source is deleted.
    with suppress(OSError):
        shutil.rmtree(location.temporary, ignore_errors=True)
        if swap.into:
            begin(location)
        shutil.rmtree(location.staging, ignore_errors=True)
    try:
        changed_files = restore_files(location)
    except UserError as error:
        raise UserError(
            f"{error}. The old packages are in place, but an edit is left. Correct that, then run `torchready install`."
        ) from error
    os.remove(location.journal)
    return LeftAlone(sorted(reinstalled), changed_files)


def _installed_since(location: InstallLocation, swap: Swap, stamps: Collection[str]) -> Distributions:
    """Return the swap's packages that someone has installed again since it was recorded."""
    swapped = {move.package for move in (*swap.out, *swap.into)}
    # A metadata folder with no RECORD is one that was being moved file by file.
    installed = [package for site in location.own_sites for package in distributions_in(site) if files_of(package)]
    return {package.name: package for package in installed if package.name in swapped and _stamp(package) not in stamps}


def clear_work(location: InstallLocation) -> None:
    """Delete the work folder, unless it still holds the only copy of the old packages."""
    if is_unfinished(location):
        return
    shutil.rmtree(location.work, ignore_errors=True)
    # Windows does not delete read-only files.
    for folder, _, files in os.walk(location.work):
        for name in files:
            path = os.path.join(folder, name)
            if not os.path.islink(path):
                with suppress(OSError):
                    os.chmod(path, stat.S_IWRITE | stat.S_IREAD)
    shutil.rmtree(location.work, ignore_errors=True)


def _move(source: str, target: str) -> None:
    """Rename `source`, or merge it into `target` where both are folders. A file that is in the way stays."""
    if not os.path.lexists(target):
        os.makedirs(dirname(target), exist_ok=True)
        try:
            os.rename(source, target)
            return
        except OSError as error:
            # In a container, a folder that came with the image cannot be renamed, though its files can.
            if error.errno != errno.EXDEV or not os.path.isdir(source):
                raise
        os.mkdir(target)
    if os.path.isdir(source) and os.path.isdir(target) and not os.path.islink(source):
        for name in os.listdir(source):
            _move(f"{source}/{name}", f"{target}/{name}")
        with suppress(OSError):
            os.rmdir(source)


def _move_except(spared: Collection[str], source: str, target: str) -> None:
    """Move a file or a folder, but for the `spared` files. The folders above those must be among them."""
    if source not in spared:
        _move(source, target)
        return
    for name in names_in(source):
        _move_except(spared, f"{source}/{name}", f"{target}/{name}")


def _prune(location: InstallLocation, folder: str) -> None:
    """Delete a folder and those above it, as long as they hold nothing but bytecode."""
    while any(folder.startswith(f"{site}/") for site in location.own_sites):
        if names_in(folder) == ["__pycache__"]:
            shutil.rmtree(f"{folder}/__pycache__", ignore_errors=True)
        with suppress(OSError):
            os.rmdir(folder)
        if os.path.lexists(folder):
            return
        folder = dirname(folder)


def _stamp(distribution: Distribution) -> str:
    """Return a mark that survives a rename, and differs for each time that a package is installed."""
    try:
        written = int(os.path.getmtime(f"{distribution.path}/RECORD") * _MILLISECONDS_PER_SECOND)
    except OSError:
        written = 0
    return f"{os.path.basename(distribution.path)} {written}"


def _write(location: InstallLocation, swap: Swap, packages: Collection[Distribution]) -> None:
    content = {
        "format": _FORMAT,
        "out": [_move_to_row(move, location.prefix) for move in swap.out],
        "into": [_move_to_row(move, location.prefix) for move in swap.into],
        "stamps": [_stamp(package) for package in packages],
    }
    draft_path = f"{location.journal}.draft"
    with open(draft_path, "w", encoding="ascii") as file:
        json.dump(content, file)
        file.flush()
        os.fsync(file.fileno())
    os.replace(draft_path, location.journal)


def _read(location: InstallLocation) -> tuple[Swap, set[str]]:
    """Return the recorded swap, and the stamps of the packages that take part in it."""
    try:
        with open(location.journal, "rb") as file:
            content = json.load(file)
        if content["format"] != _FORMAT:
            raise ValueError(content["format"])
        swap = Swap(
            out=tuple(_move_from_row(row, location.prefix) for row in content["out"]),
            into=tuple(_move_from_row(row, location.prefix) for row in content["into"]),
        )
        return swap, set(content["stamps"])
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{location.journal} is damaged or from another version, so the install that it records cannot be undone. "
            f"Delete {location.work}, then install again."
        ) from error


def _move_to_row(move: Move, prefix: str) -> list[str]:
    # Relative paths, so that a copy of the environment never reaches into the original.
    return [move.package, os.path.relpath(move.source, prefix), os.path.relpath(move.target, prefix)]


def _move_from_row(row: list[str], prefix: str) -> Move:
    package, source, target = row
    return Move(str(package), _path_inside(prefix, source), _path_inside(prefix, target))


def _path_inside(prefix: str, relative_path: str) -> str:
    path = absolute(os.path.join(prefix, relative_path))
    if not resolves_within(dirname(path), prefix):
        raise ValueError(relative_path)
    return path
