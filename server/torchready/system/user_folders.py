"""Where each system keeps a program's files for one user. The variables are handed in, so no library is used."""

import sys
from collections.abc import Mapping
from typing import Literal

from torchready.model.paths import root_of

_UNDER_HOME = {"CACHE": ("Library/Caches", ".cache"), "DATA": ("Library/Application Support", ".local/share")}


def user_folder(kind: Literal["CACHE", "DATA"], environ: Mapping[str, str], default_home: str) -> str:
    """Return torchready's own folder of that kind, which need not exist."""
    return f"{_base_folder(kind, environ, default_home).rstrip('/')}/torchready"


def _base_folder(kind: str, environ: Mapping[str, str], default_home: str) -> str:
    named = environ.get(f"XDG_{kind}_HOME", "")
    if named.startswith("/") or root_of(named.replace("\\", "/")):
        return named
    if sys.platform == "win32":
        profile = environ.get("USERPROFILE") or default_home
        return environ.get("LOCALAPPDATA") or f"{profile}/AppData/Local"
    home = environ.get("HOME") or default_home
    on_a_mac, elsewhere = _UNDER_HOME[kind]
    return f"{home}/{on_a_mac if sys.platform == 'darwin' else elsewhere}"
