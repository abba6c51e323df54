"""Notebooks that are open in the editor. pygls keeps the order of their cells, and their texts are kept here."""

from collections.abc import Sequence

from lsprotocol import types

from torchready.lsp.positions import with_changes
from torchready.lsp.state import Server
from torchready.model.text import Document


def opened(server: Server, params: types.DidOpenNotebookDocumentParams) -> None:
    _open_cells(server, params.cell_text_documents)
    _set_notebook(server, params.notebook_document.uri)


def edited(server: Server, params: types.DidChangeNotebookDocumentParams) -> None:
    cells = params.change.cells or types.NotebookDocumentCellChanges()
    if cells.structure:
        _open_cells(server, cells.structure.did_open or ())
    for content in cells.text_content or ():
        uri = content.document.uri
        server.texts[uri] = with_changes(server.texts.get(uri, ""), content.changes, server.publisher.encoding)
        server.versions[uri] = content.document.version
    _set_notebook(server, params.notebook_document.uri)
    if cells.structure:
        _close_cells(server, cells.structure.did_close or ())


def closed(server: Server, params: types.DidCloseNotebookDocumentParams) -> None:
    server.close_notebook(params.notebook_document.uri)
    _close_cells(server, params.cell_text_documents)


def _set_notebook(server: Server, uri: str) -> None:
    notebook = server.workspace.get_notebook_document(notebook_uri=uri)
    cells = notebook.cells if notebook else ()
    code_uris = [cell.document for cell in cells if cell.kind == types.NotebookCellKind.Code]
    server.uris.update({cell_uri: cell_uri for cell_uri in code_uris})
    server.set_notebook(uri, [Document(cell_uri, server.texts.get(cell_uri, "")) for cell_uri in code_uris])


def _open_cells(server: Server, cells: Sequence[types.TextDocumentItem]) -> None:
    for cell in cells:
        server.texts[cell.uri], server.versions[cell.uri] = cell.text, cell.version


def _close_cells(server: Server, cells: Sequence[types.TextDocumentIdentifier]) -> None:
    for cell in cells:
        server.texts.pop(cell.uri, None)
        server.versions.pop(cell.uri, None)
        server.uris.pop(cell.uri, None)
