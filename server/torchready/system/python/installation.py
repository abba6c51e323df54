"""Where a Python installation keeps its parts, and which Python it is, in either OS's layout."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from torchready.model.environment import EnvironmentKind
from torchready.model.machine import Python
from torchready.model.numbers import dotted, numbers, parse_numbers
from torchready.system.fs import absolute, names_in, read_text, resolved, resolves_within
from torchready.system.python.conda import read_records
from torchready.system.python.embedded import is_embedded, package_folders, path_files
from torchready.system.python.executable import ExecutableHeader, read_header

# Names both an interpreter (python3.6m, python3.13t.exe) and a library folder (python3.13t).
_VERSIONED = re.compile(r"(?:python|pypy)([23]\.[0-9]{1,3})(t?)[dmu]*(?:\.exe)?")
_VERSIONED_ON_WINDOWS = re.compile(r"python([23])([0-9]{1,3})(t?)\.(?:dll|zip|_pth)")
_INTERPRETERS = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe", "bin/python.exe")
_WINDOWS_SUFFIXES = {"x86": "-32", "arm64": "-arm64"}


class Installation(NamedTuple):
    """A Python with a place for packages: a virtual environment, a conda prefix, a system's or an application's."""

    root: str
    kind: EnvironmentKind
    interpreter: str | None
    python: Python | None
    arch: str | None
    config: Mapping[str, str]
    """The settings in pyvenv.cfg, or what an old virtualenv has in their place."""

    @property
    def is_virtual(self) -> bool:
        return self.kind not in ("conda", "system", "embedded")


def is_environment(folder: str) -> bool:
    """Tell whether `folder` is a virtual environment or a conda prefix."""
    return (
        os.path.isfile(f"{folder}/pyvenv.cfg") or os.path.isdir(f"{folder}/conda-meta") or bool(_legacy_config(folder))
    )


def find_installation(path: str, *, files_only: bool = False) -> Installation | None:
    """Return the installation that `path` is the root or the interpreter of."""
    path = absolute(path)
    if os.path.isdir(path):
        return _read(path, None, files_only)
    if not os.path.lexists(path) or not os.path.basename(path).lower().startswith(("python", "pypy")):
        return None
    # A venv's interpreter is a link out of it, so its own place is tried before the link's target.
    if is_environment(root := _root_of(path)):
        return _read(root, path, files_only)
    return _read(_root_of(resolved(path)), path, files_only)


def base_of(installation: Installation) -> Installation | None:
    """Return the installation that a virtual environment was made from."""
    config, python = installation.config, installation.python
    home = config.get("home", "")
    candidates = [config.get("base-executable", ""), config.get("executable", "")]
    if installation.interpreter and os.path.islink(installation.interpreter):
        candidates.insert(0, resolved(installation.interpreter))
    if home:
        candidates += [f"{home}/{name}" for name in (f"python{python}", "python3", "python", "python.exe")]
    for candidate in filter(os.path.isabs, candidates):
        base = find_installation(resolved(candidate)) if os.path.isfile(candidate) else None
        if base and not base.is_virtual:
            return base
    return None


def own_site_packages(installation: Installation) -> list[str]:
    root, python = installation.root, installation.python
    if installation.kind == "embedded":
        return _distinct_folders(package_folders(root))
    libraries = [f"python{python}", f"pypy{python}"] if python else []
    if python and python.free_threaded and installation.kind == "conda":
        libraries.append(f"python{dotted(python.version[:2])}")
    folders = [f"{lib}/{name}/site-packages" for name in libraries for lib in ("lib", "lib64")]
    if installation.kind == "system" and python:
        # Debian and Fedora send pip's installs to /usr/local, and Debian renames the folder.
        local = [f"local/{folder}" for folder in folders] if root == "/usr" else []
        folders = [f"local/lib/python{python}/dist-packages", *local, "lib/python3/dist-packages", *folders]
    folders += ["Lib/site-packages", "lib/site-packages"]
    return _distinct_folders(f"{root}/{folder}" for folder in folders)


def _distinct_folders(folders: Iterable[str]) -> list[str]:
    # lib64 is often a link to lib, and Lib is lib where names ignore case.
    distinct: dict[str, str] = {}
    for folder in filter(os.path.isdir, folders):
        distinct.setdefault(resolved(folder).lower(), folder)
    return list(distinct.values())


def user_site_packages(installation: Installation, environ: Mapping[str, str]) -> list[str]:
    """Return where `pip install --user` puts packages, which hide the installation's own."""
    python = installation.python
    if python is None or environ.get("PYTHONNOUSERSITE"):
        return []
    if installation.kind == "embedded" and path_files(installation.root):
        return []
    is_on_windows = (installation.interpreter or "").lower().endswith(".exe")
    if is_on_windows:
        suffix = _WINDOWS_SUFFIXES.get(installation.arch or "", "") if python.version >= (3, 10) else ""
        variable, below, folder = "APPDATA", "Python", f"Python{str(python).replace('.', '')}{suffix}"
    elif ".framework/" in installation.root:
        variable, below, folder = "HOME", f"Library/Python/{python}", "lib/python"
    else:
        variable, below, folder = "HOME", ".local", f"lib/python{python}"
    base = environ.get("PYTHONUSERBASE")
    if not base and environ.get(variable):
        base = f"{environ[variable]}/{below}"
    site = f"{base}/{folder}/site-packages"
    return [absolute(site)] if base and os.path.isdir(site) else []


