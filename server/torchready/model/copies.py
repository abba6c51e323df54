"""Which files of a build context an image holds, and where."""

import posixpath
from fnmatch import fnmatchcase
from typing import NamedTuple

from torchready.model.paths import is_within, joined, name_of, parent, relative


class CopiedFiles(NamedTuple):
    """What the COPY instructions and the mounts of a Dockerfile have put in reach of one command."""

    folder: str = "/"
    """The working directory."""
    pairs: tuple[tuple[str, str], ...] = ()
    """A source in the build context and its absolute destination, the latest first."""
    has_clone: bool = False
    """A repository was cloned into the image, so a file that no COPY explains may be another project's."""

    def entered(self, folder: str) -> "CopiedFiles":
        return self._replace(folder=joined(self.folder, folder))

    def with_copy(self, source: str, destination: str) -> "CopiedFiles":
        pair = posixpath.normpath(source.lstrip("/")), joined(self.folder, destination)
        return self._replace(pairs=(pair, *self.pairs))

    def origins(self, path: str) -> list[str]:
        """Return where in the build context a file may come from. Only the context shows which source is a folder."""
        path = joined(self.folder, path)
        origins = []
        for source, destination in self.pairs:
            if path == destination:
                origins.append(source)
            elif parent(path) == destination and fnmatchcase(name_of(path), name_of(source)):
                origins.append(posixpath.join(posixpath.dirname(source), name_of(path)))
            elif is_within(path, destination):
                origins.append(posixpath.join(source, relative(path, destination)))
        return origins
