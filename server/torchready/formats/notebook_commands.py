"""The install commands in a notebook's cells."""

from collections.abc import Sequence

from torchready.formats.command_files import parse_cells
from torchready.formats.notebook import Notebook, read_notebook
from torchready.formats.source_text import SourceText
from torchready.model.requirement import Manifest
from torchready.model.text import Document, Span

_LONGEST_CELL = 20_000


def parse_open_cells(path: str, cells: Sequence[Document]) -> list[Manifest]:
    return parse_cells(path, [SourceText.at(cell.path, cell.text, 0) for cell in cells], "command")


def parse_notebook(document: Document) -> list[Manifest]:
    notebook = read_notebook(document)
    cells = [_in_file(notebook, cell) for cell in notebook.cells] if notebook else []
    return parse_cells(document.path, cells, "notebook")


def _in_file(notebook: Notebook, cell: Document) -> SourceText:
    """Only a cell that may hold a command needs its positions, which are slow to work out."""
    path = notebook.document.path
    if "install" not in cell.text or len(cell.text) > _LONGEST_CELL:
        return SourceText.at(path, cell.text.replace("install", ""), 0)
    offsets = [notebook.file_span(Span(cell.path, place, place)).start for place in range(len(cell.text) + 1)]
    return SourceText(path, cell.text, offsets)
