"""The environments that Poetry, Pipenv and Hatch keep outside a project, named after a hash of its path."""

import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from torchready.formats.toml import parse_toml
from torchready.model.errors import UserError
from torchready.model.numbers import parse_numbers
from torchready.system.fs import absolute, names_in, read_text, resolved

_HASH_LENGTH = 8


def managed_environments(folder: str, environ: Mapping[str, str]) -> Iterator[str]:
    """Yield the places of such environments for the project in a folder. They need not exist."""
    if os.path.isfile(f"{folder}/pyproject.toml"):
        yield from _poetry(folder, environ)
        yield from _hatch(folder, environ)
    if os.path.isfile(f"{folder}/Pipfile"):
        yield from _pipenv(folder, environ)


def managed_folders(folder: str, environ: Mapping[str, str]) -> list[str]:
    """Return the folders that change when such an environment appears."""
    folders = [_pipenv_home(environ)] if os.path.isfile(f"{folder}/Pipfile") else []
    if os.path.isfile(f"{folder}/pyproject.toml"):
        folders += [_poetry_home(folder, environ), _hatch_home(environ)]
    return folders


def _poetry(folder: str, environ: Mapping[str, str]) -> list[str]:
    """Return Poetry's environments: first the one that `poetry env use` chose, then the newest Python's."""
    home = _poetry_home(folder, environ)
    if not (names := names_in(home)):
        return []
    mark = _hash(os.path.normcase(os.path.realpath(folder)))
    candidates = [name for name in names if name.rpartition("-py")[0].endswith(f"-{mark}")]
    chosen = _toml(f"{home}/envs.toml") if len(candidates) > 1 else {}

    def rank(name: str) -> tuple[bool, tuple[int, ...]]:
        project, _, minor = name.rpartition("-py")
        return _lookup(chosen, project, "minor") == minor, parse_numbers(minor) or ()

    return [f"{home}/{name}" for name in sorted(candidates, key=rank, reverse=True)]


def _poetry_home(folder: str, environ: Mapping[str, str]) -> str:
    settings = environ.get("POETRY_CONFIG_DIR") or f"{_user_folder('CONFIG', environ)}/pypoetry"
    files = [_toml(f"{folder}/poetry.toml"), _toml(f"{settings}/config.toml")]

    def setting(variable: str, *key: str) -> str | None:
        for value in (environ.get(variable), *(_lookup(file, *key) for file in files)):
            if value:
                return value
        return None

    usual_cache = f"{_user_folder('CACHE', environ)}/pypoetry"
    if sys.platform == "win32":
        usual_cache += "/Cache"
    cache = setting("POETRY_CACHE_DIR", "cache-dir") or usual_cache
    home = setting("POETRY_VIRTUALENVS_PATH", "virtualenvs", "path") or "{cache-dir}/virtualenvs"
    return absolute(os.path.join(folder, os.path.expanduser(home.replace("{cache-dir}", cache))))


def _pipenv(folder: str, environ: Mapping[str, str]) -> list[str]:
    """Return Pipenv's environments, each of which names its project in a file."""
    places = (f"{_pipenv_home(environ)}/{name}" for name in names_in(_pipenv_home(environ)))
    projects = {place: read_text(f"{place}/.project").strip() for place in places}
    return [place for place, project in projects.items() if project and resolved(project) == resolved(folder)]


def _pipenv_home(environ: Mapping[str, str]) -> str:
    data = environ.get("XDG_DATA_HOME") or f"{_home(environ)}/.local/share"
    usual = f"{_home(environ)}/.virtualenvs" if sys.platform == "win32" else f"{data}/virtualenvs"
    return absolute(os.path.expanduser(environ.get("WORKON_HOME") or usual))


def _hatch(folder: str, environ: Mapping[str, str]) -> list[str]:
    """Return the possible places of Hatch's default environment, which is at NAME/HASH/NAME."""
    home, path = _hatch_home(environ), os.path.realpath(folder)
    if sys.platform in ("win32", "darwin"):
        path = path.casefold()
    return [f"{home}/{name}/{_hash(path)}/{name}" for name in names_in(home)]


def _hatch_home(environ: Mapping[str, str]) -> str:
    data = environ.get("HATCH_DATA_DIR") or f"{_user_folder('DATA', environ)}/hatch"
    return absolute(f"{data}/env/virtual")


def _hash(path: str) -> str:
    from base64 import urlsafe_b64encode
    from hashlib import sha256

    return urlsafe_b64encode(sha256(os.fsencode(path)).digest()).decode()[:_HASH_LENGTH]


def _user_folder(kind: str, environ: Mapping[str, str]) -> str:
    home = _home(environ)
    if sys.platform == "win32":
        variable, usual = ("APPDATA", "Roaming") if kind == "CONFIG" else ("LOCALAPPDATA", "Local")
        return environ.get(variable) or f"{home}/AppData/{usual}"
    if sys.platform == "darwin":
        return f"{home}/Library/{'Caches' if kind == 'CACHE' else 'Application Support'}"
    usual = {"CACHE": ".cache", "CONFIG": ".config", "DATA": ".local/share"}[kind]
    return environ.get(f"XDG_{kind}_HOME") or f"{home}/{usual}"


def _home(environ: Mapping[str, str]) -> str:
    return environ.get("USERPROFILE" if sys.platform == "win32" else "HOME") or os.path.expanduser("~")


def _toml(path: str) -> dict[str, Any]:
    text = read_text(path)
    try:
        return parse_toml(text, path) if text else {}
    except UserError:
        return {}


def _lookup(table: Any, *key: str) -> str | None:
    for part in key:
        table = table.get(part) if isinstance(table, dict) else None
    return table if isinstance(table, str) else None
