"""Finds a project's environment and its Python, from the disk alone."""

import logging
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence

from torchready.model.environment import Environment
from torchready.model.machine import Python
from torchready.model.numbers import numbers, parse_numbers
from torchready.system.fs import absolute, names_in, read_text, resolved, search_path
from torchready.system.python.embedded import bundles_above, embedded_beside, embedded_in, is_embedded, places_in
from torchready.system.python.environment import import_path
from torchready.system.python.installation import Installation, find_installation, is_environment
from torchready.system.python.managed import managed_environments

logger = logging.getLogger(__name__)

_USUAL_FOLDERS = (".venv", "venv", "env", ".env", ".conda", ".pixi/envs/default", "installer_files/env")
_ON_PATH = ("python", "python3", "python.exe", "python3.exe", "python.bat")
# pyenv's and uv's spellings: 3.12, 3.13.1t, 3.15.0a1, 3.9.13-win32, cpython@3.12, 3.13+freethreaded, 3.11.7/envs/x.
_REQUEST = re.compile(r"(?:c?python[-@]?|==)?(3\.[0-9]{1,3}(?:\.[0-9]{1,3})?)(?:(?:a|b|rc)[0-9]+)?(t)?([-+/].*)?")
_STORE_PACKAGE = re.compile(r"PythonSoftwareFoundation\.Python\.(3\.[0-9]{1,3})_.*")


def find_environment(folder: str, environ: Mapping[str, str]) -> str | None:
    """Return the project's own environment, or else the active one, its tool's, or a shared Python that has torch."""
    folder = absolute(folder)
    own_places = usual_places(folder, environ)
    for candidate, reason in _candidates(folder, environ):
        if not is_environment(candidate) and not is_embedded(names_in(candidate)):
            logger.debug("no environment at %s (%s)", candidate, reason)
        # In the folder itself it is the project's, even if torchready was installed into it.
        elif candidate not in own_places and _is_only_ours(candidate):
            logger.debug("passing over %s, which is torchready's own environment", candidate)
        else:
            logger.debug("using the environment %s (%s)", candidate, reason)
            return candidate
    return _shared_python(folder, environ)


def usual_places(folder: str, environ: Mapping[str, str]) -> list[str]:
    """Return where in a folder its environment may be, or may appear."""
    names = list(_USUAL_FOLDERS)
    if configured := environ.get("UV_PROJECT_ENVIRONMENT"):
        names.insert(0, configured)
    return [absolute(os.path.join(folder, name)) for name in names]


def embedded_marks(folder: str) -> list[str]:
    """Return the files whose coming would show a new embedded Python in or beside a folder."""
    return [f"{place}/python.exe" for bundle in (folder, *bundles_above(folder)) for place in places_in(bundle)]


def python_version_file(folder: str) -> Python | None:
    """Return the Python that the nearest .python-version asks for, if it names a CPython version."""
    python = _parse_request(_local_request(absolute(folder)))
    return python._replace(assumed_from=".python-version") if python else None


def python_on_path(environ: Mapping[str, str]) -> Python | None:
    first = _first_on_path(environ)
    python = first.python if isinstance(first, Installation) else first
    return python._replace(assumed_from="PATH") if python else None


def arch_on_path(environ: Mapping[str, str]) -> str | None:
    """Return the processor that the Python on PATH is built for. None for a universal one."""
    first = _first_on_path(environ)
    return first.arch if isinstance(first, Installation) else None


def is_first_on_path(environment: Environment, environ: Mapping[str, str]) -> bool:
    first = _first_on_path(environ)
    return isinstance(first, Installation) and (first.root, first.python) == (environment.root, environment.python)


