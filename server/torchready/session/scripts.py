"""Findings in scripts and notebooks, each worked out again only when its text or its target changes."""

import gc
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from torchready.model.finding import Finding, Fix
from torchready.model.paths import is_notebook
from torchready.model.script_target import ScriptTarget
from torchready.model.text import Document, Span
from torchready.project.files import Unreadable
from torchready.project.settings import is_silenced
from torchready.rules.unreadable_file import refused
from torchready.scripts.relevance import may_lack_a_guard, may_matter, mentions_workers
from torchready.session.script_modules import ModuleFiles

if TYPE_CHECKING:
    from torchready.scripts.modules import Modules, Parsed


class CheckedScript(NamedTuple):
    documents: tuple[Document, ...]
    """A file, or the cells of a notebook that is open in an editor."""
    findings: tuple[Finding, ...]
    target: ScriptTarget | None = None
    stale: bool = False
    """The text does not parse, so these are the last findings, moved along with their lines."""
    skips: bool = False
    """Some cells do not parse, and were passed over."""
    imported: ModuleFiles | None = None
    unparsed: tuple[Finding, ...] = ()
    """The finding that says what does not parse, which is among `findings` too."""


class Scripts:
    def __init__(
        self, folder: str | None = None, opened: Callable[[], Mapping[str, Sequence[Document]]] = dict
    ) -> None:
        """`folder` is the workspace's. `opened` gives the editor's text of each file, or its cells."""
        self._folder = folder
        self._opened = opened
        self.checked: dict[str, CheckedScript] = {}

    def document(self, path: str) -> Document | None:
        own = self.checked[path].documents if path in self.checked else ()
        cells = (one for book, checked in self.checked.items() if is_notebook(book) for one in checked.documents)
        return next((document for document in own or cells if document.path == path), None)

    def refuse(self, path: str, error: Unreadable) -> None:
        finding = refused(Span(path, 0, 0), path.rpartition("/")[2], str(error), matters=False)
        self.checked[path] = CheckedScript((Document(path, ""),), (finding,))

    def check(self, path: str, documents: tuple[Document, ...], target: ScriptTarget) -> None:
        last = self.checked.get(path)
        is_same = last is not None and last.documents == documents and last.target == target
        if is_same and not (last and last.imported and last.imported.has_changed):
            return
        files = self._files()
        modules = self._modules(path, files)
        # A cell that has just been broken keeps the last findings. One that was always broken is passed over.
        skips = last is None or last.skips or not last.findings
        whole = _findings(path, documents, target, modules, skip_broken=False)
        in_part = whole is None and skips and is_notebook(path)
        findings = _findings(path, documents, target, modules, skip_broken=True) if in_part else whole
        unparsed = self._unparsed(path, documents, files, last) if whole is None else ()
        files.keep_only_stamps()
        # An analysis is a web of cycles. Freeing it at once lets the next tree reuse memory that is still in the cache.
        gc.collect(0)
        is_stale = findings is None
        if findings is None:
            findings = _carried(last, documents) if last else ()
        self.checked[path] = CheckedScript(
            documents, (*unparsed, *findings), target, is_stale, in_part and not is_stale, files, unparsed
        )

    def _unparsed(
        self, path: str, documents: tuple[Document, ...], files: ModuleFiles, last: CheckedScript | None
    ) -> tuple[Finding, ...]:
        """Text is broken most of the time while it is typed, so that is said only once it has been saved so."""
        found, text = _unparsed(path, documents)
        if path in self._opened() and not (last and last.unparsed) and not _is_saved(text, files.read(path)):
            return ()
        return found

    def _files(self) -> ModuleFiles:
        return ModuleFiles(self._folder, self._opened())

    def _modules(self, path: str, files: ModuleFiles) -> "Modules":
        from torchready.scripts.modules import Modules

        return Modules(path, files, self._parsed)

    @cached_property
    def _parsed(self) -> "Parsed":
        from torchready.scripts.modules import Parsed

        return Parsed()

    def keep_only(self, paths: Collection[str]) -> None:
        self.checked = {path: checked for path, checked in self.checked.items() if path in paths}

    def fixes(self, finding: Finding) -> Sequence[Fix]:
        from torchready.formats.notebook import read_notebook
        from torchready.scripts.fixes import cell_fixes, script_fixes

        path, checked = next((item for item in self.checked.items() if finding in item[1].findings), ("", None))
        if checked is None or checked.stale or checked.target is None or finding in checked.unparsed:
            return ()
        documents, target, modules = checked.documents, checked.target, self._modules(path, self._files())
        if documents[0].path != path:
            return cell_fixes(finding, documents, target, modules)
        notebook = read_notebook(documents[0]) if is_notebook(path) else None
        if notebook is None:
            return script_fixes(finding, documents[0], target, modules)
        in_cells = _in_cells(notebook.cells, target, modules, skip_broken=True) or ()
        own = next(
            one
            for one in in_cells
            if one.span and (one.rule, notebook.file_span(one.span)) == (finding.rule, finding.span)
        )
        fixes = cell_fixes(own, notebook.cells, target, modules)
        return [fix._replace(edits=notebook.file_edits(fix.edits)) for fix in fixes]


