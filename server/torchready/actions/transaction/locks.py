"""Finds what uv has copied from the user's own configuration into a project's lock."""

import os
import re

from torchready.actions.transaction.project_files import content_of
from torchready.model.urls import host_and_path
from torchready.system.fs import read_text

_REGISTRY = re.compile(r'\bregistry = "([^"]*)"')
_OPTIONS = re.compile(r"(?ms)^\[options\]\s*$(.*?)(?=^\[|\Z)")
_PYPI = re.compile(r"https://pypi\.\w+/simple/?")


def users_settings_in(lock: str, old: bytes | None, folder: str) -> list[str]:
    """The indexes and options in the new lock that neither the old one nor the project's settings name."""
    new = (content_of(lock) or b"").decode("utf-8", "replace")
    folders = dict.fromkeys([folder, os.path.dirname(lock)])
    settings = [read_text(f"{one}/{name}") for one in folders for name in ("pyproject.toml", "uv.toml")]
    known = "\n".join([(old or b"").decode("utf-8", "replace"), *settings])
    # uv writes an address without its password, and a folder relative to the lock.
    indexes = [address for address in _REGISTRY.findall(new) if not _PYPI.fullmatch(address)]
    names = ["".join(host_and_path(address)).rstrip("/") for address in dict.fromkeys(indexes)]
    options = _OPTIONS.search(new)
    # The lock's `resolution-mode` is the setting `resolution`, and `exclude-newer-span` comes of `exclude-newer`.
    names += re.findall(r"(?m)^([\w-]+?)(?:-mode|-span)? =", options[1]) if options else []
    return [name for name in names if name.lower() not in known.lower()]
