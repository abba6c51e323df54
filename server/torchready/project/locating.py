"""The files and folders that the paths in one install stand for."""

from collections.abc import Sequence
from itertools import takewhile

from torchready.formats.registry import FORMATS, Kind
from torchready.model.paths import ancestors, is_within, joined, name_of, parent
from torchready.model.requirement import Manifest
from torchready.model.text import Document
from torchready.project.files import is_listed, try_read
from torchready.project.reading import ReaderContext, uv_workspace

_PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
_UV_FILES = ("uv.toml", "pyproject.toml")
_UV_FILES_IN_IMAGE = ("/root/.config/uv/uv.toml", "/etc/uv/uv.toml")
_MOST_GUESSED_PARTS = 4


class Locator:
    """Finds what the paths in one install mean. `includers` are the files that lead to a path, the root first."""

    def __init__(self, root: Manifest, kind: Kind, context: ReaderContext) -> None:
        self._root = root
        self._context = context
        self._guesses_paths = FORMATS[kind].guesses_paths

    @property
    def may_be_cloned(self) -> bool:
        """Whether a file that no COPY explains may come from a repository that the image clones."""
        return self._root.copies is not None and self._root.copies.has_clone

    def joined(self, folder: str, path: str) -> str:
        return self._context.files.spelled(joined(folder, path))

    def file(self, location: str, includers: tuple[str, ...]) -> str | None:
        """Return the file at `location`. For a command's `/app/gpu/deps.txt`, that may be the project's deps.txt."""
        if not self._guesses_paths or len(includers) > 1:
            return self.joined(parent(includers[-1]), location)
        if copied := self._copied_to(location):
            return copied
        if self.may_be_cloned:
            return None
        # In a batch file, %~dp0 is the file's own folder.
        parts = location.removeprefix("%~dp0").split("/")
        endings = ["/".join(parts[start:]) for start in range(len(parts)) if parts[start]][-_MOST_GUESSED_PARTS:]
        return self._first_that_exists(endings if self._root.copies else [location, *endings])

    def project_folders(self, location: str, includers: tuple[str, ...]) -> list[str]:
        """Return the folders that `pip install location` may mean, the likeliest first."""
        copied = [parent(path) for name in _PROJECT_FILES if (path := self._copied_to(f"{location}/{name}"))]
        if copied or self.may_be_cloned:
            return copied
        # pip takes such a path from the current folder, which is usually the project's.
        folder = parent(includers[-1])
        bases = self._working_folders() if len(includers) == 1 else [folder]
        return list(dict.fromkeys(self.joined(base, location) for base in (*bases, parent(folder))))

    def uv_files(self, project: Manifest) -> list[Document]:
        """Return the files in which uv looks for settings, nearest first, when it installs `project`."""
        documents = [try_read(self._context.files, path) for path in self._uv_paths(project) if path]
        return [document for document in documents if document and _may_have_uv_settings(document)]

    def _uv_paths(self, project: Manifest) -> Sequence[str | None]:
        if config_file := self._root.uv_variables.get("UV_CONFIG_FILE"):
            return [self.file(config_file, (self._root.path,))]
        if self._root.copies and not project.locks:
            in_image = [joined(folder, name) for folder in _up_to(self._root.copies.folder, "/") for name in _UV_FILES]
            return [self._copied_to(path) for path in (*in_image, *_UV_FILES_IN_IMAGE)]

        start = parent(project.path)
        if project.locks and (workspace := uv_workspace(start, self._context)):
            start = parent(workspace.path)
        return [
            joined(folder, name)
            for folder in _up_to(start, self._context.folder)
            for name in _UV_FILES
            if is_listed(self._context.files, folder, name)
        ]

    def _working_folders(self) -> list[str]:
        """Return the folders in which the install may run, the likeliest first."""
        folder = parent(self._root.path)
        return _up_to(folder, self._context.folder) if self._guesses_paths else [folder]

    def _copied_to(self, location: str) -> str | None:
        """Return the project's file that an image has at `location`."""
        if self._root.copies is None:
            return None
        return self._first_that_exists(self._root.copies.origins(location))

    def _first_that_exists(self, locations: Sequence[str]) -> str | None:
        for location in locations:
            for folder in self._working_folders():
                path = self.joined(folder, location)
                if is_listed(self._context.files, parent(path), name_of(path)):
                    return path
        return None


def _may_have_uv_settings(document: Document) -> bool:
    return name_of(document.path) != "pyproject.toml" or "uv" in document.text


def _up_to(folder: str, top: str) -> list[str]:
    """Return `folder`, and the folders above it that are within `top`."""
    return [folder, *takewhile(lambda above: is_within(above, top), ancestors(folder))]
