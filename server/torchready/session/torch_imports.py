"""Whether a workspace's scripts import torch, for a project whose files do not list it."""

import re
from collections.abc import Collection, Sequence

from torchready.matrix.matrix import Matrix
from torchready.model.paths import is_notebook
from torchready.project.files import Unreadable
from torchready.session.script_texts import LARGEST_NOTEBOOK, Documents
from torchready.system.workspace.disk import Stamp, read_stamped, stamp

_IMPORT = rb"[ \t]*(?:from[ \t]+(\w+)[\w.]*[ \t]+import\b|import[ \t]+([\w., \t]{1,500}))"
_IN_SOURCE = rb"(?:\A(?:\xef\xbb\xbf)?|[\r\n;]|try:)" + _IMPORT
_IN_JSON = rb'(?:(?<!\\)"|\\n|;|try:)' + _IMPORT


class TorchImports:
    def __init__(self) -> None:
        self._importing: set[str] = set()
        self._stamps: dict[str, Stamp] = {}

    @property
    def found(self) -> bool:
        return bool(self._importing)

    def in_order(self, paths: Sequence[str]) -> list[str]:
        """One script that imports torch is enough, so the one that did last time comes first."""
        return sorted(paths, key=lambda path: path not in self._importing)

    def look_at(self, path: str, opened: Documents | None, matrix: Matrix) -> None:
        """`opened` is the text in an editor."""
        if opened is None and path in self._stamps and self._stamps[path] == stamp(path):
            return
        self._importing.discard(path)
        self._stamps.pop(path, None)
        if opened is not None:
            data, is_json = "\n".join(one.text for one in opened).encode(errors="replace"), False
        else:
            try:
                self._stamps[path], data = read_stamped(path, LARGEST_NOTEBOOK)
            except Unreadable:
                return
            is_json = is_notebook(path)
        if any(_needs_torch(module, matrix) for module in _imported(data, _IN_JSON if is_json else _IN_SOURCE)):
            self._importing.add(path)

    def keep_only(self, paths: Collection[str]) -> None:
        self._importing.intersection_update(paths)
        self._stamps = {path: known for path, known in self._stamps.items() if path in paths}


def _imported(data: bytes, pattern: bytes) -> set[str]:
    clauses = (clause for found in re.findall(pattern, data) for clause in b"".join(found).split(b","))
    return {re.split(r"[. \t]", clause.decode().strip())[0] for clause in clauses}


def _needs_torch(module: str, matrix: Matrix) -> bool:
    """Most modules are named as their package is, as `pytorch_lightning` and `ultralytics` are."""
    package = module.replace("_", "-")
    return package in matrix.family or bool(matrix.packages.pulled_in_by(package, ()))