def python_named(name: str) -> Python | None:
    """Return the Python that an interpreter's or a library folder's name stands for."""
    match = _VERSIONED.fullmatch(name)
    return Python(numbers(match[1]), free_threaded=bool(match[2])) if match else None


def _root_of(interpreter: str) -> str:
    folder = os.path.dirname(interpreter)
    return os.path.dirname(folder) if os.path.basename(folder).lower() in ("bin", "scripts") else folder


def _read(root: str, interpreter: str | None, files_only: bool) -> Installation | None:
    interpreter = interpreter or _interpreter_in(root)
    kind: EnvironmentKind
    config: Mapping[str, str] = {}
    if os.path.isfile(f"{root}/pyvenv.cfg"):
        config = _read_config(f"{root}/pyvenv.cfg")
        kind, python = _creator(config), _virtual_python(root, config)
    elif os.path.isdir(f"{root}/conda-meta"):
        kind, python = "conda", _conda_python(root)
    elif config := _legacy_config(root):
        kind, python = "virtualenv", _virtual_python(root, config)
    elif is_embedded(names_in(root)):
        kind, python = "embedded", _with_patch(_windows_python(root, interpreter), f"{root}/include")
    else:
        kind, python = "system", _system_python(root, interpreter)
        if python is None:
            return None
    header = _interpreter_header(root, interpreter, config, files_only)
    if python and header:
        python = python._replace(bits=header.bits)
    arch = header.arch if header else None
    return Installation(root, kind, interpreter=interpreter, python=python, arch=arch, config=config)


def _interpreter_in(root: str) -> str | None:
    for name in _INTERPRETERS:
        if os.path.lexists(f"{root}/{name}"):
            return f"{root}/{name}"
    return None


def _creator(config: Mapping[str, str]) -> EnvironmentKind:
    if "uv" in config:
        return "uv"
    return "virtualenv" if "virtualenv" in config else "venv"


def _interpreter_header(
    root: str, interpreter: str | None, config: Mapping[str, str], files_only: bool
) -> ExecutableHeader | None:
    if interpreter is None or (files_only and not resolves_within(interpreter, root)):
        return None
    # On Windows a venv holds a launcher, which need not be built for the base Python's processor.
    home = config.get("home", "")
    if not files_only and os.path.isabs(home) and (header := read_header(f"{home}/python.exe")):
        return header
    return read_header(interpreter)


