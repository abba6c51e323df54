"""The texts of a workspace's scripts and notebooks. Only those in which something may be found are kept."""

import json
from collections.abc import Collection

from torchready.model.paths import is_notebook
from torchready.model.text import Document, Span
from torchready.project.names import is_launcher, is_test
from torchready.scripts.compiling import compiling_spans, may_compile
from torchready.scripts.relevance import may_lack_a_guard, may_matter
from torchready.system.workspace.disk import LARGEST_FILE, Stamp, document_of, read_stamped, stamp

LARGEST_NOTEBOOK = 20 * LARGEST_FILE
"""Outputs, which are not parsed, make up most of a notebook."""

Documents = tuple[Document, ...]
"""A file, or the cells of a notebook that is open in an editor."""


def may_install(path: str, data: bytes) -> bool:
    """Whether a notebook may run an installer, or a script declare its dependencies or launch one."""
    if is_notebook(path):
        return b" install " in data and (b"orch" in data or b" -r " in data)
    if b"# /// script" in data:
        return True
    if is_launcher(path):
        return b"/whl/" in data or _names_an_install(data)
    return _names_an_install(data) and (b"subprocess" in data or b"os.system" in data) and not is_test(path)


def _names_an_install(data: bytes) -> bool:
    return b"install" in data and b"orch" in data and (b"pip" in data or b"conda" in data)


def _is_json(data: bytes) -> bool:
    try:
        json.loads(data)
    except (ValueError, RecursionError):
        return False
    return True


class ScriptTexts:
    def __init__(self) -> None:
        self.texts: dict[str, Documents] = {}
        self.installing: dict[str, Documents] = {}
        self._compiling: dict[str, tuple[Span, ...]] = {}
        self._on_disk: dict[str, tuple[Stamp, Document | None]] = {}

    @property
    def compiling(self) -> tuple[Span, ...]:
        return tuple(span for spans in self._compiling.values() for span in spans)

    @property
    def stamps(self) -> dict[str, Stamp]:
        """The files that are kept, as they were when they were read."""
        return {path: known for path, (known, document) in self._on_disk.items() if document}

    def from_disk(self, path: str) -> Document | None:
        """Raises Unreadable."""
        if path not in self._on_disk or self._on_disk[path][0] != stamp(path):
            self._on_disk.pop(path, None)
            known, data = read_stamped(path, LARGEST_NOTEBOOK if is_notebook(path) else LARGEST_FILE)
            matters = may_matter(data) or may_compile(data) or may_install(path, data) or may_lack_a_guard(data)
            # A notebook that is damaged may have lost the words that would show it to matter.
            matters = matters or (is_notebook(path) and b"torch" in data and not _is_json(data))
            self._on_disk[path] = known, document_of(path, data) if matters else None
        return self._on_disk[path][1]

    def set(self, path: str, documents: Documents | None) -> None:
        if self.texts.get(path) == (documents or None):
            return
        for known in (self.texts, self.installing, self._compiling):
            known.pop(path, None)
        if documents:
            self.texts[path] = documents
            data = "\n".join(document.text for document in documents).encode(errors="replace")
            self.installing.update({path: documents} if may_install(path, data) else {})
            if may_compile(data):
                self._compiling[path] = tuple(span for one in documents for span in compiling_spans(one))

    def keep_only(self, paths: Collection[str]) -> None:
        self._on_disk = {path: entry for path, entry in self._on_disk.items() if path in paths}
        for path in [path for path in self.texts if path not in paths]:
            self.set(path, None)