def _findings(
    path: str, documents: tuple[Document, ...], target: ScriptTarget, modules: "Modules", *, skip_broken: bool
) -> tuple[Finding, ...] | None:
    from torchready.formats.notebook import read_notebook

    if not any(_may_matter(document, modules) for document in documents):
        is_broken = documents[0].path == path and is_notebook(path) and read_notebook(documents[0]) is None
        return None if is_broken else ()
    if documents[0].path != path:
        return _in_cells(documents, target, modules, skip_broken)
    if not is_notebook(path):
        return _in_script(documents[0], target, modules)
    notebook = read_notebook(documents[0])
    found = _in_cells(notebook.cells, target, modules, skip_broken) if notebook else None
    if notebook is None or found is None:
        return None
    return tuple(finding._replace(span=notebook.file_span(finding.span)) for finding in found if finding.span)


def _in_script(document: Document, target: ScriptTarget, modules: "Modules") -> tuple[Finding, ...] | None:
    from torchready.scripts.check import check_script
    from torchready.scripts.rules import missing_main_guard
    from torchready.scripts.rules.unexamined_script import refused_source

    found = check_script(document, target, modules)
    found = _unsilenced(found if found is None else (*refused_source(document), *found), [document])
    if not found or not any(finding.rule == missing_main_guard.NAME and finding.fails for finding in found):
        return found
    from torchready.scripts.fixes import with_safe_advice

    return tuple(with_safe_advice(finding, document, target, modules) for finding in found)


def _unparsed(path: str, documents: tuple[Document, ...]) -> tuple[tuple[Finding, ...], str]:
    """The finding for what does not parse, unless it is silenced, and that text."""
    from torchready.formats.notebook import read_notebook
    from torchready.scripts.rules.unexamined_script import broken_notebook, unparsed_cell, unparsed_script
    from torchready.scripts.source import parse_cells

    is_file = documents[0].path == path
    if is_file and not is_notebook(path):
        return _unsilenced([unparsed_script(documents[0])], documents) or (), documents[0].text
    notebook = read_notebook(documents[0]) if is_file else None
    source = (
        parse_cells(notebook.cells if notebook else documents, skip_broken=True) if notebook or not is_file else None
    )
    if source is None:
        return (broken_notebook(documents[0]),), documents[0].text
    cell = source.skipped[0]
    found = _unsilenced([unparsed_cell(path, cell, len(source.skipped))], [cell]) or ()
    if notebook:
        found = tuple(finding._replace(span=notebook.file_span(finding.span)) for finding in found if finding.span)
    return found, cell.text


def _is_saved(text: str, saved: Document | None) -> bool:
    from torchready.formats.notebook import read_notebook

    if saved is None:
        return False
    notebook = read_notebook(saved) if is_notebook(saved.path) else None
    return any(text.splitlines() == one.text.splitlines() for one in (notebook.cells if notebook else [saved]))


def _may_matter(document: Document, modules: "Modules") -> bool:
    data = document.text.encode(errors="replace")
    if may_matter(data):
        return True
    imported = modules.imported_by(document.text) if may_lack_a_guard(data) else ()
    return any(own and mentions_workers(own.text) for _, own in imported)


def _in_cells(
    cells: Sequence[Document], target: ScriptTarget, modules: "Modules", skip_broken: bool
) -> tuple[Finding, ...] | None:
    from torchready.scripts.check import check_cells

    return _unsilenced(check_cells(cells, target, modules, skip_broken=skip_broken), cells)


def _unsilenced(findings: Sequence[Finding] | None, documents: Sequence[Document]) -> tuple[Finding, ...] | None:
    if findings is None:
        return None
    texts = {document.path: document.text for document in documents}
    return tuple(
        one for one in findings if one.span and not is_silenced(one.rule, texts[one.span.path], one.span.start)
    )


def _carried(last: CheckedScript, documents: tuple[Document, ...]) -> tuple[Finding, ...]:
    before = {document.path: document.text for document in last.documents}
    after = {document.path: document.text for document in documents}
    kept = (finding for finding in last.findings if finding not in last.unparsed)
    spans = [(finding, finding.span) for finding in kept if finding.span and finding.span.path in after]
    return tuple(finding._replace(span=_moved(span, before[span.path], after[span.path])) for finding, span in spans)


def _moved(span: Span, old: str, new: str) -> Span:
    """An edit changes one stretch of the text, so what follows it moves by the difference in length."""
    grown = len(new) - len(old)
    start, end = (
        offset if new[:offset] == old[:offset] else max(0, min(len(new), offset + grown)) for offset in span[1:]
    )
    return Span(span.path, min(start, end), max(start, end))
