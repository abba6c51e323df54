"""Where each system keeps a program's files for one user. The variables are handed in, so no library is used."""

import sys
from collections.abc import Mapping
from typing import Literal

from torchready.model.paths import root_of

_UNDER_HOME = {"CACHE": ("Library/Caches", ".cache"), "DATA": ("Library/Application Support", ".local/share")}


def user_folder(kind: Literal["CACHE", "DATA"], environ: Mapping[str, str], default_home: str) -> str:
    """torchready's own, which need not exist."""
    place = environ.get(f"XDG_{kind}_HOME", "")
    if not (place.startswith("/") or root_of(place.replace("\\", "/"))):
        on_a_mac, elsewhere = _UNDER_HOME[kind]
        if sys.platform == "win32":
            place = environ.get("LOCALAPPDATA") or f"{environ.get('USERPROFILE') or default_home}/AppData/Local"
        else:
            place = f"{environ.get('HOME') or default_home}/{on_a_mac if sys.platform == 'darwin' else elsewhere}"
    return f"{place.rstrip('/')}/torchready"
