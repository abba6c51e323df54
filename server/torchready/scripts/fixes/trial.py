"""Apply proposed edits in memory, and check the result."""

from collections.abc import Sequence

from torchready.model.finding import Finding
from torchready.model.text import Edit, apply_edits
from torchready.scripts.check import judge
from torchready.scripts.context import ScriptContext
from torchready.scripts.interpreter.analysis import analyse
from torchready.scripts.modules import ProjectModules
from torchready.scripts.source import ScriptSource, parse_cells, parse_script

_Identity = tuple[str, str, int]


class Trial:
    """One finding, in the script as it is now."""

    def __init__(
        self, finding: Finding, source: ScriptSource, target: ScriptContext, modules: ProjectModules | None
    ) -> None:
        self.finding = finding
        self.source = source
        self.target = target
        self._modules = modules
        self.analysis = analyse(source, target, modules)
        self._findings = judge(self.analysis, target)

    @property
    def is_current(self) -> bool:
        """False for a finding that was made for an earlier text."""
        return _identity(self.finding) in map(_identity, self._findings)

    def edited(self, edits: Sequence[Edit]) -> ScriptSource | None:
        """None when the edits break the syntax."""
        documents = [
            document._replace(text=apply_edits(document.text, [e for e in edits if e.span.path == document.path]))
            for document in self.source.documents
        ]
        if not self.source.is_notebook:
            return parse_script(documents[0])
        edited = parse_cells(documents, skip_broken=True)
        return edited if edited and len(edited.body) >= len(self.source.body) else None

    def passes(self, edits: Sequence[Edit]) -> bool:
        """Whether the edited script parses, has lost the finding, and has gained no warning or error."""
        edited = self.edited(edits) if edits else None
        if edited is None:
            return False
        after = judge(analyse(edited, self.target, self._modules), self.target)
        known = {_identity(finding, edits) for finding in self._findings}
        if _identity(self.finding, edits) in map(_identity, after):
            return False
        return all(_identity(finding) in known for finding in after if finding.fails)


def _identity(finding: Finding, edits: Sequence[Edit] = ()) -> _Identity:
    """A finding's rule and where it starts, once the edits are made."""
    if finding.span is None:
        return finding.rule, "", 0
    path, start, _ = finding.span
    before = [edit for edit in edits if edit.span.path == path and edit.span.end <= start]
    return finding.rule, path, start + sum(len(text) - (span.end - span.start) for span, text in before)
