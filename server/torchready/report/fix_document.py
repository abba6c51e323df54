"""What `fix` did, or would do, as JSON."""

from collections.abc import Sequence

from torchready.fixes.relock import OutdatedLock
from torchready.model.finding import Finding, Fix
from torchready.report.as_json import finding_info, unjudged_info
from torchready.report.diff import edited_file
from torchready.report.documents import render_document
from torchready.report.places import Locations, in_reading_order
from torchready.report.results import JsonObject
from torchready.session.fixing import Fixed
from torchready.session.session import Session
from torchready.session.unfixed import why_unfixed


def render_fix_document(
    session: Session, fixed: Fixed, locks: Sequence[OutdatedLock], locations: Locations, *, written: bool
) -> str:
    remaining = in_reading_order([finding for finding in session.all_findings() if finding.fails])
    fields = {
        "written": written and bool(fixed.applied),
        "fixes": [_applied(fix, locations) for fix in fixed.applied],
        "files": [edited_file(fixed, path, locations.shown(path)) for path in fixed.after],
        "remaining": [_left(finding, session, locations) for finding in remaining],
        "outdated_locks": [{"path": locations.shown(lock.manifest), "command": lock.command} for lock in locks],
        "not_judged": [unjudged_info(entry, locations) for entry in session.unjudged()],
    }
    return render_document("fix", fields)


def _applied(fix: Fix, locations: Locations) -> JsonObject:
    paths = dict.fromkeys(locations.shown(edit.span.path) for edit in fix.edits)
    return {"description": fix.in_full, "changes_version": fix.changes_version, "paths": list(paths)}


def _left(finding: Finding, session: Session, locations: Locations) -> JsonObject:
    return {**why_unfixed(session, finding)._asdict(), "finding": finding_info(finding, session, locations)}
