"""The server's state: its folders and the documents that are open."""

import asyncio
import logging
import os
from collections.abc import Sequence

from lsprotocol import types
from pygls.capabilities import get_capability
from pygls.exceptions import JsonRpcException, PyglsError
from pygls.lsp.server import LanguageServer

from torchready import __version__
from torchready.check.report import Report
from torchready.formats.file_names import is_script
from torchready.formats.registry import kind_of
from torchready.lsp.background import in_background
from torchready.lsp.folder import Folder
from torchready.lsp.options import Options, from_folder
from torchready.lsp.positions import BOM, path_of
from torchready.lsp.protocol import Protocol
from torchready.lsp.publishing import Publisher
from torchready.matrix.builds import Build
from torchready.model.errors import UserError
from torchready.model.paths import is_within, joined, name_of, parent, relative
from torchready.model.text import Document
from torchready.session.following import WorkspaceScope
from torchready.session.host import Host, MachineChoice, load_host
from torchready.session.session import Session
from torchready.system.fs import resolved
from torchready.system.workspace.discovery import is_installed

log = logging.getLogger("torchready")


class Server(LanguageServer):
    def __init__(self) -> None:
        python_cells = [types.NotebookCellLanguage("python")]
        super().__init__(
            "torchready",
            __version__,
            protocol_cls=Protocol,
            # Under incremental sync pygls corrupts a text that holds a form feed or U+2028.
            text_document_sync_kind=types.TextDocumentSyncKind.Full,
            notebook_document_sync=types.NotebookDocumentSyncOptions(
                [types.NotebookDocumentFilterWithCells(python_cells)]
            ),
        )
        self.options = Options()
        self.folders: dict[str, Folder] = {}
        self.uris: dict[str, str] = {}
        self._paths: dict[str, str] = {}
        """Of open documents and notebooks, by URI."""
        self.buffers: dict[str, Document] = {}
        self.notebooks: dict[str, tuple[Document, ...]] = {}
        """A cell's path is its URI."""
        self.texts: dict[str, str] = {}
        """Of open documents and cells, by URI, exactly as the client has them."""
        self.versions: dict[str, int] = {}
        """The client's number for each of those texts."""
        self.publisher = Publisher(self, self.uris, self.texts, self.versions, self.owner)
        self._picks: dict[Folder, list[Build]] = {}
        self._machine_file: str | None = None
        self._host: asyncio.Future[Host] | None = None

    def report_server_error(self, error: Exception, source: type[PyglsError] | type[JsonRpcException]) -> None:
        """pygls would show a pop-up."""
        log.error("%s", source.__name__, exc_info=error)

    def complain(self, text: str) -> None:
        self.window_show_message(types.ShowMessageParams(types.MessageType.Warning, f"torchready: {text}"))

    def complain_of_settings(self, text: str) -> None:
        """An editor with commands of its own shows the status, which holds this. Others would never hear of it."""
        if not self.options.editor_commands:
            self.complain(text)

    def add_folder(self, path: str, uri: str | None) -> None:
        self.remove_folder(path)
        named = self.options.environments.get(uri or "") or self.options.env
        host = self._current_host(path)
        folder = self.folders[path] = Folder(
            uri, WorkspaceScope(path, [path], from_folder(path, named), uri is None), self
        )
        folder.start(host, lambda session: self._fill(folder, session))

    def remove_folder(self, path: str) -> None:
        if folder := self.folders.pop(path, None):
            folder.close()
            self._picks.pop(folder, None)
            self.publisher.publish(folder)

    def share_out(self) -> None:
        """After folders have come or gone, some files have another owner."""
        for path in (*self.buffers, *self.notebooks):
            self._give_a_folder(path)
        for folder in self.folders.values():
            if folder.session:
                self._fill(folder, folder.session)
                folder.changed()

    def _current_host(self, folder: str) -> "asyncio.Future[Host]":
        """Only a folder keeps its host up to date, so one that has outlived them all is loaded again."""
        if session := next((one.session for one in self.folders.values() if one.session), None):
            self._host = asyncio.get_running_loop().create_future()
            self._host.set_result(session.host)
        elif self._host is None or self._host.done():
            self._machine_file = self._machine_file or from_folder(folder, self.options.machine)
            self._host = asyncio.ensure_future(self._load_host())
        return self._host

    async def _load_host(self) -> Host:
        choice = MachineChoice([self._machine_file] if self._machine_file else ())
        try:
            return await in_background(load_host, choice, os.environ)
        except UserError as error:
            self.complain(f"{error}. This machine is used instead.")
            return (await in_background(load_host, None, os.environ))._replace(wanted=choice)

    def _fill(self, folder: Folder, session: Session) -> None:
        self._lend_buffers(folder, session)
        session.notebooks = {path: cells for path, cells in self.notebooks.items() if self.owner(path) is folder}

    def _lend_buffers(self, folder: Folder, session: Session) -> bool:
        """Whether the session lacked any of the open documents that it reads."""
        lacking = [path for path in self.buffers if path not in session.buffers and self._reads(folder, path)]
        for path in lacking:
            session.set_buffer(path, self.buffers[path])
        return bool(lacking)

    def _reads(self, folder: Folder, path: str) -> bool:
        """Whether the file is the folder's to check, or one that its files include. Typing in others costs nothing."""
        session = folder.session
        is_included = session is not None and (path in session.buffers or path in session.disk.stamps)
        return is_included or (_is_checked(path) and self.owner(path) is folder)

    def publish(self, folder: Folder) -> None:
        if (session := folder.session) is None:
            return
        try:
            report = session.report
            # Only a check tells which files are included, and one of those may be open and unsaved.
            while self._lend_buffers(folder, session):
                report = session.report
            self.publisher.publish(folder)
        except Exception as error:
            self.fail(folder, error)
        else:
            self._refresh_hints(folder, report)

    def fail(self, folder: Folder, error: BaseException) -> None:
        log.error("checking %s failed", folder.scope.folder, exc_info=error)
        self.publisher.publish_failure(folder, error)

    def _refresh_hints(self, folder: Folder, report: Report) -> None:
        """A client asks again only for the document that it changed."""
        selected = [
            candidate.build for result in (*report.own_routes, *report.routes) for candidate in result.selected.values()
        ]
        if selected != self._picks.get(folder, []):
            self._picks[folder] = selected
            if get_capability(self.client_capabilities, "workspace.inlay_hint.refresh_support"):
                self.workspace_inlay_hint_refresh(None)

    def owner(self, path: str) -> Folder | None:
        """The innermost folder around `path`, or around the notebook if it is a cell's."""
        path = next((book for book, cells in self.notebooks.items() if any(cell.path == path for cell in cells)), path)
        around = [
            folder
            for place, folder in self.folders.items()
            if (is_within(path, place) if folder.uri else parent(path) == place)
        ]
        return max(around, key=lambda folder: len(folder.scope.folder), default=None)

    def path_of(self, uri: str) -> str | None:
        """As the workspace spells it. A client may name a folder through a link, and its files without."""
        path = self._paths.get(uri) or path_of(uri)
        places = [place for place, folder in self.folders.items() if folder.uri]
        if path is None or uri in self._paths or any(is_within(path, place) for place in places):
            return path
        real = f"{resolved(parent(path)).rstrip('/')}/{name_of(path)}"
        for place in places:
            if is_within(real, top := resolved(place)):
                return joined(place, relative(real, top))
        return path

    def set_document(self, uri: str, text: str | None, version: int = 0) -> None:
        """None closes it."""
        if (path := self.path_of(uri)) is None:
            return
        if text is None:
            document = None
            for known in (self._paths, self.texts, self.versions):
                known.pop(uri, None)
            if twin := next((other for other, own in self._paths.items() if own == path and other in self.texts), None):
                self.set_document(twin, self.texts[twin], self.versions[twin])
                return
            self.buffers.pop(path, None)
        else:
            self._paths[uri] = path
            document = self.buffers[path] = Document(path, text.removeprefix(BOM))
            self.uris[path], self.texts[uri], self.versions[uri] = uri, text, version
            self._give_a_folder(path)
        readers = [folder for folder in self.folders.values() if self._reads(folder, path)]
        if readers:
            self.publisher.awaited[path] = set(readers)
        for folder in readers:
            if folder.session:
                folder.session.set_buffer(path, document)
                folder.changed([path] if is_script(path) and not kind_of(path) else None)
        if document is None:
            self._forget(path)

    def set_notebook(self, uri: str, cells: Sequence[Document] | None) -> None:
        if (path := self.path_of(uri)) is None:
            return
        self._paths[uri] = path
        self._give_a_folder(path)
        folder, before = self.owner(path), self.notebooks.get(path, ())
        for cell in before:
            if all(cell.path != one.path for one in cells or ()):
                self.publisher.awaited.pop(cell.path, None)
        if folder:
            self.publisher.awaited.update({cell.path: {folder} for cell in cells or () if cell not in before})
        for notebooks in (self.notebooks, *([folder.session.notebooks] if folder and folder.session else [])):
            notebooks.pop(path, None)
            notebooks.update({} if cells is None else {path: tuple(cells)})
        if folder:
            folder.changed([path])
        if cells is None:
            del self._paths[uri]
            self._forget(path)

    def _give_a_folder(self, path: str) -> None:
        # "Go to definition" opens library code, which is not the user's to mend.
        if self.owner(path) is None and _is_checked(path) and not is_installed(path):
            self.add_folder(parent(path), None)

    def _forget(self, path: str) -> None:
        folder = self.owner(path)
        self.publisher.awaited.pop(path, None)
        if (
            folder
            and folder.uri is None
            and all(self.owner(one) is not folder for one in (*self.buffers, *self.notebooks))
        ):
            self.remove_folder(folder.scope.folder)
        self.uris.pop(path, None)

    async def sessions_for(self, uri: str) -> list[tuple[Session, str]]:
        """The sessions that report on a document, its owner's first, each with the document's path there."""
        path = self.path_of(uri) or uri
        if owner := self.owner(path):
            await owner.loaded.wait()
        others = [one for one in self.folders.values() if one is not owner and self._reads(one, path)]
        speaking = [one for one in (owner, *others) if one and self.publisher.speaks_for(one, path)]
        return [(folder.session, path) for folder in speaking if folder.session]

    async def session_for(self, uri: str) -> tuple[Session, str] | None:
        return next(iter(await self.sessions_for(uri)), None)


def _is_checked(path: str) -> bool:
    return bool(kind_of(path)) or is_script(path)
