"""The Pythons on this machine, and a new virtual environment from one of them."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TextIO

from torchready.actions._interpreter import child_environ
from torchready.actions._output import say
from torchready.actions.transaction.programs import command_line, run
from torchready.model.environment import Environment
from torchready.model.errors import UserError
from torchready.model.numbers import Numbers
from torchready.system.fs import absolute, names_in, read_text, resolved, search_path
from torchready.system.python.environment import read_environment
from torchready.system.python.installation import base_of, find_installation

_EXECUTABLE = re.compile(r"python(3(\.[0-9]+t?)?)?(\.exe)?", re.IGNORECASE)
_CONDA_FOLDERS = ("miniconda3", "anaconda3", "miniforge3", "mambaforge", "micromamba")


class InstalledPython(NamedTuple):
    version: Numbers
    bits: int
    executable: str
    free_threaded: bool = False
    arch: str | None = None


def installed_pythons(environ: Mapping[str, str]) -> tuple[InstalledPython, ...]:
    """Each Python 3 once, the newest first. None of them is run, and a virtual environment stands for its base."""
    found: dict[str, InstalledPython] = {}
    for candidate in _candidates(environ):
        installation = find_installation(candidate)
        if installation and installation.is_virtual:
            installation = base_of(installation)
        if installation and (python := installation.python) and python.version >= (3,):
            executable = installation.interpreter
            # conda also lists the environments that were made for another system.
            if executable and os.path.isfile(executable) and executable.lower().endswith(".exe") == (os.name == "nt"):
                entry = InstalledPython(
                    python.version, python.bits, executable, python.free_threaded, installation.arch
                )
                found.setdefault(f"{os.path.normcase(resolved(installation.root))} {python}", entry)
    return tuple(sorted(found.values(), key=lambda python: python.version, reverse=True))


def _candidates(environ: Mapping[str, str]) -> Iterator[str]:
    """Interpreters, and folders that may be installations."""
    for folder in search_path(environ.get("PATH", "")):
        yield from (f"{folder}/{name}" for name in names_in(folder) if _EXECUTABLE.fullmatch(name))
    yield from _registered()

    home = environ.get("USERPROFILE" if sys.platform == "win32" else "HOME")
    pyenv = environ.get("PYENV_ROOT") or (home and f"{home}/.pyenv")
    data = environ.get("APPDATA" if sys.platform == "win32" else "XDG_DATA_HOME") or (home and f"{home}/.local/share")
    parents = [f"{pyenv}/versions", f"{pyenv}/pyenv-win/versions"] if pyenv else []
    if uv := environ.get("UV_PYTHON_INSTALL_DIR") or (data and f"{data}/uv/python"):
        parents.append(uv)
    conda = [environ.get("CONDA_PREFIX", ""), environ.get("MAMBA_ROOT_PREFIX", "")]
    if home:
        conda += [f"{home}/{name}" for name in _CONDA_FOLDERS]
        conda += read_text(f"{home}/.conda/environments.txt").splitlines()
    for prefix in filter(os.path.isabs, conda):
        parents.append(f"{prefix}/envs")
        yield prefix
    for parent in filter(os.path.isabs, parents):
        yield from (f"{parent}/{name}" for name in names_in(parent))


def _registered() -> list[str]:
    """What the py launcher sees (PEP 514)."""
    paths: list[str] = []
    if sys.platform == "win32":
        import winreg

        def children(hive: int, path: str) -> list[str]:
            try:
                with winreg.OpenKey(hive, path, access=winreg.KEY_READ | winreg.KEY_WOW64_64KEY) as key:
                    return [f"{path}\\{winreg.EnumKey(key, number)}" for number in range(winreg.QueryInfoKey(key)[0])]
            except OSError:
                return []

        def location(hive: int, tag: str, value: str) -> str:
            try:
                access = winreg.KEY_READ | winreg.KEY_WOW64_64KEY
                with winreg.OpenKey(hive, f"{tag}\\InstallPath", access=access) as key:
                    return str(winreg.QueryValueEx(key, value)[0])
            except OSError:
                return ""

        for hive, root in (
            (winreg.HKEY_CURRENT_USER, r"Software\Python"),
            (winreg.HKEY_LOCAL_MACHINE, r"Software\Python"),
            (winreg.HKEY_LOCAL_MACHINE, r"Software\WOW6432Node\Python"),
        ):
            tags = (tag for company in children(hive, root) for tag in children(hive, company))
            paths += (location(hive, tag, "ExecutablePath") or location(hive, tag, "") for tag in tags)
    return list(filter(os.path.isabs, paths))


def create_venv(python: str, path: str, out: TextIO, environ: Mapping[str, str] = os.environ) -> Environment:
    """Make a virtual environment with pip at `path`, which must be missing or empty. A failure leaves nothing."""
    path = absolute(path)
    existed = os.path.lexists(path)
    if existed and (not os.path.isdir(path) or names_in(path)):
        raise UserError(f"{path} already exists, so no environment was made there. Move it away and try again.")
    base = read_environment(python, environ=environ)
    command = [absolute(python), "-m", "venv", path]
    say(out, f"> {command_line(command)}")
    try:
        if status := run(command, child_environ(base, environ), out):
            raise UserError(
                f"{python} could not make a virtual environment (exit status {status}). Its message above gives "
                "the reason; on Debian and Ubuntu it needs the package python3-venv."
            )
    except BaseException:
        shutil.rmtree(path, ignore_errors=True)
        if existed:
            os.makedirs(path, exist_ok=True)
        raise
    return read_environment(path, environ=environ)
