"""Diagnostics and status, each sent only when it differs from what the client has."""

from collections.abc import Callable, Mapping

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from torchready.formats.file_names import is_script
from torchready.lsp.folder import Folder
from torchready.lsp.options import Options
from torchready.lsp.positions import BOM, Positions, uri_of
from torchready.model.finding import Finding
from torchready.model.paths import is_within
from torchready.model.urls import redacted
from torchready.report.headline import headline
from torchready.report.readiness import diagnosis, next_step, rows
from torchready.session.session import Session

SOURCE = "torchready"
STATUS = "torchready/status"

_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "info": types.DiagnosticSeverity.Information,
}


def diagnostic(finding: Finding, positions: Positions, options: Options) -> types.Diagnostic:
    assert finding.span is not None
    message = options.worded(finding.message)
    severity = _SEVERITIES[finding.severity]
    return types.Diagnostic(positions.range(finding.span), message, severity, code=finding.rule, source=SOURCE)


class Publisher:
    def __init__(
        self,
        server: LanguageServer,
        uris: Mapping[str, str],
        texts: Mapping[str, str],
        versions: Mapping[str, int],
        owner: Callable[[str], Folder | None],
    ) -> None:
        """`uris` has the client's own spelling for each open document, and `texts` and `versions` go by that URI.

        `owner` finds a path's innermost folder.
        """
        self._server = server
        self._uris = uris
        self._texts = texts
        self._versions = versions
        self._owner = owner
        self._found: dict[Folder, dict[str, list[types.Diagnostic]]] = {}
        self._sent: dict[str, tuple[str, list[types.Diagnostic]]] = {}
        self._statuses: dict[Folder, dict[str, object]] = {}
        self.options = Options()
        self.awaited: dict[str, set[Folder]] = {}
        """Documents that have changed, with the folders that have yet to check the new text.

        Nothing is sent for one until they have, so that its diagnostics are of the version that they name. It is then
        sent even if nothing differs, since the client may have moved or dropped what it had.
        """

    @property
    def encoding(self) -> str:
        return self._server.workspace.position_encoding or "utf-16"

    def uri(self, path: str) -> str:
        return self._uris.get(path) or uri_of(path)

    def version(self, path: str) -> int | None:
        """None for a file that is not open."""
        return self._versions.get(self._uris.get(path, ""))

    def open_text(self, path: str) -> str | None:
        text = self._texts.get(self._uris.get(path, ""))
        return None if text is None else text.removeprefix(BOM)

    def positions(self, session: Session, path: str, finding: Finding | None = None) -> Positions:
        after_bom = path in self._uris and self._texts.get(self._uris[path], "").startswith(BOM)
        return Positions(session.document(path, finding).text, self.encoding, after_bom=after_bom)

    def publish(self, folder: Folder) -> None:
        session, now = folder.session, self._diagnostics(folder)
        before, self._found[folder] = self._found.get(folder, {}), now
        edited = {path for path, late in self.awaited.items() if folder in late and self._has_checked(session, path)}
        for path in edited:
            self.awaited[path].remove(folder)
        self.awaited = {path: late for path, late in self.awaited.items() if late}
        for path in {*before, *now, *edited}:
            if self._found.keys().isdisjoint(self.awaited.get(path, ())):
                self._send(path, even_if_same=path in edited)
        if session:
            self._publish_status(folder, session)
        else:
            del self._found[folder]
            self._statuses.pop(folder, None)

    def _has_checked(self, session: Session | None, path: str) -> bool:
        """Project files are checked at once, and scripts and cells after a pause."""
        text = self.open_text(path)
        if session is None or text is None:
            return True
        is_cell = any(cell.path == path for cells in session.notebooks.values() for cell in cells)
        if not (is_cell or (is_script(path) and session.takes(path))):
            return True
        checked = session.scripts.document(path)
        return checked is not None and checked.text.removeprefix(BOM) == text

    def _diagnostics(self, folder: Folder) -> dict[str, list[types.Diagnostic]]:
        if (session := folder.session) is None:
            return {}
        found: dict[str, list[types.Diagnostic]] = {}
        positions: dict[tuple[str, bool], Positions] = {}
        for finding in session.findings():
            if finding.span and self.speaks_for(folder, path := finding.span.path):
                if (text := (path, finding.route is None)) not in positions:
                    positions[text] = self.positions(session, path, finding)
                found.setdefault(path, []).append(diagnostic(finding, positions[text], self.options))
        return found

    def _send(self, path: str, *, even_if_same: bool) -> None:
        """Several folders can include one file, and a client keeps only the last list that it was sent for it."""
        diagnostics: list[types.Diagnostic] = []
        for found in self._found.values():
            diagnostics += [one for one in found.get(path, ()) if one not in diagnostics]
        old_uri, old = self._sent.pop(path, (self.uri(path), []))
        uri = self.uri(path) if diagnostics or path in self._uris else old_uri
        self._sent.update({path: (uri, diagnostics)} if diagnostics else {})
        if old_uri != uri:
            # The client spells the file's URI otherwise than we did, and may keep the two apart.
            self._server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(old_uri, []))
        if even_if_same or (old_uri, old) != (uri, diagnostics):
            params = types.PublishDiagnosticsParams(uri, diagnostics, self.version(path))
            self._server.text_document_publish_diagnostics(params)

    def publish_failure(self, folder: Folder, error: BaseException) -> None:
        """What is shown may be out of date, and the status must not say that all is well."""
        detail = redacted(f"torchready failed to check this folder: {error!r}. Its log says where.")
        self._statuses[folder] = {
            "status": "unknown",
            "text": "Check failed",
            "detail": detail,
            "folder": folder.uri or uri_of(folder.scope.folder),
            "rows": [],
            "notes": [detail],
            "environment": None,
        }
        self._server.protocol.notify(STATUS, self._statuses[folder])

    def speaks_for(self, folder: Folder, path: str) -> bool:
        """A folder inside another has its own environment, so it alone reports on its files."""
        owner = self._owner(path)
        return owner is None or owner is folder or not is_within(owner.scope.folder, folder.scope.folder)

    def _publish_status(self, folder: Folder, session: Session) -> None:
        worded, environment = self.options.worded, session.context.environment
        table = [{"label": row.label, "verdict": row.verdict, "text": worded(row.text)} for row in rows(session)]
        closing = [
            worded(text) for text in (diagnosis(session), f"Next: {next_step(session)}", *folder.complaints.values())
        ]
        status: dict[str, object] = {
            "status": session.report.status,
            "text": headline(session),
            "detail": "\n".join([*(f"{row['label']}: {row['text']}" for row in table), "", *closing]),
            "folder": folder.uri or uri_of(folder.scope.folder),
            "rows": table,
            "notes": closing,
            "environment": environment
            and (environment.interpreter if environment.kind == "system" else environment.root),
        }
        if status != self._statuses.get(folder):
            self._statuses[folder] = status
            self._server.protocol.notify(STATUS, status)
