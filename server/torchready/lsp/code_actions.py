"""Quick-fixes. They are worked out when asked for, and carry their edits."""

from collections.abc import Iterator

from lsprotocol import types
from pygls.capabilities import get_capability

from torchready.fixes.silence import silencing
from torchready.formats.file_names import is_script
from torchready.lsp.publishing import diagnostic
from torchready.lsp.state import Server
from torchready.model.encoding import has_kept_bytes, not_utf8
from torchready.model.finding import Finding, Fix
from torchready.model.text import Document, LineMap
from torchready.project.files import Unreadable
from torchready.session.session import Session
from torchready.system.fs import read_document

SHOW_COMMAND = "torchready.showCommand"
EDITOR_INSTALL = "torchready.fixInstall"


async def code_actions(server: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    if params.context.only and types.CodeActionKind.QuickFix not in params.context.only:
        return []
    by_title: dict[str, types.CodeAction] = {}
    for session, path in await server.sessions_for(params.text_document.uri):
        for finding in _findings_at(session, path, params.range):
            for action in _actions(server, session, finding, path):
                by_title.setdefault(action.title, action)
    return list(by_title.values())


def _findings_at(session: Session, path: str, asked: types.Range) -> Iterator[Finding]:
    session.refresh()
    book = next((book for book, cells in session.notebooks.items() if any(cell.path == path for cell in cells)), path)
    if is_script(book) and session.takes(book):
        # Scripts are checked after a pause, and an edit must be made for the text as it is now.
        list(session.check_scripts([book]))
    lines = LineMap(session.document(path).text)
    for finding in session.findings():
        if finding.span and finding.span.path == path:
            first, last = (lines.position(offset)[0] for offset in finding.span[1:])
            if first <= asked.end.line and last >= asked.start.line:
                yield finding


def _actions(server: Server, session: Session, finding: Finding, path: str) -> list[types.CodeAction]:
    shown = [diagnostic(finding, server.publisher.positions(session, path, finding), server.options)]
    actions: list[types.CodeAction] = []
    for fix in session.fixes(finding):
        if action := _action(server, session, finding, fix, shown):
            action.is_preferred = not actions and bool(action.edit) and not fix.changes_behaviour
            actions.append(action)
    comment = None if _is_generated(session, path) else silencing(finding, session.document(path, finding))
    silence = _action(server, session, finding, comment, shown) if comment else None
    if server.options.editor_commands and server.options.trusted and "`torchready install`" in finding.advice:
        folder = server.owner(path)
        command = types.Command("Fix Torch Install", EDITOR_INSTALL, arguments=[folder.uri if folder else None])
        actions.append(types.CodeAction(command.title, types.CodeActionKind.QuickFix, shown, command=command))
    return [*actions, silence] if silence else actions


def _action(
    server: Server, session: Session, finding: Finding, fix: Fix, shown: list[types.Diagnostic]
) -> types.CodeAction | None:
    """None where a text that the fix edits is no longer the one that it was worked out from."""
    documents = [session.document(path, finding) for path in dict.fromkeys(edit.span.path for edit in fix.edits)]
    if not all(_is_current(server, document) for document in documents):
        return None
    if not all(_survives_an_editor(document) for document in documents):
        if fix.changes_behaviour:
            return None
        fix = fix._replace(edits=(), command="torchready fix" + " --change-versions" * fix.changes_version)
    return types.CodeAction(
        server.options.worded(fix.title),
        types.CodeActionKind.QuickFix,
        shown,
        edit=_workspace_edit(server, session, finding, fix) if fix.edits else None,
        command=types.Command(fix.title, SHOW_COMMAND, arguments=[fix.command]) if fix.command else None,
    )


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
    """An editor opens a closed file as UTF-8 unless it has a byte-order mark, and would save other bytes as U+FFFD."""
    return not has_kept_bytes(document.text) and (bool(document.bom) or not_utf8(document) is None)


def _is_generated(session: Session, path: str) -> bool:
    """A comment there would last only until the file is written again."""
    return any(one.generator for route in session.project.routes for one in route.manifests if one.path == path)


def _workspace_edit(server: Server, session: Session, finding: Finding, fix: Fix) -> types.WorkspaceEdit:
    publisher = server.publisher
    edits: dict[str, list[types.TextEdit]] = {}
    for edit in fix.edits:
        place = publisher.positions(session, edit.span.path, finding).range(edit.span)
        edits.setdefault(edit.span.path, []).append(types.TextEdit(place, edit.text))
    if not get_capability(server.client_capabilities, "workspace.workspace_edit.document_changes"):
        return types.WorkspaceEdit({publisher.uri(path): own for path, own in edits.items()})
    versioned = [
        types.TextDocumentEdit(
            types.OptionalVersionedTextDocumentIdentifier(publisher.uri(path), publisher.version(path)), own
        )
        for path, own in edits.items()
    ]
    return types.WorkspaceEdit(document_changes=versioned)


def show_command(server: Server, command: str) -> None:
    server.window_show_message(types.ShowMessageParams(types.MessageType.Info, f"Run: {command}"))
