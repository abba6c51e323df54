"""Notebooks that are open in the editor. pygls keeps the order of their cells, and their texts are kept here."""

from collections.abc import Sequence

from lsprotocol import types

from torchready.lsp.positions import changed
from torchready.lsp.state import Server
from torchready.model.text import Document


def opened(server: Server, params: types.DidOpenNotebookDocumentParams) -> None:
    _keep(server, params.cell_text_documents)
    _changed(server, params.notebook_document.uri)


def edited(server: Server, params: types.DidChangeNotebookDocumentParams) -> None:
    cells = params.change.cells
    if cells and cells.structure:
        _keep(server, cells.structure.did_open or ())
    for content in cells.text_content or () if cells else ():
        uri = content.document.uri
        server.texts[uri] = changed(server.texts.get(uri, ""), content.changes, server.publisher.encoding)
        server.versions[uri] = content.document.version
    _changed(server, params.notebook_document.uri)
    _drop(server, cells.structure.did_close or () if cells and cells.structure else ())


def closed(server: Server, params: types.DidCloseNotebookDocumentParams) -> None:
    server.set_notebook(params.notebook_document.uri, None)
    _drop(server, params.cell_text_documents)


def _changed(server: Server, uri: str) -> None:
    notebook = server.workspace.get_notebook_document(notebook_uri=uri)
    code = [cell.document for cell in notebook.cells if cell.kind == types.NotebookCellKind.Code] if notebook else []
    server.uris.update({cell: cell for cell in code})
    server.set_notebook(uri, [Document(cell, server.texts.get(cell, "")) for cell in code])


def _keep(server: Server, cells: Sequence[types.TextDocumentItem]) -> None:
    for cell in cells:
        server.texts[cell.uri], server.versions[cell.uri] = cell.text, cell.version


def _drop(server: Server, cells: Sequence[types.TextDocumentIdentifier]) -> None:
    for cell in cells:
        server.texts.pop(cell.uri, None)
        server.versions.pop(cell.uri, None)
        server.uris.pop(cell.uri, None)
