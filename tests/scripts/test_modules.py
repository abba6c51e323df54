"""Following a script into the project's own modules."""

from collections.abc import Mapping
from pathlib import Path

import pytest

from tests.scripts.support import MACOS, WINDOWS, marked
from torchready.model.finding import Finding
from torchready.model.text import Document, apply_edits
from torchready.scripts.context import ScriptContext
from torchready.session.scripts import ScriptCache

GUARD = "missing-main-guard"
HEAD = "import os, torch\nfrom torch.utils.data import DataLoader\n"
MAIN = 'if __name__ == "__main__":\n    '
START = "list(DataLoader([], num_workers=2))\n"
FACTORY = HEAD + "def get_loader(num_workers=4):\n    return DataLoader([], num_workers={})\n"
BY_CONSTANT = HEAD + "{}\nlist(DataLoader([], num_workers={}))\n"


class Project:
    def __init__(self, folder: Path, text: str, files: Mapping[str, str], target: ScriptContext = WINDOWS) -> None:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(content, encoding="utf-8")
        self.document = Document((folder / "main.py").as_posix(), text)
        self.target = target
        self.scripts = ScriptCache()

    def findings(self) -> list[Finding]:
        self.scripts.check(self.document.path, (self.document,), self.target)
        return [finding for finding in self.scripts.results[self.document.path].findings if finding.fails]

    def rules(self) -> list[str]:
        return [finding.rule for finding in self.findings()]

    def fixes(self) -> dict[str, str]:
        offered = self.scripts.fixes(self.findings()[0])
        return {fix.title: apply_edits(self.document.text, fix.edits) for fix in offered}


@pytest.mark.parametrize(
    ("text", "files"),
    [
        ("from data import get_loader\nfor x in get_loader(): pass\n", {"data.py": FACTORY.format("num_workers")}),
        ("import lib.data as d\nlist(d.get_loader())\n", {"lib/data.py": FACTORY.format(2)}),
        (
            HEAD + "from lib import get_loader\nlist(get_loader())\n",
            {"lib/__init__.py": "from .data import *\n", "lib/data.py": FACTORY.format(2)},
        ),
        (BY_CONSTANT.format("import config", "config.N"), {"config.py": "N = 4\n"}),
        (BY_CONSTANT.format("from config import *", "N"), {"config.py": "N = 4\n"}),
        (
            BY_CONSTANT.format("from options.train import Options", "Options().parse().n"),
            {
                "options/train.py": "from .base import Base\nclass Options(Base): pass\n",
                "options/base.py": "import argparse\nclass Base:\n    def parse(self):\n"
                "        parser = argparse.ArgumentParser()\n        parser.add_argument('--n', default=4)\n"
                "        return parser.parse_args()\n",
            },
        ),
    ],
)
def test_workers_that_another_module_asks_for(tmp_path: Path, text: str, files: dict[str, str]) -> None:
    assert Project(tmp_path, text, files).rules() == [GUARD]


@pytest.mark.parametrize(
    ("text", "files"),
    [
        (
            HEAD + "from data import get_loader\nlist(get_loader(num_workers=4))\n",
            {"data.py": FACTORY.format("0 if os.name == 'nt' else num_workers")},
        ),
        (BY_CONSTANT.format("import config\nconfig.N = 0", "config.n()"), {"config.py": "N = 4\ndef n(): return N\n"}),
        (BY_CONSTANT.format("import config", "config.N"), {"config.py": f"N = 0\n{MAIN}N = 4\n"}),
        (BY_CONSTANT.format("import config", "config.N"), {"config.py": "N = 4\ndef broken(\n"}),
        (BY_CONSTANT.format("from a import N", "N"), {"a.py": "from b import N\n", "b.py": "from a import N\n"}),
        (BY_CONSTANT.format("from a import *", "N"), {"a.py": "from b import *\n", "b.py": "from a import *\n"}),
        (BY_CONSTANT.format("from a import N", "N"), {"a/__init__.py": "from .. import N\n", "__init__.py": "N = 4"}),
        pytest.param(HEAD + "import data\nprint(data.x)\n", {"data.py": f"{HEAD}x = {START}"}, id="its own finding"),
        pytest.param(
            HEAD + "from sizes import measure\nmeasure(rows)\n",
            {"sizes.py": f"{HEAD}def measure(rows):\n    if hasattr(rows, 'sizes'):\n        return\n    {START}"},
            id="a fallback for other callers",
        ),
    ],
)
def test_what_another_module_does_not_show(tmp_path: Path, text: str, files: dict[str, str]) -> None:
    assert Project(tmp_path, text, files).rules() == []


