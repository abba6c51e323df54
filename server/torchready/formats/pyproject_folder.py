"""What the reader of a pyproject.toml is told about the files around it."""

from collections.abc import Collection
from typing import NamedTuple

from torchready.model.text import Document

TELLING_FILES = ("uv.lock", "uv.toml", "poetry.lock", "pdm.lock", "setup.py")
"""The files beside a pyproject.toml that show how it is installed."""


class PyprojectFolder(NamedTuple):
    """What surrounds a pyproject.toml, as far as that bears on how it is read."""

    names: Collection[str] = ()
    """Those of the TELLING_FILES that lie beside it."""
    workspace: Document | None = None
    """The pyproject.toml of the uv workspace that it is a member of."""
    uses_uv: bool = False
    """Whether uv made the environment."""
