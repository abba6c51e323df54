"""Diagnostics and status, each sent only when it differs from what the client has."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from itertools import compress
from operator import is_not

from lsprotocol import types
from pygls.capabilities import get_capability
from pygls.lsp.server import LanguageServer

from torchready.checker.report import Report
from torchready.checker.route import RouteResult
from torchready.formats.file_names import is_script
from torchready.lsp.folder import Folder
from torchready.lsp.next_step import next_action
from torchready.lsp.options import ClientOptions
from torchready.lsp.positions import BOM, Positions, uri_of
from torchready.lsp.rule_links import rule_link
from torchready.lsp.targets import path_of_environment, target_notes, targets
from torchready.matrix.builds import Build
from torchready.model.finding import Finding
from torchready.model.paths import is_within
from torchready.model.urls import redacted
from torchready.report.missing import shown_status
from torchready.report.readiness import diagnosis, next_step, rows
from torchready.session.session import Session

SOURCE = "torchready"
STATUS = "torchready/status"
REPORT_OUTDATED = "torchready/reportOutdated"

_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "info": types.DiagnosticSeverity.Information,
}


def diagnostic(finding: Finding, positions: Positions, options: ClientOptions) -> types.Diagnostic:
    assert finding.span is not None
    message = options.worded(finding.message)
    severity = _SEVERITIES[finding.severity]
    return types.Diagnostic(
        positions.range(finding.span),
        message,
        severity,
        code=finding.rule,
        code_description=rule_link(finding.rule),
        source=SOURCE,
    )


class _Published:
    """What the client was last told about one folder."""

    def __init__(self) -> None:
        self.findings: dict[int, Finding] | None = None
        """By `id`, since a check keeps the findings that did not change. None when all must be rendered again."""
        self.sent_ahead: set[str] = set()
        """The files that were rendered by themselves since `findings` was taken."""
        self.diagnostics: dict[str, list[types.Diagnostic]] = {}
        self.status: dict[str, object] | None = None
        self.results: Sequence[RouteResult] = ()
        """The results that the inlay hints show."""


class Publisher:
    """Tells the client what the folders have found."""

    def __init__(
        self,
        server: LanguageServer,
        uris: Mapping[str, str],
        texts: Mapping[str, str],
        versions: Mapping[str, int],
        owner: Callable[[str], Folder | None],
    ) -> None:
        """Follow the server's open documents.

        `uris` has the client's own spelling for each, and `texts` and `versions` go by that URI. `owner` finds a
        path's innermost folder.
        """
        self._server = server
        self._uris = uris
        self._texts = texts
        self._versions = versions
        self._owner = owner
        self._published: dict[Folder, _Published] = {}
        self._sent: dict[str, tuple[str, list[types.Diagnostic]]] = {}
        self._unsent: set[str] = set()
        """The paths whose diagnostics may differ from those that were sent."""
        self._reported: set[Folder] = set()
        """The folders whose report the client has been sent since they were last checked."""
        self.options = ClientOptions()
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
        """Return the client's number for a document's text, or None if it is not open."""
        return self._versions.get(self._uris.get(path, ""))

    def open_text(self, path: str) -> str | None:
        text = self._texts.get(self._uris.get(path, ""))
        return None if text is None else text.removeprefix(BOM)

    def positions(self, session: Session, path: str, finding: Finding | None = None) -> Positions:
        after_bom = path in self._uris and self._texts.get(self._uris[path], "").startswith(BOM)
        return Positions(session.document(path, finding).text, self.encoding, after_bom=after_bom)

    def _location(self, session: Session, finding: Finding) -> types.Location:
        assert finding.span is not None
        path = finding.span.path
        return types.Location(self.uri(path), self.positions(session, path, finding).range(finding.span))

    def speaks_for(self, folder: Folder, path: str) -> bool:
        """Tell whether a folder reports on a file. It leaves that to a workspace folder that is nested in it."""
        owner = self._owner(path)
        return owner is None or owner is folder or not is_within(owner.scope.folder, folder.scope.folder)

    def publish(self, folder: Folder, session: Session, edited: Collection[str] | None) -> None:
        """Send all that has changed. `edited` are the only documents whose text may have, or None if any may."""
        published = self._published.setdefault(folder, _Published())
        checked = self._checked_documents(folder, session, list(self.awaited))
        findings = session.findings()
        by_id = dict(zip(map(id, findings), findings, strict=True))
        if edited is None or published.findings is None:
            paths = published.diagnostics.keys() | _paths_of(findings)
        else:
            paths = {*edited, *checked, *published.sent_ahead} | _paths_that_differ(published.findings, by_id)
        published.findings, published.sent_ahead = by_id, set()
        self._render(folder, session, paths, findings)
        self._send_diagnostics(folder, checked)
        self._send_status(published, _status(folder, session, self.options, partial(self._location, session)))
        self._refresh_hints(published, session)
        self._outdate_report(folder)

    def note_report_sent(self, folder: Folder) -> None:
        self._reported.add(folder)

    def _outdate_report(self, folder: Folder) -> None:
        if folder in self._reported:
            self._reported.remove(folder)
            self._server.protocol.notify(REPORT_OUTDATED, {"folder": folder.uri or uri_of(folder.scope.folder)})

    def publish_files(self, folder: Folder, session: Session, paths: Collection[str]) -> None:
        """Send the diagnostics of some project files ahead of the rest, which takes a walk through the folder."""
        self._published.setdefault(folder, _Published()).sent_ahead.update(paths)
        self._render(folder, session, set(paths), [finding for path in paths for finding in session.findings_in(path)])
        self._send_diagnostics(folder, self._checked_documents(folder, session, paths))

    def withdraw(self, folder: Folder) -> None:
        """Take back the diagnostics of a folder that has left the workspace."""
        self._reported.discard(folder)
        if published := self._published.pop(folder, None):
            self._unsent.update(published.diagnostics)
        self._send_diagnostics(folder, {path for path, late in self.awaited.items() if folder in late})

    def publish_failure(self, folder: Folder, error: BaseException) -> None:
        """Say that a check failed. What is shown may be out of date, so the status must not say that all is well."""
        detail = redacted(f"torchready failed to check this folder: {error!r}. Its log says where.")
        status: dict[str, object] = {
            "status": "unknown",
            "text": "Check failed",
            "detail": detail,
            "folder": folder.uri or uri_of(folder.scope.folder),
            "rows": [],
            "notes": [detail],
            "next": None,
            "environment": None,
            "environments": [],
        }
        if published := self._published.get(folder):
            published.findings, published.status = None, status
        self._server.protocol.notify(STATUS, status)

    def _checked_documents(self, folder: Folder, session: Session, paths: Iterable[str]) -> set[str]:
        """Return those of the documents that waited for a folder, and need not any longer."""
        return {path for path in paths if folder in self.awaited.get(path, ()) and self._has_checked(session, path)}

    def _has_checked(self, session: Session, path: str) -> bool:
        """Tell whether a session's findings are of a document's present text. Scripts and cells lag behind."""
        text = self.open_text(path)
        if text is None:
            return True
        is_cell = any(cell.path == path for cells in session.notebooks.values() for cell in cells)
        if not is_cell and not (is_script(path) and session.takes(path)):
            return True
        analysed = session.scripts.document(path)
        return analysed is not None and analysed.text.removeprefix(BOM) == text

    def _render(self, folder: Folder, session: Session, paths: set[str], findings: Sequence[Finding]) -> None:
        """Replace the diagnostics of some files by those of the `findings` that are in them."""
        published = self._published[folder]
        self._unsent |= paths
        for path in paths:
            published.diagnostics.pop(path, None)
        own_paths = {path for path in paths if self.speaks_for(folder, path)}
        positions: dict[tuple[str, bool], Positions] = {}
        for finding in findings:
            if finding.span and (path := finding.span.path) in own_paths:
                # A script's findings and those of the routes in it may be of different texts.
                text = path, finding.route is None
                if text not in positions:
                    positions[text] = self.positions(session, path, finding)
                published.diagnostics.setdefault(path, []).append(diagnostic(finding, positions[text], self.options))

    def _send_diagnostics(self, folder: Folder, checked: Collection[str]) -> None:
        """Send all that waits for no folder, now that this one has `checked` some of the awaited documents."""
        for path in checked:
            self.awaited[path].remove(folder)
        self.awaited = {path: late for path, late in self.awaited.items() if late}
        for path in self._unsent.union(checked):
            if self._published.keys().isdisjoint(self.awaited.get(path, ())):
                self._unsent.discard(path)
                self._send(path, even_if_same=path in checked)

    def _send(self, path: str, *, even_if_same: bool) -> None:
        # Several folders can include one file, and a client keeps only the last list that it was sent for it.
        diagnostics: list[types.Diagnostic] = []
        for published in self._published.values():
            diagnostics += [new for new in published.diagnostics.get(path, ()) if new not in diagnostics]
        old_uri, old_diagnostics = self._sent.pop(path, (self.uri(path), []))
        uri = self.uri(path) if diagnostics or path in self._uris else old_uri
        if diagnostics:
            self._sent[path] = uri, diagnostics
        if old_uri != uri:
            # The client spells the file's URI otherwise than we did, and may keep the two apart.
            self._server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(old_uri, []))
        if even_if_same or (old_uri, old_diagnostics) != (uri, diagnostics):
            params = types.PublishDiagnosticsParams(uri, diagnostics, self.version(path))
            self._server.text_document_publish_diagnostics(params)

    def _send_status(self, published: _Published, status: dict[str, object]) -> None:
        if status != published.status:
            published.status = status
            self._server.protocol.notify(STATUS, status)

    def _refresh_hints(self, published: _Published, session: Session) -> None:
        """Have the client ask for all inlay hints again. By itself it asks only for the document that it changed."""
        if not get_capability(self._server.client_capabilities, "workspace.inlay_hint.refresh_support"):
            return
        results: list[RouteResult] = []
        for partition in session.partitions:
            results += partition.report.own_routes + partition.report.routes
        earlier, published.results = published.results, results
        if not _select_same_builds(earlier, published.results):
            self._server.workspace_inlay_hint_refresh(None)


def _paths_that_differ(old: Mapping[int, Finding], new: Mapping[int, Finding]) -> set[str]:
    gone = [old[key] for key in old.keys() - new.keys()]
    added = [new[key] for key in new.keys() - old.keys()]
    return _paths_of(gone + added)


def _paths_of(findings: Iterable[Finding]) -> set[str]:
    return {finding.span.path for finding in findings if finding.span}


def _select_same_builds(old: Sequence[RouteResult], new: Sequence[RouteResult]) -> bool:
    if len(old) == len(new):
        # After a keystroke nearly all are the very same objects.
        differs = list(map(is_not, old, new))
        old, new = list(compress(old, differs)), list(compress(new, differs))
    return _selected_builds(old) == _selected_builds(new)


def _selected_builds(results: Sequence[RouteResult]) -> list[Build]:
    return [candidate.build for result in results for candidate in result.selected.values()]


def _status(
    folder: Folder, session: Session, options: ClientOptions, locate: Callable[[Finding], types.Location]
) -> dict[str, object]:
    table = [{"label": row.label, "verdict": row.verdict, "text": options.worded(row.text)} for row in rows(session)]
    step = next_step(session)
    closing = [diagnosis(session), f"Next: {step}", *folder.complaints.values(), *target_notes(session)]
    notes = [options.worded(text) for text in closing]
    status, text = shown_status(session)
    return {
        "status": status,
        "text": text,
        "detail": "\n".join([*(f"{row['label']}: {row['text']}" for row in table), "", *notes]),
        "folder": folder.uri or uri_of(folder.scope.folder),
        "rows": table,
        "notes": notes,
        "next": next_action(step, session.report.worst_problem, locate),
        "environment": path_of_environment(session.context.environment),
        "environments": [_environment(report, folder) for folder, report in session.environment_reports().items()],
        **targets(session),
    }


def _environment(report: Report, folder: str) -> dict[str, object]:
    return {"path": path_of_environment(report.context.environment), "folder": uri_of(folder), "status": report.status}
