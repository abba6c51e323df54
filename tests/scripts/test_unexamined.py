"""What could not be examined is said."""

import json
from pathlib import Path

import pytest

from tests.scripts.support import WINDOWS, findings, marked, script
from torchready.model.finding import Finding
from torchready.model.text import Document
from torchready.session.scripts import ScriptCache

UNGUARDED = "from torch.utils.data import DataLoader\nlist(DataLoader([], num_workers=2))\n"
BROKEN = UNGUARDED + "x = a ?? b\n"


def notebook(*cells: str) -> str:
    return json.dumps({"cells": [{"cell_type": "code", "source": [cell]} for cell in cells]}, indent=1)


def checked(text: str, name: str) -> tuple[Finding, ...]:
    scripts = ScriptCache()
    scripts.check(f"/p/{name}", (Document(f"/p/{name}", text),), WINDOWS)
    found = scripts.results[f"/p/{name}"].findings
    assert all(scripts.fixes(one) == [] for one in found if one.rule == "unreadable-file")
    return found


def test_a_script_that_does_not_parse() -> None:
    (finding,) = checked(BROKEN, "train.py")
    assert (finding.rule, finding.severity, finding.topic) == ("unreadable-file", "info", "script")
    assert "cannot parse line 3 (invalid syntax)" in finding.fact
    assert marked(BROKEN, finding) == "x = a ?? b"
    assert checked("print 'no workers here'\n", "other.py") == ()


@pytest.mark.parametrize("name", ["a.ipynb", "A.IPYNB"])
def test_a_cell_that_does_not_parse_leaves_the_others_checked(name: str) -> None:
    text = notebook("import multiprocessing", "%pwd\ndef (", "multiprocessing.Pool().map(lambda x: x, [1])", "a b")
    note, fault = checked(text, name)
    assert (note.rule, note.severity, marked(text, note)) == ("unreadable-file", "info", "def (")
    assert "1 other cell" in note.fact
    assert fault.rule == "unpicklable-worker"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (notebook(UNGUARDED).replace("\n", "\n<<<<<<< HEAD\n", 1), "line 2 has a merge-conflict marker"),
        (notebook(UNGUARDED)[:-9], "cut short"),
        (notebook(UNGUARDED).replace(",", "", 1), "not valid JSON"),
        ('{"source": "import torch"}', "no list of cells"),
        ('{"worksheets": ["import torch"]}', "format 3"),
    ],
)
def test_what_is_no_notebook(text: str, cause: str) -> None:
    (finding,) = checked(text, "a.ipynb")
    assert (finding.rule, finding.severity) == ("unreadable-file", "warning")
    assert cause in finding.fact


def test_nothing_comes_and_goes_while_typing(tmp_path: Path) -> None:
    file, buffers = tmp_path / "train.py", {}
    scripts, path = ScriptCache(tmp_path.as_posix(), lambda: buffers), file.as_posix()

    def typed(text: str) -> list[str]:
        buffers[path] = (Document(path, text),)
        scripts.check(path, buffers[path], WINDOWS)
        return [finding.rule for finding in scripts.results[path].findings]

    file.write_text(UNGUARDED)
    assert typed(UNGUARDED) == typed(BROKEN) == ["missing-main-guard"]
    file.write_text(BROKEN)
    assert typed(BROKEN) == typed(BROKEN + "(") == ["unreadable-file", "missing-main-guard"]
    assert typed(UNGUARDED) == ["missing-main-guard"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("".join(f"def f{n}(): f{n + 1}()\n" for n in range(20)) + "def f20(): mp.Pool()\nf0()", "16 deep"),
        ("def go(n): list(DataLoader([], num_workers=n))\n" + "go(0)\n" * 12 + "go(2)", "called too often"),
        ("".join(f"def f{n}(k): DataLoader([], num_workers=0)\n" for n in range(51)), "only 50"),
    ],
)
def test_a_limit_of_the_analysis_is_named(body: str, cause: str) -> None:
    (finding,) = findings(script(body))
    assert (finding.rule, finding.severity) == ("unreadable-file", "info")
    assert cause in finding.fact


def test_bytes_that_python_refuses() -> None:
    refusal, guard = checked("# caf\udce9\n" + UNGUARDED, "train.py")
    assert (refusal.rule, refusal.severity, guard.rule) == ("unreadable-file", "warning", "missing-main-guard")
    assert "0xE9" in refusal.fact


def test_a_launcher_is_named_only_if_it_does_not_parse() -> None:
    launcher = 'import os\nos.system("pip install torch==2.5.1")\n'
    assert checked(launcher, "launch.py") == ()
    [finding] = checked(launcher + "x = a ?? b\n", "launch.py")
    assert (finding.rule, finding.severity) == ("unreadable-file", "info")
    assert "launch.py was not checked" in finding.fact
    # The reader of a setup.py says so, which is enough.
    assert checked(launcher + "x = a ?? b\n", "setup.py") == ()
