"""The cache of script findings. A script is analysed again only when its text, modules or context change."""

import gc
from collections.abc import Collection
from typing import NamedTuple

from torchready.model.finding import Finding, Fix
from torchready.model.paths import is_notebook, name_of
from torchready.model.text import Document, Span
from torchready.project.files import Unreadable
from torchready.rules.unreadable_file import refused
from torchready.scripts.api import Documents, ScriptContext, script_findings, source_fixes, syntax_findings
from torchready.session.script_modules import (
    DiskModuleFinder,
    ImporterSearch,
    OpenTexts,
    cached_importer_search,
    search_importers,
)


class ScriptResult(NamedTuple):
    """The findings in one script or notebook, with all that they were worked out from."""

    documents: Documents
    findings: tuple[Finding, ...]
    context: ScriptContext | None = None
    """None for a file that could not be read."""
    finder: DiskModuleFinder | None = None
    """The record of the other files that the analysis looked at."""
    is_stale: bool = False
    """Whether the text does not parse, so that these are the last findings, moved along with their lines."""
    skips_cells: bool = False
    """Whether some cells do not parse, and were passed over."""
    syntax_findings: tuple[Finding, ...] = ()
    """The finding that says what does not parse. It is among `findings` too."""

    def is_current(self, documents: Documents, context: ScriptContext) -> bool:
        if self.context is None or self.finder is None:
            return False
        is_same = self.documents == documents and self.context.cache_key == context.cache_key
        return is_same and not self.finder.has_changed


class ScriptCache:
    """The latest result of each script and notebook in a workspace."""

    def __init__(self, folder: str | None = None, open_texts: OpenTexts = dict) -> None:
        """Make an empty cache for the workspace at `folder`."""
        self._folder = folder
        self._open_texts = open_texts
        self._find_importers: ImporterSearch = search_importers
        self._notebook_of_cell: dict[str, str] = {}
        self.results: dict[str, ScriptResult] = {}

    def check(self, path: str, documents: Documents, context: ScriptContext) -> None:
        """Bring the script's result up to date."""
        last = self.results.get(path)
        if last and last.is_current(documents, context):
            return
        self._notebook_of_cell.update((cell.path, path) for cell in documents if cell.path != path)
        finder = self._new_finder()
        findings = script_findings(path, documents, context, finder)
        if findings is None:
            self.results[path] = self._check_broken(path, documents, context, finder)
        else:
            self.results[path] = ScriptResult(documents, findings, context, finder)
        finder.keep_only_stamps()
        # Classes and closures leave cycles. Freeing them at once lets the next tree reuse memory that is in the cache.
        gc.collect(0)

    def record_unreadable(self, path: str, error: Unreadable) -> None:
        finding = refused(Span(path, 0, 0), name_of(path), str(error), matters=False)
        self.results[path] = ScriptResult((Document(path, ""),), (finding,))

    def forget(self, path: str) -> None:
        self.results.pop(path, None)

    def keep_only(self, paths: Collection[str]) -> None:
        self.results = {path: result for path, result in self.results.items() if path in paths}
        self._notebook_of_cell = {cell: path for cell, path in self._notebook_of_cell.items() if path in paths}

    def findings(self) -> list[Finding]:
        return [finding for result in self.results.values() for finding in result.findings]

    def document(self, path: str) -> Document | None:
        """Return the text of a script, or of a notebook's cell, as it was when it was last checked."""
        file = self.file_of(path)
        if file is None:
            return None
        return next((document for document in self.results[file].documents if document.path == path), None)

    def fixes(self, finding: Finding) -> list[Fix]:
        """Return the fixes that edit the finding's script."""
        path = self.file_of(finding.span.path) if finding.span else None
        if path is None:
            return []
        result = self.results[path]
        if result.is_stale or result.context is None:
            return []
        if finding not in result.findings or finding in result.syntax_findings:
            return []
        return source_fixes(finding, path, result.documents, result.context, self._new_finder())

    def assume_disk_is_unchanged(self) -> None:
        """Search the disk for importers once, not for each script. This is for a command that checks and ends."""
        self._find_importers = cached_importer_search()

    def file_of(self, path: str) -> str | None:
        """Return the path under which a script's result is kept. For a cell, that is its notebook's."""
        file = path if path in self.results else self._notebook_of_cell.get(path)
        return file if file in self.results else None

    def _new_finder(self) -> DiskModuleFinder:
        return DiskModuleFinder(self._folder, self._open_texts, self._find_importers)

    def _check_broken(
        self, path: str, documents: Documents, context: ScriptContext, finder: DiskModuleFinder
    ) -> ScriptResult:
        """Return the result for a text that does not parse."""
        last = self.results.get(path)
        findings = None
        # A cell that has just been broken keeps the last findings. One that was always broken is passed over.
        if is_notebook(path) and (last is None or last.skips_cells or not last.findings):
            findings = script_findings(path, documents, context, finder, skip_broken=True)
        is_stale = findings is None
        if findings is None:
            findings = _carry_over(last, documents) if last else ()
        on_syntax, broken_text = syntax_findings(path, documents)
        # Text is broken most of the time while it is typed, so that is reported only once it has been saved so.
        was_reported = last is not None and bool(last.syntax_findings)
        if path in self._open_texts() and not was_reported and not _is_saved(broken_text, finder.read(path)):
            on_syntax = ()
        return ScriptResult(
            documents,
            findings=(*on_syntax, *findings),
            context=context,
            finder=finder,
            is_stale=is_stale,
            skips_cells=not is_stale,
            syntax_findings=on_syntax,
        )


def _is_saved(text: str, saved: Document | None) -> bool:
    """Tell whether a text is that of the file on disk, or of one of its cells."""
    from torchready.formats.notebook import read_notebook

    if saved is None:
        return False
    notebook = read_notebook(saved) if is_notebook(saved.path) else None
    parts = notebook.cells if notebook else [saved]
    return any(text.splitlines() == part.text.splitlines() for part in parts)


def _carry_over(last: ScriptResult, documents: Documents) -> tuple[Finding, ...]:
    """Return the last findings, at their places in the edited text."""
    old_texts = {document.path: document.text for document in last.documents}
    new_texts = {document.path: document.text for document in documents}
    carried = []
    for finding in last.findings:
        span = finding.span
        if span is None or span.path not in new_texts or finding in last.syntax_findings:
            continue
        old, new = old_texts[span.path], new_texts[span.path]
        start, end = sorted(_moved_offset(offset, old, new) for offset in (span.start, span.end))
        carried.append(finding._replace(span=Span(span.path, start, end)))
    return tuple(carried)


def _moved_offset(offset: int, old: str, new: str) -> int:
    """Follow an offset through an edit of one stretch of text: what follows it moves by the change in length."""
    if new[:offset] == old[:offset]:
        return offset
    return max(0, min(len(new), offset + len(new) - len(old)))
