"""The invariants that docs/ARCHITECTURE.md names."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import torchready

PACKAGE = Path(torchready.__file__).parent
ROWS = (
    {"model"},
    {"matrix"},
    {"backends"},
    {"formats"},
    {"project"},
    {"resolve"},
    {"rules"},
    {"check"},
    {"fixes"},
    {"scripts"},
    {"system"},
    {"session"},
    {"actions", "report"},
    {"lsp"},
    {"cli"},
    {"agent"},
)
ROW_OF = {layer: place for place, row in enumerate(ROWS) for layer in row}
PURE = {layer for layer, place in ROW_OF.items() if place <= ROW_OF["scripts"]}
TOUCH_THE_WORLD = {"os", "subprocess", "socket", "pathlib", "shutil", "tempfile", "urllib", "http", "ctypes", "glob"}


def modules(layer):
    return [(path.relative_to(PACKAGE), ast.parse(path.read_text("utf-8"))) for path in (PACKAGE / layer).rglob("*.py")]


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "a relative import would escape this test"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_folder_is_a_layer():
    folders = {path.name for path in PACKAGE.iterdir() if path.is_dir()} - {"__pycache__", "shared-matrix"}
    assert folders == set(ROW_OF)


@pytest.mark.parametrize("layer", sorted(ROW_OF))
def test_a_layer_imports_only_from_rows_above_it(layer):
    used = {
        (str(path), name.split(".")[1])
        for path, tree in modules(layer)
        for name in imports(tree)
        if name.startswith("torchready.") and name != "torchready.__version__"
    }
    allowed = set() if layer == "agent" else {layer, *(other for other in ROW_OF if ROW_OF[other] < ROW_OF[layer])}
    assert {(path, other) for path, other in used if other not in allowed} == set()


@pytest.mark.parametrize("layer", sorted(PURE))
def test_a_pure_layer_does_no_input_or_output(layer):
    for path, tree in modules(layer):
        called = {
            node.func.id for node in ast.walk(tree) if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
        }
        assert not called & {"open", "print", "input", "exec", "eval"}, path
        assert not {name.partition(".")[0] for name in imports(tree)} & TOUCH_THE_WORLD, path


@pytest.mark.parametrize("layer", sorted(set(ROW_OF) - {"lsp"}))
def test_only_the_server_knows_the_protocol(layer):
    used = {name.partition(".")[0] for _, tree in modules(layer) for name in imports(tree)}
    assert not used & {"pygls", "lsprotocol"}


def test_a_check_imports_nothing_heavy(sandbox):
    sandbox.given({"requirements.txt": "torch==2.5.1\n", ".gitignore": "*.pyc\nbuild/\n"}).check()
    program = (
        "import sys; from torchready.cli.main import main; main(sys.argv[1:]); print(*sys.modules, file=sys.stderr)"
    )
    command = [sys.executable, "-c", program, "check", "--machine", sandbox.root / "machine.toml"]
    loaded = subprocess.run(command, cwd=sandbox.folder, capture_output=True, text=True).stderr.split()
    assert "torchready.fixes.propose" in loaded
    heavy = {"torch", "pygls", "lsprotocol", "watchdog", "pynvml", "ruamel", "urllib3", "pathspec", "asyncio"}
    assert not heavy & {name.partition(".")[0] for name in loaded}
