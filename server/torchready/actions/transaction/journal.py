"""Carries out a swap so that it can be undone from any point, even by a later run."""

import errno
import json
import os
import shutil
import stat
from collections.abc import Collection
from contextlib import suppress
from posixpath import dirname

from torchready.actions.transaction.distributions import Distribution, distributions_in
from torchready.actions.transaction.moves import Move, Swap
from torchready.actions.transaction.place import InstallLocation
from torchready.actions.transaction.project_files import restore_files
from torchready.model.errors import UserError
from torchready.system.fs import absolute, is_within, names_in

_FORMAT = 1


def is_unfinished(place: InstallLocation) -> bool:
    return os.path.exists(_path(place))


def begin(place: InstallLocation) -> None:
    """Mark the install as unfinished before the swap is known, so that edits to the project's files are undone."""
    _write(place, Swap((), ()), ())


def apply(place: InstallLocation, swap: Swap, known: Collection[Distribution]) -> None:
    """`known` is every distribution that takes part, old or new. If this raises, call `undo`."""
    _write(place, swap, known)
    for move in (*swap.out, *swap.into):
        _move(move.source, move.target)
    os.remove(_path(place))
    # An empty folder would still import, as a namespace package.
    for move in swap.out:
        _prune(place, dirname(move.source))


def undo(place: InstallLocation) -> tuple[list[str], list[str]]:
    """Put the old packages and project files back. Return the packages and the files that others have changed since.

    It goes by what is on disk, so it can itself be cut short and run again.
    """
    swap, stamps = _read(place)
    # A metadata folder with no RECORD is one that was being moved file by file.
    present = (each for site in place.own_sites for each in distributions_in(site) if each.files())
    touched = {move.package for move in (*swap.out, *swap.into)}
    replaced = {each.name for each in present if each.name in touched and _stamp(each) not in stamps}
    for move in reversed(swap.into):
        if move.package not in replaced and not os.path.lexists(move.source) and os.path.lexists(move.target):
            _move(move.target, move.source)
        _prune(place, dirname(move.target))
    for move in reversed(swap.out):
        if move.package not in replaced and os.path.lexists(move.target):
            _move(move.target, move.source)
    # The disk may be full, and the project's files need room. No move may be repeated once its source is deleted.
    with suppress(OSError):
        shutil.rmtree(place.temporary, ignore_errors=True)
        if swap.into:
            begin(place)
        shutil.rmtree(place.staging, ignore_errors=True)
    try:
        saved = restore_files(place)
    except UserError as error:
        raise UserError(
            f"{error}. The old packages are in place, but an edit is left. Correct that, then run `torchready install`."
        ) from error
    os.remove(_path(place))
    return sorted(replaced), saved


def clear_work(place: InstallLocation) -> None:
    """Delete the work folder, unless it still holds the only copy of the old packages."""
    if is_unfinished(place):
        return
    shutil.rmtree(place.work, ignore_errors=True)
    # Windows does not delete read-only files.
    for folder, _, files in os.walk(place.work):
        for name in files:
            if not os.path.islink(path := os.path.join(folder, name)):
                with suppress(OSError):
                    os.chmod(path, stat.S_IWRITE | stat.S_IREAD)
    shutil.rmtree(place.work, ignore_errors=True)


def _move(source: str, target: str) -> None:
    """Rename, or where both are folders merge. A file that is in the way stays."""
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


def _prune(place: InstallLocation, folder: str) -> None:
    while any(folder.startswith(f"{site}/") for site in place.own_sites):
        if names_in(folder) == ["__pycache__"]:
            shutil.rmtree(f"{folder}/__pycache__", ignore_errors=True)
        with suppress(OSError):
            os.rmdir(folder)
        if os.path.lexists(folder):
            return
        folder = dirname(folder)


def _stamp(distribution: Distribution) -> str:
    """Survives a rename, and differs for each time that a package is installed."""
    try:
        written = int(os.path.getmtime(f"{distribution.path}/RECORD") * 1000)
    except OSError:
        written = 0
    return f"{os.path.basename(distribution.path)} {written}"


def _path(place: InstallLocation) -> str:
    return f"{place.work}/journal.json"


def _write(place: InstallLocation, swap: Swap, known: Collection[Distribution]) -> None:
    # Relative paths, so that a copy of the environment never reaches into the original.
    out, into = (
        [[move.package, *(os.path.relpath(path, place.prefix) for path in move[1:])] for move in moves]
        for moves in swap
    )
    with open(f"{_path(place)}.draft", "w", encoding="ascii") as file:
        json.dump({"format": _FORMAT, "out": out, "into": into, "stamps": [_stamp(each) for each in known]}, file)
        file.flush()
        os.fsync(file.fileno())
    os.replace(f"{_path(place)}.draft", _path(place))


def _read(place: InstallLocation) -> tuple[Swap, set[str]]:
    def inside(relative: str) -> str:
        path = absolute(os.path.join(place.prefix, relative))
        if not is_within(dirname(path), place.prefix):
            raise ValueError(relative)
        return path

    try:
        with open(_path(place), "rb") as file:
            journal = json.load(file)
        if journal["format"] != _FORMAT:
            raise ValueError(journal["format"])
        out, into = (
            tuple(Move(str(package), inside(source), inside(target)) for package, source, target in journal[key])
            for key in ("out", "into")
        )
        return Swap(out, into), set(journal["stamps"])
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{_path(place)} is damaged or from another version, so the install that it records cannot be undone. "
            f"Delete {place.work}, then install again."
        ) from error
