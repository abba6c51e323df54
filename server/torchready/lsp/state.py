"""The server's state: its folders and the documents that are open."""

import asyncio
import logging
import os
import sys
from collections.abc import Collection, Mapping, Sequence
from typing import BinaryIO, cast

from lsprotocol import types
from pygls.exceptions import JsonRpcException, PyglsError
from pygls.lsp.server import LanguageServer

from torchready import __version__
from torchready.formats.file_names import is_script
from torchready.formats.registry import kind_of
from torchready.lsp.background import in_background
from torchready.lsp.folder import Folder, PendingMachine
from torchready.lsp.options import ClientOptions, from_folder
from torchready.lsp.positions import BOM, path_of
from torchready.lsp.protocol import ClientInput, ServerProtocol
from torchready.lsp.publishing import Publisher
from torchready.model.errors import UserError
from torchready.model.paths import is_within, joined, name_of, parent, relative
from torchready.model.text import Document
from torchready.resolve.context import CheckContext
from torchready.session.following import WorkspaceScope
from torchready.session.machines import MachineSource, load_machine
from torchready.session.session import Session, is_only_script
from torchready.system.fs import resolved
from torchready.system.workspace.discovery import is_installed

logger = logging.getLogger("torchready")


class Server(LanguageServer):
    """The language server, which hands each open document to the folders that read it."""

    protocol: ServerProtocol

    def __init__(self) -> None:
        python_cells = [types.NotebookCellLanguage("python")]
        super().__init__(
            "torchready",
            __version__,
            protocol_cls=ServerProtocol,
            # Under incremental sync pygls corrupts a text that holds a form feed or U+2028.
            text_document_sync_kind=types.TextDocumentSyncKind.Full,
            notebook_document_sync=types.NotebookDocumentSyncOptions(
                [types.NotebookDocumentFilterWithCells(python_cells)]
            ),
        )
        self.options = ClientOptions()
        self.folders: dict[str, Folder] = {}
        self.uris: dict[str, str] = {}
        """The client's URI for each open document's path."""
        self._paths: dict[str, str] = {}
        """The path of each open document and notebook, by URI."""
        self.buffers: dict[str, Document] = {}
        self.notebooks: dict[str, tuple[Document, ...]] = {}
        """The code cells of each open notebook. A cell's path is its URI."""
        self.texts: dict[str, str] = {}
        """The text of each open document and cell, by URI, exactly as the client has it."""
        self.versions: dict[str, int] = {}
        """The client's number for each of those texts."""
        self._kernels: dict[str, str | None] = {}
        """The environment that the client has named for a notebook's kernel."""
        self._focus: str | None = None
        self.publisher = Publisher(self, self.uris, self.texts, self.versions, self.owner)
        self.is_asking_index = False
        self._unchecked_edits: dict[Folder, set[str]] = {}
        self._machine_file: str | None = None
        self._machine: PendingMachine | None = None

    def start_io(self, stdin: BinaryIO | None = None, stdout: BinaryIO | None = None) -> None:
        self.protocol.client_input = ClientInput(stdin or sys.stdin.buffer)
        super().start_io(cast(BinaryIO, self.protocol.client_input), stdout)

    # Messages to the client

    def report_server_error(self, error: Exception, source: type[PyglsError] | type[JsonRpcException]) -> None:
        """Log an error, for which pygls would show a pop-up."""
        logger.error("%s", source.__name__, exc_info=error)

    def complain(self, text: str) -> None:
        self.window_show_message(types.ShowMessageParams(types.MessageType.Warning, f"torchready: {text}"))

    def complain_of_settings(self, text: str) -> None:
        # An editor with commands of its own shows the status, which holds this. Others would never hear of it.
        if not self.options.editor_commands:
            self.complain(text)

    def publish(self, folder: Folder, edited: Collection[str] | None = None) -> None:
        """Check a folder and send the outcome. `edited` are the only documents that have changed, if that is known."""
        if (session := folder.session) is None:
            return
        try:
            if self._check_with_open_includes(folder, session):
                edited = None
            self.publisher.publish(folder, session, edited)
        except Exception as error:
            self.fail(folder, error)

    def publish_files(self, folder: Folder, paths: Collection[str]) -> None:
        """Check a folder and send the diagnostics of some project files alone."""
        if (session := folder.session) is None:
            return
        try:
            if self._check_with_open_includes(folder, session):
                self.publisher.publish(folder, session, None)
            else:
                self.publisher.publish_files(folder, session, paths)
        except Exception as error:
            self.fail(folder, error)

    def _check_with_open_includes(self, folder: Folder, session: Session) -> bool:
        """Check, and again while that brings in files that are open and may be unsaved. Tell whether it did."""
        has_new_buffers = False
        session.check()
        while self._lend_buffers(folder, session):
            session.check()
            has_new_buffers = True
        return has_new_buffers

    def fail(self, folder: Folder, error: BaseException) -> None:
        logger.error("checking %s failed", folder.scope.folder, exc_info=error)
        self.publisher.publish_failure(folder, error)

    # Folders

    def add_folder(self, path: str, uri: str | None) -> None:
        self.remove_folder(path)
        environment = self.options.environments.get(uri or "") or self.options.env
        machine = self._current_machine(path)
        scope = WorkspaceScope(
            path,
            [path],
            environment=from_folder(path, environment),
            is_loose=uri is None,
            in_editor=True,
            current_folder=None if self.options.editor_commands else path,
        )
        folder = self.folders[path] = Folder(uri, scope, self)
        folder.start(machine, lambda session: self._fill(folder, session))

    def remove_folder(self, path: str) -> None:
        if folder := self.folders.pop(path, None):
            folder.close()
            self.publisher.withdraw(folder)

    def reassign_documents(self) -> None:
        """Give each open document to its owner, after folders have come or gone."""
        for path in (*self.buffers, *self.notebooks):
            self._ensure_folder(path)
        for folder in self.folders.values():
            if folder.session:
                self._fill(folder, folder.session)
                folder.check_all()

    def owner(self, path: str) -> Folder | None:
        """Return the innermost folder around a file, or around the notebook if the path is a cell's."""
        path = notebook_of(path, self.notebooks) or path
        around = [folder for folder in self.folders.values() if _holds(folder, path)]
        return max(around, key=lambda folder: len(folder.scope.folder), default=None)

    async def sessions_for(self, uri: str) -> list[tuple[Session, str]]:
        """Return the sessions that report on a document, its owner's first, each with the document's path there."""
        path = self.path_of(uri) or uri
        folders = []
        if owner := self.owner(path):
            await owner.loaded.wait()
            folders.append(owner)
        folders += [folder for folder in self._readers(path) if folder is not owner]
        for folder in folders:
            folder.publish_rest()
        return [
            (folder.session, path) for folder in folders if folder.session and self.publisher.speaks_for(folder, path)
        ]

    async def session_for(self, uri: str) -> tuple[Session, str] | None:
        sessions = await self.sessions_for(uri)
        return sessions[0] if sessions else None

    def _current_machine(self, folder: str) -> PendingMachine:
        """Return the shared machine. Only a folder keeps it up to date, so it is loaded again after the last one."""
        sessions = [other.session for other in self.folders.values() if other.session]
        if sessions:
            self._machine = asyncio.get_running_loop().create_future()
            self._machine.set_result((sessions[0].source, sessions[0].base_context))
        elif self._machine is None or self._machine.done():
            self._machine_file = self._machine_file or from_folder(folder, self.options.machine)
            self._machine = asyncio.ensure_future(self._load_machine())
        return self._machine

    async def _load_machine(self) -> tuple[MachineSource, CheckContext]:
        files = [self._machine_file] if self._machine_file else []
        source = MachineSource(os.environ, files)
        try:
            return source, await in_background(load_machine, source)
        except UserError as error:
            self.complain(f"{error}. This machine is used instead.")
        source = MachineSource(os.environ, failed_files=files)
        return source, await in_background(load_machine, source)

    def _fill(self, folder: Folder, session: Session) -> None:
        self._lend_buffers(folder, session)
        session.notebooks = {path: cells for path, cells in self.notebooks.items() if self.owner(path) is folder}
        if self._focus and self.owner(self._focus) is folder:
            session.set_focus(self._focus)
        self._follow_kernels(folder)

    def _follow_kernels(self, folder: Folder) -> None:
        kernels = {path: self._kernels.get(path) for path in self.notebooks if self.owner(path) is folder}
        if kernels != folder.scope.kernels:
            folder.scope = folder.scope._replace(kernels=kernels)
            folder.reload({"environment"})

    def _lend_buffers(self, folder: Folder, session: Session) -> bool:
        """Give a session the open documents that it reads and lacks, and return whether there were any."""
        lacking = [path for path in self.buffers if path not in session.buffers and self._reads(folder, path)]
        for path in lacking:
            session.set_buffer(path, self.buffers[path])
        return bool(lacking)

    def _readers(self, path: str) -> list[Folder]:
        return [folder for folder in self.folders.values() if self._reads(folder, path)]

    def _reads(self, folder: Folder, path: str) -> bool:
        """Tell whether a folder checks a file, or includes it from one. Typing in other files costs nothing."""
        session = folder.session
        if session and (path in session.buffers or path in session.disk.stamps):
            return True
        return _is_checked(path) and self.owner(path) is folder

    def _ensure_folder(self, path: str) -> None:
        """Make a folder for a file that was opened outside the workspace."""
        # "Go to definition" opens library code, which is not the user's to mend.
        if self.owner(path) is None and _is_checked(path) and not is_installed(path):
            self.add_folder(parent(path), None)

    # Documents

    def path_of(self, uri: str) -> str | None:
        """Return a URI's path as the workspace spells it. A client may name a folder through a link, and files not."""
        if uri in self._paths:
            return self._paths[uri]
        path = path_of(uri)
        roots = [root for root, folder in self.folders.items() if folder.uri]
        if path is None or any(is_within(path, root) for root in roots):
            return path
        real_path = f"{resolved(parent(path)).rstrip('/')}/{name_of(path)}"
        for root in roots:
            real_root = resolved(root)
            if is_within(real_path, real_root):
                return joined(root, relative(real_path, real_root))
        return path

    def set_focus(self, uri: str | None) -> None:
        """Have the status of a file's folder describe that file. Other folders stay with their last one."""
        self._focus = self.path_of(uri) if uri else None
        folders = [self.owner(self._focus)] if self._focus else list(self.folders.values())
        for folder in filter(None, folders):
            if folder.session and folder.session.focus != self._focus:
                folder.session.set_focus(self._focus)
                self.publish(folder, ())

    def set_kernel(self, uri: str, environment: str | None) -> None:
        if (path := self.path_of(uri)) is None:
            return
        self._kernels[path] = environment
        if folder := self.owner(path):
            self._follow_kernels(folder)

    def set_document(self, uri: str, text: str, version: int) -> None:
        """Take the text of a document that was opened or edited. Requests see it at once, before it is checked."""
        if (path := self.path_of(uri)) is None:
            return
        document = self.buffers[path] = Document(path, text.removeprefix(BOM))
        self._paths[uri], self.uris[path] = path, uri
        self.texts[uri], self.versions[uri] = text, version
        self._ensure_folder(path)
        for folder in self._await_readers(path):
            if folder.session is None:
                continue
            folder.session.set_buffer(path, document)
            if is_only_script(path):
                folder.check_script(path)
            else:
                self._unchecked_edits.setdefault(folder, set()).add(path)
                self.protocol.after_burst(self._check_edits)

    def _check_edits(self) -> None:
        edits, self._unchecked_edits = self._unchecked_edits, {}
        for folder, paths in edits.items():
            folder.check_edits(paths)

    def close_document(self, uri: str) -> None:
        if (path := self.path_of(uri)) is None:
            return
        for by_uri in (self._paths, self.texts, self.versions):
            by_uri.pop(uri, None)
        for other_uri, other_path in self._paths.items():
            # The same file is still open under another name.
            if other_path == path and other_uri in self.texts:
                self.set_document(other_uri, self.texts[other_uri], self.versions[other_uri])
                return
        self.buffers.pop(path, None)
        for folder in self._await_readers(path):
            if folder.session is None:
                continue
            folder.session.close_buffer(path)
            if is_only_script(path):
                folder.check_script(path)
            else:
                folder.check_all()
        self._forget(path)

    def _await_readers(self, path: str) -> list[Folder]:
        """Hold back a document's diagnostics until the folders that read it have checked it, and return those."""
        readers = self._readers(path)
        if readers:
            self.publisher.awaited[path] = set(readers)
        return readers

    def set_notebook(self, uri: str, cells: Sequence[Document]) -> None:
        if (path := self.path_of(uri)) is None:
            return
        self._paths[uri] = path
        self._ensure_folder(path)
        before = self._drop_notebook(path, keeping={cell.path for cell in cells})
        self.notebooks[path] = tuple(cells)
        if folder := self.owner(path):
            self.publisher.awaited.update({cell.path: {folder} for cell in cells if cell not in before})
            if folder.session:
                folder.session.notebooks[path] = tuple(cells)
            self._follow_kernels(folder)
            folder.check_script(path)

    def close_notebook(self, uri: str) -> None:
        if (path := self.path_of(uri)) is None:
            return
        self._drop_notebook(path)
        self._kernels.pop(path, None)
        if folder := self.owner(path):
            self._follow_kernels(folder)
            folder.check_script(path)
        self._paths.pop(uri, None)
        self._forget(path)

    def _drop_notebook(self, path: str, keeping: Collection[str] = ()) -> tuple[Document, ...]:
        """Remove a notebook's cells and return them. Only those in `keeping` are still awaited."""
        cells = self.notebooks.pop(path, ())
        for cell in cells:
            if cell.path not in keeping:
                self.publisher.awaited.pop(cell.path, None)
        folder = self.owner(path)
        if folder and folder.session:
            folder.session.notebooks.pop(path, None)
        return cells

    def _forget(self, path: str) -> None:
        """Forget a closed document, and its folder if that was made for open files and has none left."""
        self.publisher.awaited.pop(path, None)
        folder = self.owner(path)
        if folder and folder.uri is None:
            owners = map(self.owner, (*self.buffers, *self.notebooks))
            if folder not in owners:
                self.remove_folder(folder.scope.folder)
        self.uris.pop(path, None)


def notebook_of(cell_path: str, notebooks: Mapping[str, Sequence[Document]]) -> str | None:
    """Return the path of the open notebook that has this cell."""
    for path, cells in notebooks.items():
        if any(cell.path == cell_path for cell in cells):
            return path
    return None


def _holds(folder: Folder, path: str) -> bool:
    if folder.scope.is_loose:
        return parent(path) == folder.scope.folder
    return is_within(path, folder.scope.folder)


def _is_checked(path: str) -> bool:
    return kind_of(path) is not None or is_script(path)
