"""The Jupyter kernel that a notebook names, and the Python that it starts."""

import os
import re
from collections.abc import Mapping

from torchready.model.machine import System
from torchready.system.fs import absolute, read_text, search_path

_TAIL = 1 << 14


def kernel_name(notebook: str) -> str | None:
    """Read a notebook's kernel from the end of the file, or else its start. The outputs between can be huge."""
    try:
        if not os.path.isfile(notebook):
            return None
        with open(notebook, "rb") as file:
            head = file.read(_TAIL)
            file.seek(max(0, os.path.getsize(notebook) - _TAIL))
            text = file.read() + head
    except OSError:
        return None
    match = re.search(rb'"kernelspec"\s*:\s*\{[^{}]*?"name"\s*:\s*"([A-Za-z0-9][\w.-]*)"', text)
    return match[1].decode().lower() if match else None


def kernel_python(name: str, environment: str, system: System, environ: Mapping[str, str]) -> str | None:
    """Return a kernel's Python. Return None if it is not registered, or starts whichever Python runs Jupyter."""
    import json

    for folder in _data_folders(environment, system, environ):
        if text := read_text(f"{folder}/kernels/{name}/kernel.json"):
            try:
                program = json.loads(text)["argv"][0]
            except (ValueError, LookupError, TypeError, RecursionError):
                return None
            is_python = isinstance(program, str) and os.path.basename(program).lower().startswith("python")
            return absolute(program) if is_python and os.path.isabs(program) else None
    return None


def _data_folders(environment: str, system: System, environ: Mapping[str, str]) -> list[str]:
    """Return Jupyter's data folders, in the order that it has within a virtual environment."""
    home = environ.get("HOME", "")
    shared = ["/usr/local/share/jupyter", "/usr/share/jupyter"]
    if system == "windows":
        of_user, shared = f"{environ.get('APPDATA', '')}/jupyter", [f"{environ.get('PROGRAMDATA', '')}/jupyter"]
    elif system == "macos":
        of_user = f"{home}/Library/Jupyter"
    else:
        data_home = environ.get("XDG_DATA_HOME") or f"{home}/.local/share"
        of_user = f"{data_home}/jupyter"
    named = search_path(environ.get("JUPYTER_PATH", ""))
    return [*named, f"{environment}/share/jupyter", environ.get("JUPYTER_DATA_DIR") or of_user, *shared]
