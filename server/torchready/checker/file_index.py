"""Finds the route files that have some property, or just the first of them, without a walk through the project."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from torchready.project.project import Project


class FileIndex(NamedTuple):
    """An immutable mapping from tags to the route files that have them, in the project's order.

    A set of files is an integer with one bit for each position, so it is cheap to copy and to take the first from.
    """

    positions: Mapping[str, int] = {}
    paths: Sequence[str] = ()
    """The file at each position."""
    tags_by_file: Mapping[str, frozenset[Hashable]] = {}
    files_by_tag: Mapping[Hashable, int] = {}

    @classmethod
    def empty(cls, project: Project) -> "FileIndex":
        return cls(project.lookups.positions, list(project.lookups.positions))

    def is_for(self, project: Project) -> bool:
        """Tell whether a project still has the files that this index numbers, as it does after any mere edit."""
        return self.positions is project.lookups.positions

    def updated(self, tags_by_file: Mapping[str, frozenset[Hashable]]) -> "FileIndex":
        """Return an index in which some files have these tags in place of their earlier ones."""
        changed: dict[Hashable, int] = {}
        for path, tags in tags_by_file.items():
            for tag in tags ^ self.tags_by_file.get(path, frozenset()):
                files = changed.get(tag, self.files_by_tag.get(tag, 0))
                changed[tag] = files ^ (1 << self.positions[path])
        if not changed:
            return self
        return self._replace(
            tags_by_file={**self.tags_by_file, **tags_by_file}, files_by_tag={**self.files_by_tag, **changed}
        )

    def files_with(self, tags: Iterable[Hashable]) -> set[str]:
        paths = set()
        for tag in tags:
            files = self.files_by_tag.get(tag, 0)
            while files:
                paths.add(self._first(files))
                files &= files - 1
        return paths

    def first_files(self) -> set[str]:
        """Return the first file for each tag."""
        return {self._first(files) for files in self.files_by_tag.values() if files}

    def _first(self, files: int) -> str:
        lowest_bit = files & -files
        return self.paths[lowest_bit.bit_length() - 1]
