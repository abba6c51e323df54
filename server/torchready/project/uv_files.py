"""The files of a project that may hold uv's settings. None is parsed here, as most projects have no such file."""

from collections.abc import Iterable

from torchready.model.paths import is_within, name_of, parent
from torchready.model.text import Document
from torchready.project.files import optional
from torchready.project.reading import Shelf


def uv_files_from(folder: str, shelf: Shelf) -> list[Document]:
    """From `folder` up to the top of the workspace, with uv.toml before the pyproject.toml beside it."""
    folders = [folder]
    while folders[-1] != shelf.folder and is_within(folders[-1], shelf.folder):
        folders.append(parent(folders[-1]))
    paths = []
    for one in folders:
        names = shelf.files.names_in(one) or ()
        paths += [f"{one.rstrip('/')}/{name}" for name in ("uv.toml", "pyproject.toml") if name in names]
    return uv_files_among(paths, shelf)


def uv_files_among(paths: Iterable[str | None], shelf: Shelf) -> list[Document]:
    documents = filter(None, (optional(shelf.files, path) for path in paths if path))
    return [one for one in documents if name_of(one.path) != "pyproject.toml" or "uv" in one.text]
