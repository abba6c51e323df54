"""Patterns in .gitignore's syntax, for that file and for the `exclude` setting."""

import re
from collections.abc import Callable, Iterable

_WILD = re.compile(r"\[[^\]]*\]|\\.?|[*?/!]")


class IgnorePatterns:
    """The patterns of one file, which speak of the paths below its folder."""

    def __init__(self, folder: str, lines: Iterable[str]) -> None:
        self._prefix = folder.rstrip("/") + "/"
        kept = [line.rstrip() for line in lines if line.strip() and not line.startswith("#")]
        self._lines = [(max(_WILD.split(line), key=len), line) for line in reversed(kept)]
        """Last first, each with its longest literal part."""
        self._compiled: dict[str, Callable[[str], bool]] = {}

    def verdict(self, path: str, *, is_folder: bool) -> bool | None:
        """Tell whether a path is left out. Return None when no pattern speaks of it."""
        if not path.startswith(self._prefix):
            return None
        inner = path.removeprefix(self._prefix)
        if is_folder:
            inner += "/"
        # Compiling a whole .gitignore costs more than a check, and few of its lines share a word with any path.
        for word, line in self._lines:
            if word in inner and self._matcher(line)(inner):
                return not line.startswith("!")
        return None

    def _matcher(self, line: str) -> Callable[[str], bool]:
        if line not in self._compiled:
            from pathspec import GitIgnoreSpec

            try:
                self._compiled[line] = GitIgnoreSpec.from_lines([line.removeprefix("!")]).match_file
            except (ValueError, re.error):
                self._compiled[line] = lambda _path: False
        return self._compiled[line]
