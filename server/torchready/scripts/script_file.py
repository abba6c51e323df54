"""A script in any of its three forms: a Python file, a notebook's JSON, or a notebook's cells in an editor.

The interpreter and the fixes are imported only once they are needed, since most files are ruled out before that.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from torchready.formats.notebook import Notebook, read_notebook
from torchready.model.finding import Finding, Fix
from torchready.model.paths import is_notebook, name_of
from torchready.model.text import Document
from torchready.project.settings import is_silenced
from torchready.scripts.context import Documents, ModuleFinder, ScriptContext
from torchready.scripts.modules import ProjectModules
from torchready.scripts.prefilter import may_have_findings, may_install, may_lack_a_guard, mentions_workers
from torchready.scripts.source import parse_cells, parse_script, parse_with_magics


class ScriptFile:
    """A script or notebook. Its findings and fixes have spans in the documents that it was given."""

    def __init__(self, path: str, documents: Documents) -> None:
        self._path = path
        self._documents = documents
        is_whole_file = documents[0].path == path
        self._is_json = is_whole_file and is_notebook(path)
        self._is_python = is_whole_file and not self._is_json

    @cached_property
    def _notebook(self) -> Notebook | None:
        """The notebook that the JSON holds. None if it is damaged, or if the script has another form."""
        return read_notebook(self._documents[0]) if self._is_json else None

    @property
    def _is_damaged(self) -> bool:
        return self._is_json and self._notebook is None

    @property
    def _cells(self) -> Sequence[Document]:
        return self._notebook.cells if self._notebook else self._documents

    def findings(
        self, context: ScriptContext, finder: ModuleFinder, *, skip_broken: bool
    ) -> tuple[Finding, ...] | None:
        if self._is_damaged:
            return None
        modules = ProjectModules(self._path, finder)
        findings = self._findings_of_rules(context, modules, skip_broken=skip_broken)
        if findings is None or not context.failing_names:
            return findings
        return (*findings, *self._uses_of_failing_names(context, modules))

    def _uses_of_failing_names(self, context: ScriptContext, modules: ProjectModules) -> tuple[Finding, ...]:
        text = "\n".join(cell.text for cell in self._cells)
        names = [failing for failing in context.failing_names if _mentions(text, failing.name)]
        if not names:
            return ()
        from torchready.scripts.failing_names import is_supplied_by, uses_of

        texts = [text, *(module.text for _, module in modules.imported_by(text) if module)]
        names = [failing for failing in names if not any(is_supplied_by(each, failing.name) for each in texts)]
        source = parse_with_magics(self._cells[0]) if self._is_python else parse_cells(self._cells, skip_broken=True)
        return self._in_file(_without_silenced(uses_of(names, source), self._cells)) if source else ()

    def _findings_of_rules(
        self, context: ScriptContext, modules: ProjectModules, *, skip_broken: bool
    ) -> tuple[Finding, ...] | None:
        if not any(_is_worth_analysing(document, modules) for document in self._documents):
            return None if self._is_python and _is_broken_launcher(self._documents[0]) else ()
        if self._is_python:
            return _python_findings(self._documents[0], context, modules)
        findings = _cell_findings(self._cells, context, modules, skip_broken=skip_broken)
        return None if findings is None else self._in_file(findings)

    def syntax_findings(self) -> tuple[tuple[Finding, ...], str]:
        from torchready.scripts.rules.unexamined_script import broken_notebook, unparsed_cell, unparsed_script

        document = self._documents[0]
        if self._is_python:
            return _without_silenced([unparsed_script(document)], [document]), document.text
        source = None if self._is_damaged else parse_cells(self._cells, skip_broken=True)
        if source is None:
            return (broken_notebook(document),), document.text
        cell = source.skipped[0]
        finding = unparsed_cell(self._path, cell, len(source.skipped))
        return self._in_file(_without_silenced([finding], [cell])), cell.text

    def fixes(self, finding: Finding, context: ScriptContext, finder: ModuleFinder) -> list[Fix]:
        from torchready.scripts.fixes.propose import cell_fixes, script_fixes

        modules, notebook = ProjectModules(self._path, finder), self._notebook
        if self._is_python or self._is_damaged:
            return list(script_fixes(finding, self._documents[0], context, modules))
        if notebook is None:
            return list(cell_fixes(finding, self._cells, context, modules))
        # Fixes are made for the cells, so look for the same finding as it stands in its cell.
        for in_cell in _cell_findings(self._cells, context, modules, skip_broken=True) or ():
            if in_cell.rule == finding.rule and in_cell.span and notebook.file_span(in_cell.span) == finding.span:
                fixes = cell_fixes(in_cell, self._cells, context, modules)
                return [fix._replace(edits=notebook.file_edits(fix.edits)) for fix in fixes]
        return []

    def _in_file(self, findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
        """Move findings from a notebook's cells to their places in its JSON."""
        notebook = self._notebook
        if notebook is None:
            return findings
        return tuple(finding._replace(span=notebook.file_span(finding.span)) for finding in findings if finding.span)


def _mentions(text: str, dotted: str) -> bool:
    package, *_, last = dotted.split(".")
    return package in text and last in text and re.search(rf"\b{last}\b", text) is not None


def _is_worth_analysing(document: Document, modules: ProjectModules) -> bool:
    data = document.text.encode(errors="replace")
    if may_have_findings(data):
        return True
    if not may_lack_a_guard(data):
        return False
    return any(module and mentions_workers(module.text) for _, module in modules.imported_by(document.text))


def _is_broken_launcher(document: Document) -> bool:
    """Tell whether a script may run an installer, but does not parse, so that its commands cannot be read."""
    # The reader of a setup.py reports this itself, and a `# /// script` block is read without parsing the code.
    if name_of(document.path) == "setup.py" or "# /// script" in document.text:
        return False
    return may_install(document.path, document.text.encode(errors="replace")) and parse_script(document) is None


def _python_findings(document: Document, context: ScriptContext, modules: ProjectModules) -> tuple[Finding, ...] | None:
    from torchready.scripts.check import check_script
    from torchready.scripts.rules.missing_main_guard import is_failing_guard
    from torchready.scripts.rules.unexamined_script import refused_source

    findings = check_script(document, context, modules)
    if findings is None:
        return None
    findings = _without_silenced([*refused_source(document), *findings], [document])
    if not any(is_failing_guard(finding) for finding in findings):
        return findings
    from torchready.scripts.fixes.propose import with_safe_advice

    return tuple(with_safe_advice(finding, document, context, modules) for finding in findings)


def _cell_findings(
    cells: Sequence[Document], context: ScriptContext, modules: ProjectModules, *, skip_broken: bool
) -> tuple[Finding, ...] | None:
    from torchready.scripts.check import check_cells

    findings = check_cells(cells, context, modules, skip_broken=skip_broken)
    return None if findings is None else _without_silenced(findings, cells)


def _without_silenced(findings: Iterable[Finding], documents: Sequence[Document]) -> tuple[Finding, ...]:
    texts = {document.path: document.text for document in documents}
    return tuple(
        finding
        for finding in findings
        if finding.span and not is_silenced(finding.rule, texts[finding.span.path], finding.span.start)
    )