def test_the_call_is_marked_and_guarded_and_the_message_names_the_module(tmp_path: Path) -> None:
    project = Project(tmp_path, "from engine import run\nrun()\n", {"engine.py": f"{HEAD}def run():\n    {START}"})
    (finding,) = project.findings()
    assert marked(project.document.text, finding) == "run()"
    assert "(line 4 of engine.py)" in finding.fact
    assert list(project.fixes().values()) == [f"from engine import run\n{MAIN}run()\n"]


def test_a_start_method_that_an_import_sets(tmp_path: Path) -> None:
    files = {"forking.py": "import multiprocessing\nmultiprocessing.set_start_method('fork')\n"}
    assert Project(tmp_path, f"import forking\n{HEAD}{START}", files, MACOS).rules() == []


def test_a_dataset_of_another_module_that_returns_cuda_tensors(tmp_path: Path) -> None:
    files = {"data.py": "import torch\nclass Rows:\n    def __getitem__(self, i): return torch.ones(1).cuda()\n"}
    project = Project(tmp_path, f"{HEAD}from data import Rows\n{MAIN}list(DataLoader(Rows(), num_workers=2))\n", files)
    (finding,) = project.findings()
    assert (finding.rule, "line 3 of data.py" in finding.fact) == ("cuda-ipc-windows", True)


def test_a_lambda_of_another_module_is_marked_and_mended_in_the_script(tmp_path: Path) -> None:
    text = f"import sys\nfrom data import get_loader\n{MAIN}list(get_loader(num_workers=2))\n"
    project = Project(tmp_path, text, {"data.py": FACTORY.format("num_workers, collate_fn=lambda rows: rows")})
    (finding,) = project.findings()
    assert (finding.rule, marked(text, finding)) == ("unpicklable-worker", "get_loader(num_workers=2)")
    assert list(project.fixes().values()) == [text.replace("=2", '=0 if sys.platform == "win32" else 2')]


@pytest.mark.parametrize(("imports", "rules"), [("import os, torch.nn", ["import-order-dll"]), ("import os", [])])
def test_a_module_that_loads_torch_after_pyqt(tmp_path: Path, imports: str, rules: list[str]) -> None:
    files = {"model.py": "from layers import Block\n", "layers.py": f"{imports}\n"}
    assert Project(tmp_path, "from PyQt5 import QtWidgets\nfrom model import Net\n", files).rules() == rules


def test_a_module_is_read_again_when_it_is_saved(tmp_path: Path) -> None:
    project = Project(tmp_path, BY_CONSTANT.format("import config", "config.N"), {})
    assert project.rules() == []
    (tmp_path / "config.py").write_text("N = 16\n")
    assert project.rules() == [GUARD]
    (tmp_path / "config.py").write_text("N = 0\n")
    assert project.rules() == []


@pytest.mark.parametrize(
    "importer", ["from main import labels", "import main as m\nprint(m.labels)", "from main import *\nprint(labels)"]
)
def test_the_guard_leaves_what_another_file_imports(tmp_path: Path, importer: str) -> None:
    project = Project(tmp_path, f"{HEAD}{START}labels = ('a', 'b')\n", {"report.py": importer})
    assert next(iter(project.fixes().values())) == f"{HEAD}{MAIN}{START}labels = ('a', 'b')\n"


def test_no_guard_where_another_file_imports_what_the_workers_made(tmp_path: Path) -> None:
    (title,) = Project(tmp_path, f"{HEAD}batches = {START}", {"report.py": "from main import batches"}).fixes()
    assert "no guard is safe: report.py needs `batches`" in title
