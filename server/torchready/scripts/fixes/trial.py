"""Apply proposed edits in memory, and check the result."""

from collections.abc import Sequence

from torchready.model.finding import Finding
from torchready.model.text import Document, Edit, apply_edits
from torchready.scripts.check import run_rules
from torchready.scripts.context import ScriptContext
from torchready.scripts.interpreter.analysis import analyse
from torchready.scripts.modules import ProjectModules
from torchready.scripts.source import ScriptSource, parse_cells, parse_script

_Identity = tuple[str, str, int]


class FixTrial:
    """One finding in a script, on which edits can be tried."""

    def __init__(
        self, finding: Finding, source: ScriptSource, context: ScriptContext, modules: ProjectModules | None
    ) -> None:
        self.finding = finding
        self.source = source
        self.context = context
        self._modules = modules
        self.analysis = analyse(source, context, modules)
        self._findings = run_rules(self.analysis, context)

    @property
    def is_current(self) -> bool:
        """Whether the script has the finding, which may have been made for an earlier text."""
        return _identity(self.finding) in map(_identity, self._findings)

    def edited(self, edits: Sequence[Edit]) -> ScriptSource | None:
        """Parse the script with the edits made. Return None if they break its syntax."""
        documents = [_with_edits(document, edits) for document in self.source.documents]
        if not self.source.is_notebook:
            return parse_script(documents[0])
        edited = parse_cells(documents, skip_broken=True)
        # A cell that the edits break is skipped, and its statements are missing.
        return edited if edited and len(edited.body) >= len(self.source.body) else None

    def passes(self, edits: Sequence[Edit]) -> bool:
        """Tell whether the edited script parses, has lost the finding, and has gained no warning or error."""
        edited = self.edited(edits) if edits else None
        if edited is None:
            return False
        after = run_rules(analyse(edited, self.context, self._modules), self.context)
        if _identity(self.finding, edits) in map(_identity, after):
            return False
        before = {_identity(finding, edits) for finding in self._findings}
        return all(_identity(finding) in before for finding in after if finding.fails)


def _with_edits(document: Document, edits: Sequence[Edit]) -> Document:
    own_edits = [edit for edit in edits if edit.span.path == document.path]
    return document._replace(text=apply_edits(document.text, own_edits))


def _identity(finding: Finding, edits: Sequence[Edit] = ()) -> _Identity:
    """Return a finding's rule and where it starts once the edits are made."""
    if finding.span is None:
        return finding.rule, "", 0
    path, start, _ = finding.span
    earlier = [edit for edit in edits if edit.span.path == path and edit.span.end <= start]
    return finding.rule, path, start + sum(len(text) - (span.end - span.start) for span, text in earlier)
