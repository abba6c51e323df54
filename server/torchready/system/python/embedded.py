"""Windows' embeddable Python, which applications such as ComfyUI bundle, and the projects that it belongs to.

It keeps the standard library in a zip file, and a `._pth` file beside its python.exe gives its whole import path.
"""

import os
import re
from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

from torchready.model.paths import ancestors, is_within, joined, name_of
from torchready.system.fs import names_in, read_text

_MARK = r"(?i)python(3[0-9]+t?)?\._pth|python3[0-9]+t?\.zip"
# Only an application's own Python has one of the first three names.
_TELLING_FOLDERS = ("python_embeded", "python_embedded", "python_embed")
_USUAL_FOLDERS = (*_TELLING_FOLDERS, "python", "runtime", "system/python")
_LAUNCHER_SUFFIXES = (".bat", ".cmd", ".ps1")
_MOST_LAUNCHERS = 30
# Enough to get from a folder in ComfyUI/custom_nodes/NAME to the one that holds ComfyUI.
_MOST_LEVELS_UP = 5


class PathFile(NamedTuple):
    """What a `._pth` file says."""

    path: str
    folders: tuple[str, ...]
    imports_site: bool


def is_embedded(names: Collection[str]) -> bool:
    """Tell by the names in a folder whether it is an embedded Python. Some applications delete the `._pth` file."""
    return "python.exe" in names and any(re.fullmatch(_MARK, name) for name in names)


def path_files(root: str) -> list[str]:
    """Return a Python's `._pth` files in its own order: the one named after its DLL comes before python._pth."""
    names = [name for name in names_in(root) if re.fullmatch(_MARK, name) and name.lower().endswith("._pth")]
    return [f"{root}/{name}" for name in sorted(names, key=len, reverse=True)]


def read_path_file(root: str) -> PathFile | None:
    paths = path_files(root)
    if not paths:
        return None
    lines = [line.partition("#")[0].strip() for line in read_text(paths[0]).splitlines()]
    folders = [joined(root, line) for line in lines if line and not line.startswith("import ")]
    return PathFile(paths[0], tuple(folders), imports_site="import site" in lines)


def package_folders(root: str) -> list[str]:
    """Return the folders on the import path that installers have put packages in, or would."""
    path_file = read_path_file(root)
    folders = list(path_file.folders) if path_file else []
    if path_file is None or path_file.imports_site:
        folders += [root, f"{root}/Lib/site-packages", f"{root}/lib/site-packages"]
    return [folder for folder in folders if _holds_packages(folder)]


def _holds_packages(folder: str) -> bool:
    return name_of(folder).lower() == "site-packages" or any(name.endswith(".dist-info") for name in names_in(folder))


def places_in(folder: str) -> list[str]:
    """Return where an application in a folder usually keeps its Python."""
    return [joined(folder, name) for name in _USUAL_FOLDERS]


def bundles_above(folder: str) -> list[str]:
    """Return the folders that may hold both an application which `folder` is part of, and its Python."""
    return list(islice(ancestors(folder), _MOST_LEVELS_UP))


def embedded_in(folder: str) -> Iterator[str]:
    """Yield the embedded Pythons that lie in a folder, such as `runtime` or `python-3.10.9-embed-amd64`."""
    named_for_python = [joined(folder, name) for name in sorted(names_in(folder)) if name.lower().startswith("py")]
    return filter(_is_embedded_at, dict.fromkeys([*places_in(folder), *named_for_python, folder]))


def embedded_beside(folder: str) -> Iterator[str]:
    """Yield the embedded Pythons that are bundled with an application which `folder` is, or is part of."""
    application = folder
    for bundle in bundles_above(folder):
        for root in filter(_is_embedded_at, places_in(bundle)):
            if _runs(root, application, bundle):
                yield root
        application = bundle


def _is_embedded_at(root: str) -> bool:
    return os.path.isfile(f"{root}/python.exe") and is_embedded(names_in(root))


def _runs(root: str, application: str, bundle: str) -> bool:
    """Tell whether an embedded Python is there for a folder beside it, and not for another."""
    path_file = read_path_file(root)
    on_path = [folder for folder in path_file.folders if not is_within(folder, root)] if path_file else []
    if any(is_within(folder.lower(), application.lower()) for folder in on_path):
        return True
    if _is_launched(name_of(application), name_of(root), bundle):
        return True
    if on_path or name_of(root) not in _TELLING_FOLDERS:
        return False
    # As Fooocus_win64 is named for Fooocus.
    if name_of(bundle).lower().startswith(name_of(application).lower()):
        return True
    visible = [joined(bundle, name) for name in names_in(bundle) if not name.startswith(".")]
    return set(filter(os.path.isdir, visible)) == {root, application}


def _is_launched(application: str, python: str, bundle: str) -> bool:
    r"""Tell whether the bundle's scripts name both folders, as `python_embeded\python.exe Fooocus\launch.py` does."""
    launchers = sorted(name for name in names_in(bundle) if name.lower().endswith(_LAUNCHER_SUFFIXES))
    text = "\n".join(read_text(joined(bundle, name)) for name in launchers[:_MOST_LAUNCHERS])
    # In a batch file, %~dp0 is its own folder with a backslash.
    text = text.replace("%~dp0", "\\")
    return _names_folder(text, application) and _names_folder(text, python)


def _names_folder(text: str, name: str) -> bool:
    """Tell whether a name stands in a script as part of a path or after `cd`, and not as a mere word."""
    name = re.escape(name)
    pattern = rf'(?<![\w.-]){name}[\\/]|(?:[\\/]|\bcd (?:/d )?"?){name}(?![\w.-])'
    return re.search(pattern, text, re.IGNORECASE) is not None
