"""Fixes for the matrix's bad combinations."""

from collections.abc import Callable, Iterator, Mapping

from torchready.fixes.draft import Draft, DraftEdit
from torchready.fixes.syntax import after, requirement_edits
from torchready.matrix.builds import Build
from torchready.matrix.known_issues import known_issues
from torchready.model.finding import Finding
from torchready.model.requirement import RequirementLine
from torchready.model.text import Edit
from torchready.model.variant import cuda_version
from torchready.resolve.requirements import merged_requirement
from torchready.rules import known_issue
from torchready.rules.context import RuleContext
from torchready.rules.messages import listed


def is_avoided(build: Build, context: RuleContext) -> bool:
    """Whether a fix or an install should pass over this build of torch.

    Only a row that asks nothing of other packages counts: the others have a cure that leaves torch alone.
    """
    setup = known_issue.setup_of(context)._replace(
        cuda=cuda_version(build.variant),
        channel="none",
        # The file is for other machines too.
        libraries=frozenset(),
        has=lambda name: name == "torch",
        release_of=lambda _name: build.release,
    )
    return any(issue.severity != "info" and issue.holds(setup) for issue in known_issues(context.matrix))


def _write_remedy(draft: Draft, finding: Finding) -> Iterator[DraftEdit]:
    install = draft.install
    issue = next((issue for issue, own in known_issue.matches(install) if finding.fact.startswith(own.fact)), None)
    torch = install.requirements["torch"].line
    if issue is None or torch is None:
        return
    edits: list[Edit] = []
    written: list[str] = []
    for name, wanted in issue.fix.items():
        lines = merged_requirement(name, install.prediction.lines).lines
        if any(line.url for line in lines):
            return
        edits += [edit for line in lines for edit in requirement_edits(draft, line, _with_label(line, wanted), None)]
        if not lines and not written:
            edits.append(after(draft, torch.entry_span, torch.syntax, [name + wanted]))
        if lines or not written:
            written.append(name + wanted)
    if edits:
        yield DraftEdit(f"Write {listed(written)}", draft.edited(edits), changes_version=True)


def _with_label(line: RequirementLine, wanted: str) -> str:
    label = merged_requirement(line.name, [line]).label
    return f"{wanted}+{label}" if label and wanted.startswith("==") else wanted


STEPS: Mapping[str, Callable[[Draft, Finding], Iterator[DraftEdit]]] = {known_issue.NAME: _write_remedy}
