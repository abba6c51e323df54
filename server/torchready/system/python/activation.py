"""The variables that make a terminal run an environment's Python, as its activation script would set them."""

import os
from collections.abc import MutableMapping
from typing import NamedTuple

from torchready.model.environment import Environment
from torchready.model.paths import parent

_ADDED_TO_PATH = "TORCHREADY_ADDED_TO_PATH"
_SHARED_PREFIXES = ("/", "/usr", "/usr/local", "/opt/homebrew", "/opt/local")
"""Putting the programs of one of these first would also change which git, node and the rest a terminal runs."""
_CONDA_ON_WINDOWS = ("", "/Library/mingw-w64/bin", "/Library/usr/bin", "/Library/bin", "/Scripts", "/bin")


class Activation(NamedTuple):
    """The changes to a terminal's variables, in the system's own spelling of paths."""

    path_prefix: str
    """What goes in front of PATH. It ends with the separator."""
    variables: dict[str, str]


def activation_of(environment: Environment, *, on_windows: bool = os.name == "nt") -> Activation | None:
    """Return the activation, or None where PATH cannot lead to the environment, or only with other programs too."""
    slash, separator = ("\\", ";") if on_windows else ("/", ":")
    folders = _program_folders(environment, on_windows)
    if not folders or separator in environment.root:
        return None
    prefix = "".join(folder.replace("/", slash) + separator for folder in folders)
    variables = {_ADDED_TO_PATH: prefix}
    if environment.kind not in ("system", "embedded"):
        name = "CONDA_PREFIX" if environment.kind == "conda" else "VIRTUAL_ENV"
        variables[name] = environment.root.replace("/", slash)
    return Activation(prefix, variables)


def _program_folders(environment: Environment, on_windows: bool) -> list[str]:
    root, interpreter = environment.root, environment.interpreter
    if interpreter is None:
        return []
    if environment.kind in ("system", "embedded") and on_windows:
        return [root, f"{root}/Scripts"]
    if environment.kind == "system" and root in _SHARED_PREFIXES:
        return []
    if environment.kind == "conda" and on_windows:
        return [root + folder for folder in _CONDA_ON_WINDOWS]
    return [parent(interpreter)]


def deactivate(environ: MutableMapping[str, str]) -> None:
    """Undo an activation of ours. One that the user has made is left as it is."""
    prefix = environ.pop(_ADDED_TO_PATH, None)
    if not prefix:
        return
    environ["PATH"] = environ.get("PATH", "").replace(prefix, "", 1)
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if environ.get(name) and prefix.startswith(environ[name]):
            del environ[name]