def _candidates(folder: str, environ: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield the places where the environment may be, best first, each with the reason to look there."""
    folders = _up_to_repository(folder)
    for parent in folders:
        for place in usual_places(parent, environ):
            yield place, "a usual place"
    for parent in folders:
        for place in embedded_in(parent):
            yield place, "an embedded Python in the project"
    for place in embedded_beside(folder):
        yield place, "an embedded Python that is bundled with the project"
    if active := environ.get("VIRTUAL_ENV"):
        yield absolute(active), "VIRTUAL_ENV"
    if selected := _pyenv_environment(folder, environ):
        yield absolute(selected), "pyenv's, from .python-version"
    prefix = environ.get("CONDA_PREFIX")
    # conda activates its base in every shell, so that says nothing about the project.
    if prefix and not os.path.isdir(f"{prefix}/condabin"):
        yield absolute(prefix), "CONDA_PREFIX"
    for parent in folders:
        for place in managed_environments(parent, environ):
            yield place, "kept by Poetry, Hatch or Pipenv"


def _shared_python(folder: str, environ: Mapping[str, str]) -> str | None:
    """Return the Python on PATH, if it has torch and is of the version that the project asks for."""
    shared = _first_on_path(environ)
    if not isinstance(shared, Installation) or not _has_torch(shared, environ):
        logger.debug("no environment was found, and no Python on PATH with torch")
        return None
    wanted = python_version_file(folder)
    if wanted and str(wanted) != str(shared.python):
        logger.debug("passing over %s, as .python-version asks for Python %s", shared.interpreter, wanted)
        return None
    logger.debug("using %s, the Python on PATH, which has torch", shared.interpreter)
    return shared.interpreter


def _upwards(folder: str) -> Iterator[str]:
    yield folder
    while (parent := os.path.dirname(folder)) != folder:
        yield parent
        folder = parent


def _up_to_repository(folder: str) -> list[str]:
    folders = []
    for parent in _upwards(folder):
        folders.append(parent)
        if os.path.exists(f"{parent}/.git"):
            return folders
    # Outside a repository nothing says where the project ends, so only the folder itself counts.
    return [folder]


def _is_only_ours(root: str) -> bool:
    """Tell whether a venv was made to run torchready. One with torch in it is more than that."""
    if resolved(root) != resolved(sys.prefix):
        return False
    installation = find_installation(root)
    return installation is not None and installation.is_virtual and not _has_torch(installation, {})


def _has_torch(installation: Installation, environ: Mapping[str, str]) -> bool:
    return any(os.path.isdir(f"{site}/torch") for site in import_path(installation, environ))


def _first_on_path(environ: Mapping[str, str]) -> Installation | Python | None:
    """Return what `python` would start, or just its version where its files cannot be read."""
    for folder in search_path(environ.get("PATH", "")):
        programs = [f"{folder}/{name}" for name in _ON_PATH if os.path.lexists(f"{folder}/{name}")]
        if not programs:
            continue
        if os.path.basename(folder).lower() == "windowsapps":
            if python := _store_python(folder):
                return python
        elif os.path.basename(folder) == "shims":
            manager = os.path.dirname(folder)
            if not os.path.isdir(f"{manager}/versions"):
                logger.debug("the shims in %s are not pyenv's, and may start any Python", folder)
                return None
            if request := _global_request(manager, environ):
                return _pyenv_installation(manager, request)
        else:
            installations = [find_installation(program) for program in programs if os.path.isfile(program)]
            if usable := _first_usable(installations):
                return usable
            if installations and not any(installations):
                # Apple's /usr/bin/python3 is one.
                logger.debug("the Python in %s is a wrapper, and may start any version", folder)
                return None
    return None


def _first_usable(installations: Sequence[Installation | None]) -> Installation | None:
    for installation in filter(None, installations):
        if installation.python and installation.python.version >= (3,) and not _is_only_ours(installation.root):
            return installation
    return None


def _store_python(folder: str) -> Python | None:
    """Return the newest Python from the Microsoft Store. With none installed, the alias only opens the Store."""
    versions = [numbers(match[1]) for match in map(_STORE_PACKAGE.fullmatch, names_in(folder)) if match]
    return Python(max(versions)) if versions else None


def _pyenv_installation(manager: str, request: str) -> Installation | None:
    names = names_in(f"{manager}/versions")
    # pyenv takes 3.12 to mean the newest 3.12.x that it has.
    longer = [name for name in names if re.fullmatch(re.escape(request) + r"(\.[0-9]+)+", name)]
    if longer and request not in names:
        request = max(longer, key=lambda name: parse_numbers(name) or ())
    return find_installation(f"{manager}/versions/{request}")


def _pyenv_environment(folder: str, environ: Mapping[str, str]) -> str | None:
    """Return the environment that pyenv-virtualenv would select by its name in .python-version."""
    request = _local_request(folder)
    if not request:
        return None
    if root := environ.get("PYENV_ROOT"):
        return f"{root}/versions/{request}"
    if home := environ.get("HOME"):
        return f"{home}/.pyenv/versions/{request}"
    return None


def _global_request(manager: str, environ: Mapping[str, str]) -> str:
    """Return the version that pyenv starts outside any project, or "" if it leaves that to PATH."""
    request = _first_request(environ.get("PYENV_VERSION", "")) or _first_request(read_text(f"{manager}/version"))
    return "" if request == "system" else request


def _local_request(folder: str) -> str:
    for parent in _upwards(folder):
        if os.path.isfile(f"{parent}/.python-version"):
            return _first_request(read_text(f"{parent}/.python-version"))
    return ""


def _first_request(text: str) -> str:
    words = re.findall(r"[^\s:]+", re.sub(r"#.*", "", text))
    return words[0] if words else ""


def _parse_request(request: str) -> Python | None:
    match = _REQUEST.fullmatch(request)
    if match is None:
        return None
    version, free_threaded_mark, suffix = match.groups("")
    details = re.split(r"[-+]", suffix.partition("/")[0])
    bits = 32 if {"win32", "x86", "i686"} & set(details) else 64
    return Python(numbers(version), bits, bool(free_threaded_mark) or "freethreaded" in details)
