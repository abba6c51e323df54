"""The files and folders that the paths in one install stand for."""

from collections.abc import Sequence

from torchready.formats.registry import Kind
from torchready.model.paths import is_within, joined, name_of, parent
from torchready.model.requirement import Manifest
from torchready.model.text import Document
from torchready.project.files import is_listed, try_read
from torchready.project.reading import ReaderContext, uv_workspace

_PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
_UV_FILES = ("uv.toml", "pyproject.toml")
_UV_FILES_IN_IMAGE = ("/root/.config/uv/uv.toml", "/etc/uv/uv.toml")


class Locator:
    """In its methods, `includers` are the files that lead to a path, the root first."""

    def __init__(self, root: Manifest, kind: Kind, context: ReaderContext) -> None:
        self._root = root
        self._context = context
        # A command's paths start from a folder that cannot be known.
        self._guesses_paths = kind in ("dockerfile", "shell", "prose", "notebook")

    def joined(self, folder: str, path: str) -> str:
        return self._context.files.spelled(joined(folder, path))

    def file(self, location: str, includers: tuple[str, ...]) -> str | None:
        if not self._guesses_paths or len(includers) > 1:
            return self.joined(parent(includers[-1]), location)
        if (copied := self._copied(location)) or self.may_be_cloned:
            return copied
        parts = location.removeprefix("%~dp0").split("/")
        tails = ["/".join(parts[start:]) for start in range(len(parts)) if parts[start]]
        return self._first_that_exists(tails[-4:] if self._root.copies else [location, *tails[-4:]])

    def project_folders(self, location: str, includers: tuple[str, ...]) -> list[str]:
        """The likeliest first."""
        copied = [parent(path) for name in _PROJECT_FILES if (path := self._copied(f"{location}/{name}"))]
        if copied or self.may_be_cloned:
            return copied
        # pip takes such a path from the current folder, which is usually the project's.
        bases = self._bases() if len(includers) == 1 else [parent(includers[-1])]
        return list(dict.fromkeys(self.joined(base, location) for base in (*bases, parent(parent(includers[-1])))))

    @property
    def may_be_cloned(self) -> bool:
        return self._root.copies is not None and self._root.copies.has_clone

    def uv_files(self, project: Manifest) -> list[Document]:
        """Those in which uv looks for a project's settings, nearest first. `project` is what it installs."""
        context, copies = self._context, self._root.copies
        if named := self._root.uv_variables.get("UV_CONFIG_FILE"):
            paths = [self.file(named, (self._root.path,))]
        elif copies and not project.locks:
            places = [joined(folder, name) for folder in _up_to(copies.folder, "/") for name in _UV_FILES]
            paths = [self._copied(place) for place in (*places, *_UV_FILES_IN_IMAGE)]
        else:
            workspace = uv_workspace(parent(project.path), context) if project.locks else None
            folders = _up_to(parent(workspace.source.path if workspace else project.path), context.folder)
            paths = [joined(folder, name) for folder in folders for name in _UV_FILES if self._holds(folder, name)]
        documents = filter(None, (try_read(context.files, path) for path in paths if path))
        return [one for one in documents if name_of(one.path) != "pyproject.toml" or "uv" in one.text]

    def _bases(self) -> list[str]:
        folder = parent(self._root.path)
        return _up_to(folder, self._context.folder) if self._guesses_paths else [folder]

    def _copied(self, location: str) -> str | None:
        """The project's file that an image has at `location`."""
        return self._first_that_exists(self._root.copies.origins(location)) if self._root.copies else None

    def _first_that_exists(self, locations: Sequence[str]) -> str | None:
        paths = (self.joined(base, location) for location in locations for base in self._bases())
        return next((path for path in paths if self._holds(parent(path), name_of(path))), None)

    def _holds(self, folder: str, name: str) -> bool:
        return is_listed(self._context.files, folder, name)


def _up_to(folder: str, top: str) -> list[str]:
    """`folder`, and those above it that are within `top`."""
    folders = [folder]
    while parent(folders[-1]) != folders[-1] and is_within(parent(folders[-1]), top):
        folders.append(parent(folders[-1]))
    return folders
