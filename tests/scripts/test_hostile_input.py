"""Encodings, broken syntax and absurd programs: the check answers, and never raises."""

import argparse
import ast
import codecs
import dataclasses
import multiprocessing.pool
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.scripts.support import WINDOWS, document, failing, fixed, script
from tests.scripts.test_missing_guard import STARTS_WORKERS
from torchready.model.encoding import decode, encode
from torchready.scripts.check import check_script
from torchready.scripts.fixes.propose import script_fixes
from torchready.scripts.prefilter import may_have_findings

pytestmark = pytest.mark.slow

UNGUARDED = "import multiprocessing\nname = '{}'; multiprocessing.Pool()\n"


@pytest.mark.parametrize(
    ("head", "encoding", "word"),
    [
        (b"", "utf-8", "数据"),
        (codecs.BOM_UTF8, "utf-8", "数据"),
        (b"# -*- coding: gbk -*-\n", "gbk", "数据"),
        (b"#!/usr/bin/python\r\n# vim: set fileencoding=cp1251 :\r\n", "cp1251", "данные"),
        (b"# coding=shift_jis\n", "shift_jis", "表"),
        (b"x = 1\n# coding: gbk\n", "utf-8", "数据"),
        (b"# coding: no-such\n", "utf-8", "数据"),
        (b"# coding: latin-1\n", "latin-1", "café"),
    ],
)
def test_a_fix_keeps_the_encoding(head: bytes, encoding: str, word: str) -> None:
    decoded = decode("/a.py", head + UNGUARDED.format(word).encode(encoding))
    repaired = encode(decoded._replace(text=fixed(decoded.text)))
    assert word in decoded.text
    assert repaired.startswith(head)
    assert f"    name = '{word}'".encode(encoding) in repaired


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.sampled_from(["utf-8", "utf-16", "gbk", "hex", "rot13", "idna", "unicode_escape", "undefined"]), st.binary())
def test_any_bytes_round_trip(declared: str, body: bytes) -> None:
    data = f"# coding: {declared}\n".encode() + body
    decoded = decode("/a.py", data)
    assert encode(decoded) == data
    assert check_script(decoded, WINDOWS) in (None, ())


@pytest.mark.parametrize("text", ["def (", "print 'a'", "a = 1\0", "x = a ?? b", "(" * 5000 + ")" * 5000])
def test_what_does_not_parse(text: str) -> None:
    assert check_script(document(text), WINDOWS) is None


ABSURD = {
    "long sum": "x = 1" + " + 1" * 200_000,
    "shorter sum": "x = 1" + " + 1" * 900,
    "long chain": "x" + ".y()" * 100_000,
    "many signs": "-" * 50_000 + "1",
    "many branches": "if a: pass\n" + "elif a: pass\n" * 400,
    "recursion": "def f(n): return f(n) + g(n)\ndef g(n): return f(n)\nf(1)",
    "doubling calls": "".join(f"def f{n}(): f{n + 1}(); f{n + 1}()\n" for n in range(60)) + "f0()",
    "doubling text": "s = 'a'\n" + "s = s + s\n" * 80,
    "doubling list": "s = [1]\n" + "s = [*s, *s] + s\ns += s\n" * 80,
    "doubling bases": "class A: pass\n" + "class A(A, A): pass\n" * 80,
    "squares": "n = 9\n" + "n = n * n\n" * 80 + "f'{n}'",
    "huge number": f"n = 0x{'f' * 9000}\nstr(n); {{n: 1}}; list(DataLoader([], num_workers=n))",
    "cycle": "a = []\na.append(a)\nd = {}\nd['d'] = d\nmp.Pool().map(print, [a, d])",
    "own call": "class A: pass\na = A()\na.__call__ = a\na.f = a\na.f()",
}


@pytest.mark.parametrize("body", ABSURD.values(), ids=ABSURD)
def test_absurd_programs(body: str) -> None:
    text = document(script(body + "\nmp.Pool()\n"))
    found = check_script(text, WINDOWS)
    assert {finding.rule for finding in found or ()} <= {"missing-main-guard", "unreadable-file"}
    assert found != (), "the pool is either found, or said not to have been reached"
    assert all(fix.edits for finding in found or () for fix in script_fixes(finding, text, WINDOWS))


def test_pythons_own_warnings_are_not_printed(recwarn: pytest.WarningsRecorder) -> None:
    assert failing("pattern = '\\d'\n1if pattern else 2\n") == []
    assert not recwarn.list


@pytest.mark.parametrize("module", [argparse, ast, dataclasses, multiprocessing.pool, subprocess])
def test_the_standard_library_is_clean(module) -> None:
    assert failing(Path(module.__file__).read_text(encoding="utf-8")) == []


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(sorted(STARTS_WORKERS.values())), min_size=1, max_size=3), st.data())
def test_a_script_with_arguments_missing(bodies: list[str], data: st.DataObject) -> None:
    tree = ast.parse(script("\n".join(bodies)))
    for call in [node for node in ast.walk(tree) if isinstance(node, ast.Call)]:
        call.args = call.args[data.draw(st.integers(0, 1)) :]
    text = ast.unparse(tree)
    for finding in check_script(document(text), WINDOWS):
        assert 0 <= finding.span.start < finding.span.end <= len(text)


def test_files_that_cannot_matter() -> None:
    assert not may_have_findings(b"import re, torch\nmodel = torch.nn.Linear(2, 2).cuda()\n")
    assert not may_have_findings(b"import re\nre.compile('a')\n")
    assert may_have_findings(b"from torch import compile\n")
    assert may_have_findings(b"DataLoader(rows, 1, False, None, None, 2)")


def test_the_pre_check_imports_nothing_heavy() -> None:
    code = "import sys, torchready.scripts.api; print('torchready.scripts.source' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "False\n"
