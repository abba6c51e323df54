"""The Jupyter kernel that a notebook names, and the Python that it starts."""

import os
import re
from collections.abc import Mapping

from torchready.model.machine import System
from torchready.system.fs import absolute, read_text, search_path

_TAIL = 1 << 14


def kernel_name(notebook: str) -> str | None:
    """From the end of the file, where Jupyter keeps the metadata, or else its start. Outputs can be huge."""
    try:
        if not os.path.isfile(notebook):
            return None
        with open(notebook, "rb") as file:
            head = file.read(_TAIL)
            file.seek(max(0, os.path.getsize(notebook) - _TAIL))
            text = file.read() + head
    except OSError:
        return None
    found = re.search(rb'"kernelspec"\s*:\s*\{[^{}]*?"name"\s*:\s*"([A-Za-z0-9][\w.-]*)"', text)
    return found[1].decode().lower() if found else None


def kernel_python(name: str, environment: str, system: System, environ: Mapping[str, str]) -> str | None:
    """None where the kernel is not registered, or starts whichever Python runs Jupyter."""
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
    """In Jupyter's order, as it is within a virtual environment."""
    home = environ.get("HOME", "")
    if system == "windows":
        own, shared = f"{environ.get('APPDATA', '')}/jupyter", [f"{environ.get('PROGRAMDATA', '')}/jupyter"]
    else:
        data = f"{home}/Library/Jupyter" if system == "macos" else None
        own = data or f"{environ.get('XDG_DATA_HOME') or f'{home}/.local/share'}/jupyter"
        shared = ["/usr/local/share/jupyter", "/usr/share/jupyter"]
    named = search_path(environ.get("JUPYTER_PATH", ""))
    return [*named, f"{environment}/share/jupyter", environ.get("JUPYTER_DATA_DIR") or own, *shared]
