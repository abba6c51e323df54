"""The Pythons on this machine, and a new virtual environment from one of them."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TextIO

from torchready.actions import progress
from torchready.actions._interpreter import child_environ
from torchready.actions.transaction.programs import run
from torchready.actions.transaction.shown_commands import announce, short_line
from torchready.model.environment import Environment
from torchready.model.errors import UserError
from torchready.model.numbers import Numbers
from torchready.system.fs import absolute, names_in, read_text, resolved, search_path
from torchready.system.python.environment import read_environment
from torchready.system.python.installation import base_of, find_installation

_EXECUTABLE = re.compile(r"python(3(\.[0-9]+t?)?)?(\.exe)?", re.IGNORECASE)
_CONDA_FOLDERS = ("miniconda3", "anaconda3", "miniforge3", "mambaforge", "micromamba")


class InstalledPython(NamedTuple):
    """A base Python that a virtual environment can be made from."""

    version: Numbers
    bits: int
    executable: str
    free_threaded: bool = False
    arch: str | None = None


def installed_pythons(environ: Mapping[str, str]) -> tuple[InstalledPython, ...]:
    """Find each Python 3 once, the newest first. None is run, and a virtual environment stands for its base."""
    pythons: dict[str, InstalledPython] = {}
    for candidate in _candidates(environ):
        installation = find_installation(candidate)
        if installation and installation.is_virtual:
            installation = base_of(installation)
        # An embedded Python has no venv module.
        if installation is None or installation.kind == "embedded":
            continue
        python, executable = installation.python, installation.interpreter
        if python is None or python.version < (3,) or not executable or not _runs_here(executable):
            continue
        key = f"{os.path.normcase(resolved(installation.root))} {python}"
        if key not in pythons:
            pythons[key] = InstalledPython(
                version=python.version,
                bits=python.bits,
                executable=executable,
                free_threaded=python.free_threaded,
                arch=installation.arch,
            )
    return tuple(sorted(pythons.values(), key=lambda python: python.version, reverse=True))


def _runs_here(executable: str) -> bool:
    # conda also lists the environments that were made for another system.
    is_for_windows = executable.lower().endswith(".exe")
    return os.path.isfile(executable) and is_for_windows == (os.name == "nt")


def _candidates(environ: Mapping[str, str]) -> Iterator[str]:
    """Yield interpreters, and folders that may be installations."""
    for folder in search_path(environ.get("PATH", "")):
        yield from (f"{folder}/{name}" for name in names_in(folder) if _EXECUTABLE.fullmatch(name))
    yield from _registered_pythons()

    home = environ.get("USERPROFILE" if sys.platform == "win32" else "HOME")
    conda_prefixes = _conda_prefixes(environ, home)
    yield from conda_prefixes
    parents = [*_pyenv_folders(environ, home), *_uv_folders(environ, home)]
    parents += [f"{prefix}/envs" for prefix in conda_prefixes]
    for parent in filter(os.path.isabs, parents):
        yield from (f"{parent}/{name}" for name in names_in(parent))


def _conda_prefixes(environ: Mapping[str, str], home: str | None) -> list[str]:
    prefixes = [environ.get("CONDA_PREFIX", ""), environ.get("MAMBA_ROOT_PREFIX", "")]
    if home:
        prefixes += [f"{home}/{name}" for name in _CONDA_FOLDERS]
        prefixes += read_text(f"{home}/.conda/environments.txt").splitlines()
    return [prefix for prefix in prefixes if os.path.isabs(prefix)]


def _pyenv_folders(environ: Mapping[str, str], home: str | None) -> list[str]:
    root = environ.get("PYENV_ROOT")
    if not root and home:
        root = f"{home}/.pyenv"
    return [f"{root}/versions", f"{root}/pyenv-win/versions"] if root else []


def _uv_folders(environ: Mapping[str, str], home: str | None) -> list[str]:
    if folder := environ.get("UV_PYTHON_INSTALL_DIR"):
        return [folder]
    if data := environ.get("APPDATA" if sys.platform == "win32" else "XDG_DATA_HOME"):
        return [f"{data}/uv/python"]
    return [f"{home}/.local/share/uv/python"] if home else []


if sys.platform == "win32":
    import winreg

    _REGISTRY_ACCESS = winreg.KEY_READ | winreg.KEY_WOW64_64KEY
    _REGISTRY_ROOTS = (
        (winreg.HKEY_CURRENT_USER, r"Software\Python"),
        (winreg.HKEY_LOCAL_MACHINE, r"Software\Python"),
        (winreg.HKEY_LOCAL_MACHINE, r"Software\WOW6432Node\Python"),
    )

    def _registered_pythons() -> list[str]:
        """Return what the py launcher sees (PEP 514)."""
        paths = []
        for hive, root in _REGISTRY_ROOTS:
            for company in _subkeys(hive, root):
                for tag in _subkeys(hive, company):
                    paths.append(_install_path(hive, tag, "ExecutablePath") or _install_path(hive, tag, ""))
        return [path for path in paths if os.path.isabs(path)]

    def _subkeys(hive: int, path: str) -> list[str]:
        try:
            with winreg.OpenKey(hive, path, access=_REGISTRY_ACCESS) as key:
                count = winreg.QueryInfoKey(key)[0]
                return [f"{path}\\{winreg.EnumKey(key, number)}" for number in range(count)]
        except OSError:
            return []

    def _install_path(hive: int, tag: str, value_name: str) -> str:
        try:
            with winreg.OpenKey(hive, f"{tag}\\InstallPath", access=_REGISTRY_ACCESS) as key:
                return str(winreg.QueryValueEx(key, value_name)[0])
        except OSError:
            return ""

else:

    def _registered_pythons() -> list[str]:
        return []


def venv_line(python: str, path: str) -> str:
    return short_line([python, "-m", "venv", os.path.basename(path)])


def create_venv(python: str, path: str, out: TextIO, environ: Mapping[str, str] = os.environ) -> Environment:
    """Make a virtual environment with pip at `path`, which must be missing or empty. A failure leaves nothing."""
    path = absolute(path)
    existed = os.path.lexists(path)
    if existed and (not os.path.isdir(path) or names_in(path)):
        raise UserError(f"{path} already exists, so no environment was made there. Move it away and try again.")
    base = read_environment(python, environ=environ)
    command = [absolute(python), "-m", "venv", path]
    progress.stage("creating")
    announce(out, venv_line(python, path), command)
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
