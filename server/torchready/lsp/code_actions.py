"""Quick-fixes. They are worked out when asked for, and carry their edits."""

from collections.abc import Iterator

from lsprotocol import types
from pygls.capabilities import get_capability

from torchready.checker.report import Report
from torchready.fixes.silence import silencing
from torchready.formats.file_names import is_script
from torchready.lsp.online import online_action
from torchready.lsp.publishing import diagnostic
from torchready.lsp.state import Server, notebook_of
from torchready.lsp.targets import path_of_environment
from torchready.model.encoding import has_kept_bytes, not_utf8
from torchready.model.finding import Finding, Fix
from torchready.model.text import Document, LineMap
from torchready.project.files import Unreadable
from torchready.session.session import Session, run_to_end
from torchready.system.fs import read_document

SHOW_COMMAND = "torchready.showCommand"
SHOW_DESCRIPTION = "torchready.showDescription"
EDITOR_INSTALL = "torchready.fixInstall"
_RECOMMENDED = " (recommended)"
"""Editors' menus show a preferred fix like any other."""


async def code_actions(server: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    if params.context.only and types.CodeActionKind.QuickFix not in params.context.only:
        return []
    by_title: dict[str, types.CodeAction] = {}
    for session, path in await server.sessions_for(params.text_document.uri):
        for finding in _findings_at(session, path, params.range):
            _add_actions(by_title, _actions(server, session, finding, path))
        if online := online_action(server, session, path, params.range):
            by_title.setdefault(online.title, online)
    return list(by_title.values())


def _add_actions(by_title: dict[str, types.CodeAction], actions: list[types.CodeAction]) -> None:
    """Add one finding's actions. One that also cures an earlier finding is listed once, with both diagnostics."""
    shares_preferred = False
    for action in actions:
        listed = by_title.setdefault(action.title.removesuffix(_RECOMMENDED), action)
        if listed is not action and (listed.edit, listed.command) == (action.edit, action.command):
            listed.diagnostics = [*(listed.diagnostics or ()), *(action.diagnostics or ())]
            shares_preferred = shares_preferred or bool(listed.is_preferred)
    if shares_preferred:
        for action in actions:
            action.is_preferred, action.title = None, action.title.removesuffix(_RECOMMENDED)


def offers_install(server: Server, finding: Finding) -> bool:
    return bool(server.options.editor_commands and server.options.trusted) and finding.remedy == "install"


def show_command(server: Server, command: str) -> None:
    server.window_show_message(types.ShowMessageParams(types.MessageType.Info, f"Run: {command}"))


def show_description(server: Server, description: str) -> None:
    server.window_show_message(types.ShowMessageParams(types.MessageType.Info, description))


def _findings_at(session: Session, path: str, asked: types.Range) -> Iterator[Finding]:
    session.refresh()
    file = notebook_of(path, session.notebooks) or path
    if is_script(file) and session.takes(file):
        # Scripts are checked after a pause, and an edit must be made for the text as it is now.
        run_to_end(session.check_scripts([file]))
    lines = LineMap(session.document(path).text)
    for finding in session.findings():
        if finding.span and finding.span.path == path:
            first_line, _ = lines.position(finding.span.start)
            last_line, _ = lines.position(finding.span.end)
            if first_line <= asked.end.line and last_line >= asked.start.line:
                yield finding


def _actions(server: Server, session: Session, finding: Finding, path: str) -> list[types.CodeAction]:
    """Return the finding's fixes, then the editor's install command, then the comment that silences it.

    The preferred one is the first edit that keeps what a program does, or else the install, which asks before it acts.
    """
    diagnostics = [diagnostic(finding, server.publisher.positions(session, path, finding), server.options)]
    actions: list[types.CodeAction] = []
    safe: list[types.CodeAction] = []
    for fix in session.fixes(finding):
        if action := _action(server, session, finding, fix, diagnostics):
            actions.append(action)
            if action.edit and not fix.changes_behaviour:
                safe.append(action)
    if offers_install(server, finding):
        actions.append(_install_action(server, session.report_of(finding), path, diagnostics))
        safe.append(actions[-1])
    if safe:
        safe[0].is_preferred = True
        safe[0].title += _RECOMMENDED if len(actions) > 1 else ""
    # A comment in a generated file would last only until the file is written again.
    comment = None if _is_generated(session, path) else silencing(finding, session.document(path, finding))
    if comment and (action := _action(server, session, finding, comment, diagnostics)):
        actions.append(action)
    return actions


def _install_action(server: Server, report: Report, path: str, diagnostics: list[types.Diagnostic]) -> types.CodeAction:
    folder = server.owner(path)
    arguments = [folder.uri if folder else None]
    if folder and folder.session and folder.session.has_sub_environments:
        # The status may describe another of the folder's environments than this finding's.
        arguments.append(path_of_environment(report.context.environment))
    command = types.Command("Fix Torch Install", EDITOR_INSTALL, arguments=arguments)
    return types.CodeAction(command.title, types.CodeActionKind.QuickFix, diagnostics, command=command)


def _action(
    server: Server, session: Session, finding: Finding, fix: Fix, diagnostics: list[types.Diagnostic]
) -> types.CodeAction | None:
    """Turn a fix into an action. Return None if a text that it edits has changed since it was worked out."""
    documents = [session.document(path, finding) for path in dict.fromkeys(edit.span.path for edit in fix.edits)]
    if not all(_is_current(server, document) for document in documents):
        return None
    if not all(_survives_an_editor(document) for document in documents):
        if fix.changes_behaviour:
            return None
        command = "torchready fix --change-versions" if fix.changes_version else "torchready fix"
        fix = fix._replace(edits=(), command=command)
    return types.CodeAction(
        server.options.worded(fix.title),
        types.CodeActionKind.QuickFix,
        diagnostics,
        edit=_workspace_edit(server, session, finding, fix) if fix.edits else None,
        command=_command_of(server, fix),
    )


def _command_of(server: Server, fix: Fix) -> types.Command | None:
    """Return what the editor runs after the edit: it shows the command to run, or what the title had no room for."""
    if fix.command:
        return types.Command(fix.title, SHOW_COMMAND, arguments=[fix.command])
    if fix.description:
        return types.Command(fix.title, SHOW_DESCRIPTION, arguments=[f"{server.options.worded(fix.description)}."])
    return None


def _is_current(server: Server, document: Document) -> bool:
    if (text := server.publisher.open_text(document.path)) is not None:
        return text == document.text
    if document.path in server.notebooks:
        # The editor holds its cells, and would overwrite an edit of its file.
        return False
    try:
        return read_document(document.path).text == document.text
    except Unreadable:
        return False


def _survives_an_editor(document: Document) -> bool:
    # An editor opens a closed file as UTF-8 unless it has a byte-order mark, and would save other bytes as U+FFFD.
    return not has_kept_bytes(document.text) and (bool(document.bom) or not_utf8(document) is None)


def _is_generated(session: Session, path: str) -> bool:
    manifests = (manifest for route in session.routes_using(path) for manifest in route.manifests)
    return any(manifest.generator for manifest in manifests if manifest.path == path)


def _workspace_edit(server: Server, session: Session, finding: Finding, fix: Fix) -> types.WorkspaceEdit:
    publisher = server.publisher
    edits_by_path: dict[str, list[types.TextEdit]] = {}
    for edit in fix.edits:
        edit_range = publisher.positions(session, edit.span.path, finding).range(edit.span)
        edits_by_path.setdefault(edit.span.path, []).append(types.TextEdit(edit_range, edit.text))
    if not get_capability(server.client_capabilities, "workspace.workspace_edit.document_changes"):
        return types.WorkspaceEdit({publisher.uri(path): edits for path, edits in edits_by_path.items()})
    versioned = []
    for path, edits in edits_by_path.items():
        document = types.OptionalVersionedTextDocumentIdentifier(publisher.uri(path), publisher.version(path))
        versioned.append(types.TextDocumentEdit(document, edits))
    return types.WorkspaceEdit(document_changes=versioned)
