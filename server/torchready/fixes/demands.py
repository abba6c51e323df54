"""The cures of a `dependency-conflict` that change one package's line, and leave torch's alone."""

from collections.abc import Iterator

from torchready.fixes.draft import Draft, DraftEdit
from torchready.fixes.markers import splits_for
from torchready.fixes.syntax import insert_after, requirement_edits, requirement_text
from torchready.model.finding import Finding
from torchready.resolve.others import DemandClash, FallBack
from torchready.resolve.requirements import merged_requirement


def meet_demand(draft: Draft, finding: Finding) -> Iterator[DraftEdit]:
    """Yield the edit that the finding advises, unless that is another torch."""
    prediction, package = draft.install.prediction, finding.data.package
    if not any(clash.demand.name in draft.matrix.family for clash in prediction.clashes):
        for clash in prediction.clashes:
            yield from _give_way(draft, clash, package)
    for fallback in prediction.fallbacks:
        if fallback.cap.path[0] == package:
            yield from _forbid_fall_back(draft, fallback)


def _give_way(draft: Draft, clash: DemandClash, package: str | None) -> Iterator[DraftEdit]:
    """Write what a package requires of another that the file limits, as whisperx 3.3.4 requires ctranslate2<4.5.0."""
    sides = (clash.demand, *clash.against)
    demand = next((side for side in sides if side.path[:1] == (package,)), None)
    own_lines = [side.line for side in sides if not side.path and side.line and side.line.specifier]
    if demand and own_lines:
        edits = [edit for line in own_lines for edit in requirement_edits(draft, line, demand.specifier)]
        yield DraftEdit(f"Write {demand}", draft.edited(edits), changes_version=True)


def _forbid_fall_back(draft: Draft, fallback: FallBack) -> Iterator[DraftEdit]:
    """Give a package a floor, where no line of the file is what makes it fall back."""
    line = merged_requirement(fallback.name, draft.install.prediction.lines).line
    if line is None or any(side.line and side.line.specifier for side in fallback.against):
        return
    clauses = draft.text(line.version_span).strip("()").split(",")
    kept = [clause for clause in clauses if clause.strip() not in ("", "*") and ">" not in clause]
    specifier, title = ",".join([f">={fallback.newest}", *kept]), f"Ask for {fallback.name}>={fallback.newest}"
    yield DraftEdit(title, draft.edited(requirement_edits(draft, line, specifier)), changes_version=True)
    # The torch that the new release needs may be worse elsewhere, as 2.8.0 is CPU-only on Arm Linux.
    for split in splits_for(draft.install.target):
        edits = requirement_edits(draft, line, specifier, split.changed)
        for_others = requirement_text(draft, line, None, split.unchanged)
        edits.append(insert_after(draft, line.entry_span, line.syntax, [for_others]))
        yield DraftEdit(title, draft.edited(edits), changes_version=True)
