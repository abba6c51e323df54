"""Notebook cells: magics, findings across cells, and edits that leave the JSON as it was."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.scripts.support import LINUX, WINDOWS, varied
from torchready.formats.notebook import Notebook, read_notebook
from torchready.model.text import Document, Edit, Span, apply_edits
from torchready.scripts.check import check_cells
from torchready.scripts.fixes.propose import cell_fixes

IMPORTS = "!pip install torch\n%matplotlib inline\nimport torch\nfrom torch.utils.data import DataLoader"
ROWS = 'é = "😀"\nclass Rows:\n    def __getitem__(self, i): return i'
LOOP = "for batch in DataLoader(Rows(), num_workers=2):\n    !echo it's done"


def cells(*texts: str) -> list[Document]:
    return [Document(f"cell:{number}", text) for number, text in enumerate(texts)]


def notebook_text(*sources: str, as_lines: bool = True, **options) -> str:
    code = [
        {
            "cell_type": "code",
            "metadata": {"source": ["a decoy"]},
            "outputs": [{"text": ['"source": [', "]}"]}],
            "source": source.splitlines(keepends=True) if as_lines else source,
        }
        for source in sources
    ]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": ["# Title"]}, *code], "nbformat": 4}, **options)


def read(text: str) -> Notebook:
    notebook = read_notebook(Document("/n.ipynb", text))
    assert notebook is not None
    return notebook


def test_a_class_defined_in_a_cell_cannot_be_imported() -> None:
    [finding] = check_cells(cells(IMPORTS, ROWS, LOOP), WINDOWS)
    assert finding.rule == "worker-class-not-importable"
    assert finding.span == Span("cell:1", ROWS.index("class"), ROWS.index("\n    def"))
    assert "line 1 of code cell 3" in finding.fact
    assert check_cells(cells(IMPORTS, ROWS, LOOP), LINUX) == ()


def test_a_notebook_needs_no_guard() -> None:
    assert check_cells(cells(IMPORTS, "from data import Rows", LOOP), WINDOWS) == ()


@pytest.mark.parametrize(
    "cell",
    [
        "%%time\nlist(loader)",
        "%time list(loader)",
        "rows = %time list(loader)",
        "files = !ls\nloader?\npip install torch\nlist(loader)",
        "!pip install \\\n    torch\nlist(loader)",
        "text = ('%d'\n% 2)\n%cd data\nawait other()\nlist(loader)",
        "%time for x in y: pass\nlist(loader)",
    ],
)
def test_python_among_magics_is_followed(cell: str) -> None:
    assert len(check_cells(cells(IMPORTS, ROWS, "loader = DataLoader(Rows(), num_workers=2)", cell), WINDOWS)) == 1


def test_cells_that_are_not_python_are_skipped() -> None:
    assert check_cells(cells(IMPORTS, ROWS, "%%bash\nif [ x ]; then", "%%writefile a.py\n" + LOOP), WINDOWS) == ()


def test_a_variable_set_by_a_magic_counts() -> None:
    start, target = "torch.distributed.init_process_group('gloo')", varied(WINDOWS, torch=(2, 5))
    assert len(check_cells(cells(IMPORTS, start), target)) == 1
    assert check_cells(cells(IMPORTS, "%env USE_LIBUV=0", start), target) == ()


def test_a_failing_cell_does_not_hide_the_next() -> None:
    assert len(check_cells(cells(IMPORTS, ROWS, "raise ValueError", LOOP), WINDOWS)) == 1


def test_a_half_typed_cell() -> None:
    notebook = cells(IMPORTS, ROWS, "def (", LOOP)
    assert check_cells(notebook, WINDOWS) is None
    assert len(check_cells(notebook, WINDOWS, skip_broken=True)) == 1


@pytest.mark.parametrize("options", [{"indent": 1, "ensure_ascii": False}, {"indent": 2}, {}, {"as_lines": False}])
def test_a_fix_leaves_the_file_as_its_writer_would_have(options: dict) -> None:
    text = notebook_text(IMPORTS, ROWS, LOOP, **options)
    notebook = read(text)
    [finding] = check_cells(notebook.cells, WINDOWS)
    [fix] = cell_fixes(finding, notebook.cells, WINDOWS)
    place = notebook.file_span(finding.span)

    assert (place.path, text[place.start : place.end]) == ("/n.ipynb", "class Rows:")
    assert apply_edits(text, notebook.file_edits(fix.edits)) == notebook_text(
        IMPORTS.replace("import torch", "import sys\nimport torch"),
        ROWS,
        LOOP.replace("=2", '=0 if sys.platform == "win32" else 2'),
        **options,
    )


TEXTS = st.text('a\n"\\é😀\t/', min_size=1, max_size=12)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(TEXTS, TEXTS, st.integers(0, 12), st.integers(0, 4), st.booleans(), st.booleans())
def test_any_edit_of_a_cell_maps_to_the_file(source, new, start, length, as_lines, ensure_ascii) -> None:
    text = notebook_text("before", source, "after", as_lines=as_lines, ensure_ascii=ensure_ascii, indent=1)
    notebook = read(text)
    start = min(start, len(source))
    edit = Edit(Span(notebook.cells[1].path, start, min(start + length, len(source))), new)
    edited = read(apply_edits(text, notebook.file_edits([edit])))
    assert [cell.text for cell in edited.cells] == ["before", apply_edits(source, [edit]), "after"]


@pytest.mark.parametrize("text", ["", "[]", "{", '{"cells": 1}', '{"worksheets": []}', "[" * 100_000])
def test_what_is_no_notebook(text: str) -> None:
    assert read_notebook(Document("/n.ipynb", text)) is None


def test_odd_cells_and_other_languages_are_left_out() -> None:
    odd = [1, {"cell_type": "code"}, {"cell_type": "code", "source": [1]}, {"cell_type": "code", "source": []}]
    assert [cell.text for cell in read(json.dumps({"cells": odd})).cells] == [""]
    assert read(json.dumps({"cells": odd, "metadata": {"kernelspec": {"language": "R"}}})).cells == ()