def _read_config(path: str) -> dict[str, str]:
    pairs = (line.partition("=") for line in read_text(path).splitlines())
    return {key.strip().lower(): value.strip() for key, equals, value in pairs if equals}


def _legacy_config(root: str) -> dict[str, str]:
    """Return what pyvenv.cfg would say for a virtualenv older than 20, which writes none."""
    for library in (f"{root}/Lib", *(f"{root}/lib/{name}" for name in _libraries(root))):
        if prefix := read_text(f"{library}/orig-prefix.txt").strip():
            isolated = os.path.exists(f"{library}/no-global-site-packages.txt")
            home = prefix if library.endswith("/Lib") else f"{prefix}/bin"
            return {"home": home, "include-system-site-packages": str(not isolated)}
    return {}


def _libraries(root: str) -> dict[str, Python]:
    """Return the lib/pythonX.Y folders, oldest first. Links are left out: conda has python3.1 stand for python3.11."""
    named = {name: python_named(name) for name in names_in(f"{root}/lib") if name.startswith("py")}
    folders = [(python, name) for name, python in named.items() if python and not os.path.islink(f"{root}/lib/{name}")]
    return {name: python for python, name in sorted(folders)}


def _virtual_python(root: str, config: Mapping[str, str]) -> Python | None:
    version = parse_numbers(config.get("version_info") or config.get("version", ""))
    libraries = list(_libraries(root).values())
    if version is None or len(version) < 2:
        return libraries[-1] if libraries else _windows_python(f"{root}/Scripts", None)
    if matching := [python for python in libraries if python.version == version[:2]]:
        return matching[-1]._replace(version=version[:3])
    base = re.split(r"[\\/]", config.get("base-executable") or config.get("executable", ""))[-1]
    named = filter(None, map(python_named, [base, *names_in(f"{root}/Scripts")]))
    free_threaded = "+freethreaded" in config.get("home", "") or any(python.free_threaded for python in named)
    return Python(version[:3], free_threaded=free_threaded)


def _conda_python(root: str) -> Python | None:
    record = read_records(root).get("python")
    version = parse_numbers(record.version) if record else None
    if record is None or version is None or len(version) < 2:
        libraries = list(_libraries(root).values())
        return libraries[-1] if libraries else _windows_python(root, None)
    return Python(version[:3], free_threaded=bool(re.search(r"cp3[0-9]+t", record.build)))


def _system_python(root: str, interpreter: str | None) -> Python | None:
    if os.path.isfile(f"{root}/Lib/os.py"):
        return _with_patch(_windows_python(root, interpreter), f"{root}/include")
    # One prefix such as /usr can hold several Pythons, so the interpreter's real name decides.
    python = python_named(os.path.basename(resolved(interpreter))) if interpreter else None
    candidates = [python] if python else list(_libraries(root).values())
    for python in reversed(candidates):
        libraries = (f"lib/python{python}", f"lib64/python{python}", f"lib/pypy{python}")
        if any(os.path.isfile(f"{root}/{library}/os.py") for library in libraries):
            pymalloc = "m" if python.version < (3, 8) else ""
            return _with_patch(python, f"{root}/include/python{python}{pymalloc}")
    return None


def _windows_python(folder: str, interpreter: str | None) -> Python | None:
    """Tell the version from pythonXY.dll, .zip or ._pth. A free-threaded build can share the ordinary one's folder."""
    if python := python_named(os.path.basename(interpreter or "")):
        return python
    files = (_VERSIONED_ON_WINDOWS.fullmatch(name.lower()) for name in names_in(folder))
    pythons = [Python((int(file[1]), int(file[2])), free_threaded=bool(file[3])) for file in files if file]
    return min(pythons, default=None)


def _with_patch(python: Python | None, headers: str) -> Python | None:
    match = re.search(r'#define\s+PY_VERSION\s+"([^"]+)"', read_text(f"{headers}/patchlevel.h"))
    version = parse_numbers(match[1]) if match else None
    if python and version and version[:2] == python.version:
        return python._replace(version=version[:3])
    return python
