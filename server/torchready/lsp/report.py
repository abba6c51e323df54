"""A folder's readiness report for an editor to render, and the actions of each finding in it."""

from hashlib import sha256

from lsprotocol import types

from torchready.lsp.code_actions import EDITOR_INSTALL, code_actions, offers_install
from torchready.lsp.folder import Folder
from torchready.lsp.publishing import diagnostic
from torchready.lsp.state import Server, notebook_of
from torchready.lsp.targets import path_of_environment, target_notes
from torchready.model.finding import Finding
from torchready.report.as_json import finding_info
from torchready.report.documents import document
from torchready.report.places import Locations
from torchready.report.readiness_json import readiness_fields, worst_first
from torchready.report.results import JsonObject, as_object
from torchready.report.terminal import harmless
from torchready.rules.registry import rule_of
from torchready.session.session import Session
from torchready.session.survey import survey_machine

_LONGEST_EXCERPT = 200


async def report_on(server: Server, uri: str, limit: int | None) -> JsonObject | None:
    """Return the report with its first `limit` findings, or None if no such folder has been checked."""
    folder = await _checked_folder(server, uri)
    if folder is None or (session := folder.session) is None:
        return None
    server.publisher.note_report_sent(folder)
    locations = Locations(session, session.folder)
    findings = [finding for finding in session.findings() if _is_reported_by(server, folder, finding)]
    fields = readiness_fields(session, survey_machine(session), locations)
    shown = [_finding(server, session, finding, locations) for finding in worst_first(findings, session)[:limit]]
    notices = [*folder.complaints.values(), *target_notes(session)]
    fields |= {"findings": shown, "finding_count": len(findings), "notices": notices}
    return document("doctor", fields, in_editor=server.options.editor_commands)


async def actions_for(server: Server, uri: str, finding_id: str) -> list[types.CodeAction]:
    """Return the actions of one of the report's findings. One that has gone or moved since has none."""
    folder = await _checked_folder(server, uri)
    if folder is None or (session := folder.session) is None:
        return []
    finding = next((finding for finding in session.findings() if _id_of(finding) == finding_id), None)
    if finding is None:
        return []
    if finding.span is None:
        return _install_actions(server, session, finding, uri)
    path = finding.span.path
    own = diagnostic(finding, server.publisher.positions(session, path, finding), server.options)
    file = types.TextDocumentIdentifier(server.publisher.uri(path))
    on_line = await code_actions(server, types.CodeActionParams(file, own.range, types.CodeActionContext([own])))
    return [action for action in on_line if own in (action.diagnostics or ())]


def _install_actions(server: Server, session: Session, finding: Finding, uri: str) -> list[types.CodeAction]:
    if not offers_install(server, finding):
        return []
    environment = path_of_environment(session.report_of(finding).context.environment)
    command = types.Command("Fix Torch Install", EDITOR_INSTALL, arguments=[uri, environment])
    return [types.CodeAction(command.title, types.CodeActionKind.QuickFix, command=command, is_preferred=True)]


async def _checked_folder(server: Server, uri: str) -> Folder | None:
    folder = server.folders.get(server.path_of(uri) or "")
    if folder:
        await folder.loaded.wait()
        folder.publish_rest()
    return folder


def _is_reported_by(server: Server, folder: Folder, finding: Finding) -> bool:
    return finding.span is None or server.publisher.speaks_for(folder, finding.span.path)


def _id_of(finding: Finding) -> str:
    return sha256(ascii((finding.rule, finding.span, finding.message)).encode()).hexdigest()[:16]


def _finding(server: Server, session: Session, finding: Finding, locations: Locations) -> JsonObject:
    entry = as_object(finding_info(finding, session, locations, with_fixes=False))
    del entry["fixes"]
    entry |= {"id": _id_of(finding), "title": rule_of(finding).status_text, "place": None}
    if (span := finding.location) is None:
        return entry
    start = server.publisher.positions(session, span.path, finding).position(span.start)
    place = {"uri": server.publisher.uri(span.path), "line": start.line, "character": start.character}
    entry |= {"place": place, "excerpt": harmless(locations.of(span).text).strip()[:_LONGEST_EXCERPT]}
    if notebook := notebook_of(span.path, server.notebooks):
        cells = [cell.path for cell in server.notebooks[notebook]]
        entry |= {"path": locations.shown(notebook), "code_cell": cells.index(span.path) + 1}
    return entry
