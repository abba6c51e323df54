"""Finding a project's environment and its Python, from disk alone."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from itertools import chain

from torchready.model.machine import Python
from torchready.model.numbers import numbers, parse_numbers
from torchready.system.fs import absolute, names_in, read_text, resolved, search_path
from torchready.system.python.environment import import_path
from torchready.system.python.installation import Installation, find_installation, is_environment
from torchready.system.python.managed import managed_environments

_USUAL_FOLDERS = (".venv", "venv", "env", ".env", ".conda", ".pixi/envs/default")
_ON_PATH = ("python", "python3", "python.exe", "python3.exe", "python.bat")
# pyenv's and uv's spellings: 3.12, 3.13.1t, 3.15.0a1, 3.9.13-win32, cpython@3.12, 3.13+freethreaded, 3.11.7/envs/x.
_REQUEST = re.compile(r"(?:c?python[-@]?|==)?(3\.[0-9]{1,3}(?:\.[0-9]{1,3})?)(?:(?:a|b|rc)[0-9]+)?(t)?([-+/].*)?")
_STORE_PACKAGE = re.compile(r"PythonSoftwareFoundation\.Python\.(3\.[0-9]{1,3})_.*")


def find_environment(folder: str, environ: Mapping[str, str]) -> str | None:
    """A path for `read_environment`: the project's own, the active one, its tool's, or a shared Python with torch."""
    folder = absolute(folder)
    for parent in _up_to_repository(folder):
        for candidate in usual_places(parent, environ):
            # In the folder itself it is the project's, even if torchready was installed into it.
            if is_environment(candidate) and (parent == folder or not _is_only_ours(candidate)):
                return candidate

    active = [environ.get("VIRTUAL_ENV"), _pyenv_environment(folder, environ)]
    # conda activates its base in every shell, so that says nothing about the project.
    if not os.path.isdir(f"{environ.get('CONDA_PREFIX', '')}/condabin"):
        active.append(environ.get("CONDA_PREFIX"))
    managed = (place for parent in _up_to_repository(folder) for place in managed_environments(parent, environ))
    for candidate in chain(map(absolute, filter(None, active)), managed):
        if is_environment(candidate) and not _is_only_ours(candidate):
            return candidate

    shared = _first_on_path(environ)
    if not isinstance(shared, Installation) or not _has_torch(shared, environ):
        return None
    wanted = python_version_file(folder)
    return None if wanted and str(wanted) != str(shared.python) else shared.interpreter


def usual_places(folder: str, environ: Mapping[str, str]) -> list[str]:
    """Where in `folder` its environment may be, or may appear."""
    names = (*filter(None, [environ.get("UV_PROJECT_ENVIRONMENT")]), *_USUAL_FOLDERS)
    return [absolute(os.path.join(folder, name)) for name in names]


def python_version_file(folder: str) -> Python | None:
    """The Python that the nearest .python-version asks for, if it names a CPython version."""
    python = _requested(_local_request(absolute(folder)))
    return python._replace(assumed_from=".python-version") if python else None


def python_on_path(environ: Mapping[str, str]) -> Python | None:
    found = _first_on_path(environ)
    python = found.python if isinstance(found, Installation) else found
    return python._replace(assumed_from="PATH") if python else None


def _upwards(folder: str) -> Iterator[str]:
    yield folder
    while (parent := os.path.dirname(folder)) != folder:
        yield (folder := parent)


def _up_to_repository(folder: str) -> list[str]:
    """Outside a repository nothing says where the project ends, so only the folder itself counts."""
    folders = []
    for parent in _upwards(folder):
        folders.append(parent)
        if os.path.exists(f"{parent}/.git"):
            return folders
    return [folder]


def _is_only_ours(root: str) -> bool:
    """Whether this is a venv made to run torchready. One with torch in it is more than that."""
    if resolved(root) != resolved(sys.prefix):
        return False
    installation = find_installation(root)
    return installation is not None and installation.is_virtual and not _has_torch(installation, {})


def _has_torch(installation: Installation, environ: Mapping[str, str]) -> bool:
    return any(os.path.isdir(f"{site}/torch") for site in import_path(installation, environ))


def _first_on_path(environ: Mapping[str, str]) -> Installation | Python | None:
    """What `python` would start; just its version where the files cannot be read."""
    for folder in search_path(environ.get("PATH", "")):
        programs = [path for path in (f"{folder}/{name}" for name in _ON_PATH) if os.path.lexists(path)]
        if not programs:
            continue
        if os.path.basename(folder).lower() == "windowsapps":
            # With no Python from the Store installed, the alias only opens the Store.
            if versions := [numbers(found[1]) for found in map(_STORE_PACKAGE.fullmatch, names_in(folder)) if found]:
                return Python(max(versions))
        elif os.path.basename(folder) == "shims":
            manager = os.path.dirname(folder)
            if not os.path.isdir(f"{manager}/versions"):
                # Another manager's shim hides the Pythons after it, and may start any version.
                return None
            request = _first_request(environ.get("PYENV_VERSION", "")) or _first_request(
                read_text(f"{manager}/version")
            )
            if request not in ("", "system"):
                return _pyenv_installation(manager, request)
        else:
            installations = [find_installation(program) for program in programs if os.path.isfile(program)]
            for installation in filter(None, installations):
                if installation.python and installation.python.version >= (3,) and not _is_only_ours(installation.root):
                    return installation
            if installations and not any(installations):
                # A wrapper, such as Apple's /usr/bin/python3.
                return None
    return None


def _pyenv_installation(manager: str, request: str) -> Installation | None:
    """pyenv takes 3.12 to mean the newest 3.12.x that it has."""
    names = names_in(f"{manager}/versions")
    longer = [name for name in names if re.fullmatch(re.escape(request) + r"(\.[0-9]+)+", name)]
    name = request if request in names else max(longer, key=lambda name: parse_numbers(name) or (), default=request)
    return find_installation(f"{manager}/versions/{name}")


def _pyenv_environment(folder: str, environ: Mapping[str, str]) -> str | None:
    """pyenv-virtualenv selects an environment by its name in .python-version."""
    manager = environ.get("PYENV_ROOT") or (environ.get("HOME") and f"{environ['HOME']}/.pyenv")
    request = _local_request(folder)
    return f"{manager}/versions/{request}" if manager and request else None


def _local_request(folder: str) -> str:
    nearest = next(filter(os.path.isfile, (f"{parent}/.python-version" for parent in _upwards(folder))), None)
    return _first_request(read_text(nearest)) if nearest else ""


def _first_request(text: str) -> str:
    words = re.findall(r"[^\s:]+", re.sub(r"#.*", "", text))
    return words[0] if words else ""


def _requested(request: str) -> Python | None:
    found = _REQUEST.fullmatch(request)
    if found is None:
        return None
    details = re.split(r"[-+]", (found[3] or "").partition("/")[0])
    bits = 32 if {"win32", "x86", "i686"} & set(details) else 64
    return Python(numbers(found[1]), bits, bool(found[2]) or "freethreaded" in details)
