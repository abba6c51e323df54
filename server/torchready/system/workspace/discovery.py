"""Finding a workspace's project files, scripts and settings."""

import os
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from torchready.formats.file_names import is_script
from torchready.formats.registry import kind_of
from torchready.model.errors import UserError
from torchready.model.paths import name_of, parent
from torchready.project.files import Unreadable
from torchready.project.settings import SETTINGS_FILES, Settings, parse_settings
from torchready.rules.registry import RULES
from torchready.system.fs import Stamp, read_document, stamp
from torchready.system.workspace.patterns import Patterns

_NEVER_ENTERED = frozenset(("node_modules", "site-packages", "dist-packages", "__pycache__"))
_ENVIRONMENT_MARKS = frozenset(("pyvenv.cfg", "conda-meta"))


class Found(NamedTuple):
    manifests: tuple[str, ...] = ()
    """The files that may say how the project is installed."""
    scripts: Collection[str] = ()
    listed_at: float = 0
    settings_stamps: Mapping[str, Stamp] = {}


def up_to_repository(folder: str) -> list[str]:
    """`folder` and its parents as far as the top of its repository. Outside one, only `folder`."""
    folders = [folder]
    while not os.path.lexists(f"{folders[-1]}/.git"):
        above = parent(folders[-1])
        if above == folders[-1] or not above:
            return [folder]
        folders.append(above)
    return folders


def stamp_settings(folder: str) -> dict[str, Stamp]:
    """Of each place for settings or ignored paths. Take them before reading, so that no later edit is missed."""
    paths = [f"{above}/{name}" for above in up_to_repository(folder) for name in (*SETTINGS_FILES, ".gitignore")]
    return {path: stamp(path) for path in paths}


def find_settings(folder: str) -> Settings:
    for path in (f"{above}/{name}" for above in up_to_repository(folder) for name in SETTINGS_FILES):
        try:
            settings = parse_settings(read_document(path), RULES) if os.path.lexists(path) else None
        except Unreadable as error:
            if name_of(path) == "pyproject.toml":
                continue
            raise UserError(f"{name_of(path)} cannot be read: {error}") from error
        if settings:
            return settings
    return Settings()


def is_installed(path: str) -> bool:
    """Whether it is part of an installed package, or a cache."""
    return not _NEVER_ENTERED.isdisjoint(path.split("/"))


def is_excluded(path: str, folder: str, settings: Settings) -> bool:
    """For a file that an editor opens. Being ignored by git does not count then."""
    inner = path[len(folder) :].split("/") if path.startswith(folder) else path.split("/")
    patterns = _exclusions(folder, settings)
    return not _NEVER_ENTERED.isdisjoint(inner) or any(one.verdict(path, is_folder=False) for one in patterns)


def discover(folder: str, settings: Settings, *, deep: bool = True) -> Found:
    above = [one for place in reversed(up_to_repository(folder)[1:]) for one in _gitignore(place)]
    # A folder that is asked for is checked, even if something above it leaves it out.
    inherited = [one for one in above if not one.verdict(folder, is_folder=True)]
    paths = list(_walk(folder.rstrip("/"), inherited, _exclusions(folder, settings), deep=deep))
    return Found(tuple(filter(kind_of, paths)), tuple(filter(is_script, paths)))


def _exclusions(folder: str, settings: Settings) -> list[Patterns]:
    patterns = Patterns(settings.folder, settings.exclude)
    return [patterns] if settings.exclude and not patterns.verdict(folder, is_folder=True) else []


def _walk(top: str, inherited: list[Patterns], excluded: list[Patterns], *, deep: bool) -> Iterator[str]:
    pending = [(top, inherited)]
    while pending:
        folder, ignored = pending.pop()
        try:
            with os.scandir(folder + "/") as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError:
            continue
        is_environment = not _ENVIRONMENT_MARKS.isdisjoint(entries)
        if is_environment and folder != top:
            continue
        ignored = [*ignored, *_gitignore(folder)] if ".gitignore" in entries and not is_environment else ignored
        for name, entry in sorted(entries.items()):
            path = f"{folder}/{name}"
            if name.startswith(".") or name in _NEVER_ENTERED:
                continue
            # Links to folders are not followed, so none can loop.
            if entry.is_dir(follow_symlinks=False):
                if deep and not _is_left_out(path, [*ignored, *excluded], is_folder=True):
                    pending.append((path, ignored))
            elif (is_script(path) or kind_of(path)) and not _is_left_out(path, [*ignored, *excluded]):
                yield path


def _is_left_out(path: str, patterns: Sequence[Patterns], *, is_folder: bool = False) -> bool:
    verdicts = (one.verdict(path, is_folder=is_folder) for one in reversed(patterns))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _gitignore(folder: str) -> list[Patterns]:
    try:
        return [Patterns(folder, read_document(f"{folder}/.gitignore").text.splitlines())]
    except Unreadable:
        return []


def find_files(paths: Sequence[str], settings: Settings, *, deep: bool = True) -> Found:
    """What lies in the folders among `paths`, and the scripts among them."""
    started = time.time()
    found = [discover(path, settings, deep=deep) for path in paths if os.path.isdir(path)]
    scripts = [path for path in paths if is_script(path) and not os.path.isdir(path)]
    return Found(
        tuple(path for one in found for path in one.manifests),
        dict.fromkeys([*scripts, *(path for one in found for path in one.scripts)]),
        started,
    )
