"""Applying every fix that may be applied, one after another, to a session's buffers."""

from collections.abc import Callable
from typing import NamedTuple

from torchready.model.finding import Finding, Fix
from torchready.model.text import Document, apply_edits
from torchready.session.session import Session

_MOST_FIXES = 1000


class Fixed(NamedTuple):
    applied: list[Fix]
    before: dict[str, Document]
    after: dict[str, Document]


def apply_fixes(session: Session, *, change_versions: bool, only: Callable[[Finding], bool] | None = None) -> Fixed:
    """Nothing is written. Each fix was checked to clear its finding and add none, so this comes to an end."""
    fixed = Fixed([], {}, {})
    hopeless: set[Finding] = set()
    while len(fixed.applied) < _MOST_FIXES and (found := _next_fix(session, change_versions, only, hopeless)):
        finding, fix = found
        for path in dict.fromkeys(edit.span.path for edit in fix.edits):
            old = session.document(path, finding)
            fixed.before.setdefault(path, old)
            fixed.after[path] = old._replace(text=apply_edits(old.text, (e for e in fix.edits if e.span.path == path)))
            session.set_buffer(path, fixed.after[path])
        fixed.applied.append(fix)
    return fixed


def _next_fix(
    session: Session, change_versions: bool, only: Callable[[Finding], bool] | None, hopeless: set[Finding]
) -> tuple[Finding, Fix] | None:
    for finding in session.all_findings():
        if not finding.fails or finding in hopeless or (only and not only(finding)):
            continue
        for fix in session.fixes(finding):
            if fix.edits and not fix.changes_behaviour and (change_versions or not fix.changes_version):
                return finding, fix
        if finding.topic == "script":
            hopeless.add(finding)
    return None
