"""The install commands in a notebook's cells."""

import re
from collections.abc import Iterator, Sequence

from torchready.formats.commands import commands_in, numbered
from torchready.formats.notebook import Notebook, read_notebook
from torchready.formats.shell import Word, statements
from torchready.formats.source_text import SourceText
from torchready.model.requirement import Manifest, Syntax
from torchready.model.text import Document, Span

_LONGEST_CELL = 20_000
_LOGICAL_LINE = r"(?:[^\n]*[\\^`][ \t]*\r?\n)*[^\n]*"
_SHELL_LINE = re.compile(rf"(?m)^[ \t]*[!%](?!%)(?P<escaped>{_LOGICAL_LINE})|^(?P<bare>pip install {_LOGICAL_LINE})")
_SHELL_CELL = r"\s*%%(ba)?sh\b"
_HOSTED = r"google\.colab|/content/|/kaggle/"


def parse_notebook(document: Document) -> list[Manifest]:
    notebook = read_notebook(document)
    if notebook is None:
        return []
    return _parse_cells(document.path, [_placed_in_file(notebook, cell) for cell in notebook.cells], "notebook")


def parse_open_cells(path: str, cells: Sequence[Document]) -> list[Manifest]:
    """Read a notebook that is open in an editor, where each cell is a document of its own."""
    return _parse_cells(path, [SourceText.of(cell) for cell in cells], "command")


def _placed_in_file(notebook: Notebook, cell: Document) -> SourceText:
    path = notebook.document.path
    # Only a cell that may hold a command needs its positions, which are slow to work out.
    if "install" not in cell.text or len(cell.text) > _LONGEST_CELL:
        return SourceText.at(path, cell.text.replace("install", ""), 0)
    offsets = [notebook.file_span(Span(cell.path, offset, offset)).start for offset in range(len(cell.text) + 1)]
    return SourceText(path, cell.text, offsets)


def _parse_cells(path: str, cells: Sequence[SourceText], syntax: Syntax) -> list[Manifest]:
    shell_statements = (statement for cell in cells for statement in _shell_statements(cell))
    installs = numbered(commands_in(shell_statements, syntax, {}, branches=False), path, chained=True)
    if any(re.search(_HOSTED, cell.text) for cell in cells):
        return [install._replace(platform_words="linux") for install in installs]
    return installs


def _shell_statements(cell: SourceText) -> Iterator[list[Word]]:
    if re.match(_SHELL_CELL, cell.text):
        yield from statements(cell, "sh")
        return
    for line in _SHELL_LINE.finditer(cell.text):
        yield from statements(cell.part(*line.span("bare" if line["bare"] else "escaped")), "sh")
