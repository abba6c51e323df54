"""The language server: which message goes where."""

import asyncio
import gc
import logging
import os
import sys
from collections.abc import Callable
from typing import Any

from lsprotocol import types

from torchready.lsp import code_actions, insights, notebooks, online
from torchready.lsp.lifetime import end_with
from torchready.lsp.options import from_folder, parse_options
from torchready.lsp.positions import path_of, with_changes
from torchready.lsp.state import Server
from torchready.model.paths import is_within
from torchready.model.urls import redacted
from torchready.system.process import end_all

SET_ENVIRONMENT = "torchready/setEnvironment"
SET_FOCUS = "torchready/setFocus"
SET_KERNEL = "torchready/setKernel"
REPORT = "torchready/report"
FINDING_ACTIONS = "torchready/findingActions"
REFRESH = "torchready.refresh"
_USUAL_GC_THRESHOLDS = (700, 10)


def _initialize(server: Server, params: types.InitializeParams) -> None:
    server.options, complaints = parse_options(params.initialization_options)
    server.publisher.options = server.options
    end_with(params.process_id)
    for complaint in complaints:
        server.complain(complaint)


def _initialized(server: Server, _params: types.InitializedParams) -> None:
    uris = [folder.uri for folder in server.workspace.folders.values()]
    if not uris and server.workspace.root_uri:
        uris.append(server.workspace.root_uri)
    for uri in uris:
        if path := path_of(uri):
            server.add_folder(path, uri)


def _folders_changed(server: Server, params: types.DidChangeWorkspaceFoldersParams) -> None:
    for folder in params.event.removed:
        server.remove_folder(path_of(folder.uri) or "")
    for folder in params.event.added:
        if path := path_of(folder.uri):
            _remove_loose_folders(server, within=path)
            server.add_folder(path, folder.uri)
    server.reassign_documents()


def _remove_loose_folders(server: Server, within: str) -> None:
    for path, folder in list(server.folders.items()):
        if folder.scope.is_loose and is_within(path, within):
            server.remove_folder(path)


def _opened(server: Server, params: types.DidOpenTextDocumentParams) -> None:
    server.set_document(params.text_document.uri, params.text_document.text, params.text_document.version)


def _edited(server: Server, params: types.DidChangeTextDocumentParams) -> None:
    uri = params.text_document.uri
    if params.content_changes:
        text = with_changes(server.texts.get(uri, ""), params.content_changes, server.publisher.encoding)
        server.set_document(uri, text, params.text_document.version)


def _closed(server: Server, params: types.DidCloseTextDocumentParams) -> None:
    server.close_document(params.text_document.uri)


def _saved(server: Server, params: types.DidSaveTextDocumentParams) -> None:
    """Look for new files if the saved one is not known, as its folder may not be watched."""
    path = server.path_of(params.text_document.uri) or ""
    folder = server.owner(path)
    if folder is None or folder.session is None:
        return
    discovered = folder.session.discovered
    if path not in discovered.scripts and path not in discovered.manifests:
        folder.reload({"files"})


def _set_environment(server: Server, params: Any) -> None:
    uri, named = getattr(params, "folder", None), getattr(params, "env", None)
    if not isinstance(uri, str) or not isinstance(named, str | None):
        return
    server.options = server.options._replace(environments={**server.options.environments, uri: named})
    if folder := server.folders.get(path_of(uri) or ""):
        folder.scope = folder.scope._replace(environment=from_folder(folder.scope.folder, named or server.options.env))
        folder.reload({"environment"})


def _set_focus(server: Server, params: Any) -> None:
    uri = getattr(params, "uri", None)
    server.set_focus(uri if isinstance(uri, str) else None)


def _set_kernel(server: Server, params: Any) -> None:
    uri, named = getattr(params, "notebook", None), getattr(params, "env", None)
    if isinstance(uri, str) and isinstance(named, str | None):
        server.set_kernel(uri, named)


