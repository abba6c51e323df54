"""Bounds that keep an installer from going back to an older release without saying so."""

from torchready.fixes.draft import Draft, DraftEdit
from torchready.fixes.pins import with_upper_bound
from torchready.fixes.syntax import requirement_edits
from torchready.matrix.values import version
from torchready.resolve.others import OtherPackage
from torchready.rules.context import PredictedInstall
from torchready.rules.messages import listed


def silent_fall_backs(before: PredictedInstall, after: PredictedInstall) -> list[OtherPackage]:
    """Return the listed packages that get an older release after an edit, though their own lines are the same."""
    if not before.requirements or not after.requirements:
        return []
    old_packages, fallen = before.others_to_solve_for, []
    for name, new in after.others_to_solve_for.items():
        old = old_packages.get(name)
        if old is None or new.required_by or not old.release or not new.release or old.specifier != new.specifier:
            continue
        if version(new.release) < version(old.release):
            fallen.append(new)
    return fallen


def with_fall_backs_written(start: Draft, step: DraftEdit) -> DraftEdit:
    """Cap each package that `step` makes fall back, so that its line and the title say so. Raises NotEditable."""
    draft = step.draft
    fallen = silent_fall_backs(start.install, draft.install)
    if not fallen:
        return step
    edits = []
    for other in fallen:
        assert other.line is not None
        edits += requirement_edits(draft, other.line, with_upper_bound(draft, other.line, f"<={other.release}"))
    caps = listed(f"{other.name} at {other.release}" for other in fallen)
    return DraftEdit(f"{step.title}, and cap {caps}", draft.edited(edits), changes_version=True)