async def _report(server: Server, params: Any) -> object:
    from torchready.lsp.report import report_on

    uri, limit = getattr(params, "folder", None), getattr(params, "limit", None)
    return await report_on(server, uri, limit if isinstance(limit, int) else None) if isinstance(uri, str) else None


async def _finding_actions(server: Server, params: Any) -> list[types.CodeAction]:
    from torchready.lsp.report import actions_for

    uri, finding = getattr(params, "folder", None), getattr(params, "finding", None)
    return await actions_for(server, uri, finding) if isinstance(uri, str) and isinstance(finding, str) else []


async def _refresh(server: Server) -> None:
    await asyncio.gather(*(folder.reload_and_wait({"machine", "files"}) for folder in server.folders.values()))


def _shutdown(server: Server, _params: None) -> None:
    for folder in server.folders.values():
        folder.close()


_HANDLERS: tuple[tuple[str, Callable[..., Any], Any], ...] = (
    (types.INITIALIZE, _initialize, None),
    (types.INITIALIZED, _initialized, None),
    (types.SHUTDOWN, _shutdown, None),
    (types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS, _folders_changed, None),
    (types.TEXT_DOCUMENT_DID_OPEN, _opened, None),
    (types.TEXT_DOCUMENT_DID_CHANGE, _edited, None),
    (types.TEXT_DOCUMENT_DID_CLOSE, _closed, None),
    (types.TEXT_DOCUMENT_DID_SAVE, _saved, None),
    (types.NOTEBOOK_DOCUMENT_DID_OPEN, notebooks.opened, None),
    (types.NOTEBOOK_DOCUMENT_DID_CHANGE, notebooks.edited, None),
    (types.NOTEBOOK_DOCUMENT_DID_CLOSE, notebooks.closed, None),
    (
        types.TEXT_DOCUMENT_CODE_ACTION,
        code_actions.code_actions,
        types.CodeActionOptions([types.CodeActionKind.QuickFix]),
    ),
    (types.TEXT_DOCUMENT_INLAY_HINT, insights.inlay_hints, None),
    (types.TEXT_DOCUMENT_HOVER, insights.hover, None),
    (types.TEXT_DOCUMENT_COMPLETION, insights.completion, types.CompletionOptions(["=", ".", "+", " ", "/"])),
    (REPORT, _report, None),
    (FINDING_ACTIONS, _finding_actions, None),
    (SET_ENVIRONMENT, _set_environment, None),
    (SET_FOCUS, _set_focus, None),
    (SET_KERNEL, _set_kernel, None),
)


def create_server() -> Server:
    server = Server()
    for method, handler, options in _HANDLERS:
        server.feature(method, options)(handler)
    server.command(REFRESH)(_refresh)
    server.command(code_actions.SHOW_COMMAND)(code_actions.show_command)
    server.command(code_actions.SHOW_DESCRIPTION)(code_actions.show_description)
    server.command(online.ASK_INDEX)(online.ask_index)
    return server


class _RedactingFormatter(logging.Formatter):
    """Hides passwords, which a traceback or pygls's account of a bad message can quote."""

    def format(self, record: logging.LogRecord) -> str:
        return redacted(super().format(record))


def _log_warnings() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setLevel(logging.WARNING)
    handler.setFormatter(_RedactingFormatter("%(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    # It warns of things that editors do all day, such as cancelling a request that has been answered.
    logging.getLogger("pygls").setLevel(logging.ERROR)
    # It logs an error for each key in a notebook cell, whose changes come as ranges. We apply those ourselves.
    logging.getLogger("pygls.workspace.text_document").setLevel(logging.CRITICAL)


def serve() -> int:
    _log_warnings()
    # The command line puts off collecting garbage, which a process that runs all day must not.
    gc.freeze()
    gc.set_threshold(*_USUAL_GC_THRESHOLDS)
    # The protocol keeps the real stream, so that a stray print cannot corrupt it.
    protocol_output = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    create_server().start_io(stdout=protocol_output)
    end_all()
    return 0
