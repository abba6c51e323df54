"""The exact text that the guard fix and the no-workers fix leave."""

import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.scripts.support import LINUX, LINUX_314, MACOS, WINDOWS, document, findings, fixed, fixes
from torchready.model.text import apply_edits
from torchready.scripts.fixes.propose import script_fixes

HEAD = "from torch.utils.data import DataLoader\n"
LOADER = "loader = DataLoader([], num_workers=2)\n"
GUARD = 'if __name__ == "__main__":\n'
SCALED = HEAD + "class Rows:\n    def __getitem__(self, i):\n        return i * scale\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param("list(loader)", GUARD + "    list(loader)", id="no final newline"),
        pytest.param(
            "\n# Train.\nfor x in loader:\n    x  # why\n    # done\n\n# Save.\nsave()\n# The end.\n",
            f"\n{GUARD}    # Train.\n    for x in loader:\n        x  # why\n        # done\n\n    # Save.\n"
            "    save()\n# The end.\n",
            id="comments",
        ),
        pytest.param(
            "for x in loader:\n\tf(x,\n\t  '''a\nb''', f'''{x}\n c''', 'd\\\ne')\n",
            GUARD + "\tfor x in loader:\n\t\tf(x,\n\t\t  '''a\nb''', f'''{x}\n c''', 'd\\\ne')\n",
            id="tabs and strings",
        ),
        pytest.param("a = 1; list(loader); b = 2\n", GUARD + "    a = 1; list(loader); b = 2\n", id="one line"),
        pytest.param("# %%\nlist(loader)\n# %%\nf()\n", f"# %%\n{GUARD}    list(loader)\n# %%\n    f()\n", id="cells"),
        pytest.param(
            "list(loader)\nimport os\nclass Net: pass\nnet = f()\ndef show(n=net): pass\n",
            f"{GUARD}    list(loader)\nimport os\nclass Net: pass\n{GUARD}    net = f()\n    def show(n=net): pass\n",
            id="definitions stay importable",
        ),
        pytest.param(f"list(loader)\n{GUARD}    f()\n", f"{GUARD}    list(loader)\n{GUARD}    f()\n", id="has a guard"),
        pytest.param(
            "log = open('log', 'w')\nlog.write('hi')\nimport os\nn = 1\nlist(loader)\n",
            f"{GUARD}    log = open('log', 'w')\n    log.write('hi')\nimport os\nn = 1\n{GUARD}    list(loader)\n",
            id="effects that must not repeat",
        ),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text(before: str, after: str, newline: str) -> None:
    assert fixed((HEAD + LOADER + before).replace("\n", newline)) == (HEAD + LOADER + after).replace("\n", newline)


def test_what_follows_a_guarded_statement_joins_it() -> None:
    text = HEAD + "a = 1\nprint(1)\nb = 2\n" + LOADER + "list(loader)\n"
    guard, no_workers = fixes(text)
    guarded = f"    print(1)\n    b = 2\n    {LOADER}    list(loader)\n"
    assert apply_edits(text, guard.edits) == f"{HEAD}a = 1\n{GUARD}{guarded}"
    assert [guard.changes_behaviour, no_workers.changes_behaviour] == [False, True]


def test_a_guard_that_repeats_a_print_is_left_to_the_editor() -> None:
    text = SCALED + "if len('a'):\n    print('big')\n    scale = 2\nlist(DataLoader(Rows(), num_workers=2))\n"
    guard, no_workers = fixes(text)
    assert "repeat some prints" in guard.title
    assert [guard.changes_behaviour, no_workers.changes_behaviour] == [True, True]


def test_a_global_that_workers_read_stays_outside_with_what_it_reads() -> None:
    text = (
        SCALED + LOADER + "list(loader)\nbase = 2\nscale = base\nunused = 1\nlist(DataLoader(Rows(), num_workers=2))\n"
    )
    assert f"    list(loader)\nbase = 2\nscale = base\n{GUARD}    unused = 1\n" in fixed(text)


@pytest.mark.parametrize(
    ("tail", "reason"),
    [
        (
            "for scale in (1, 2):\n    list(loader)\n",
            "workers need `scale`, but line 6, which sets it, also starts workers",
        ),
        ("total = sum(loader)\nscale = total\nlist(loader)\n", "workers need `scale`, but line 6"),
        ("scale = 1\nlist(loader)\nscale = 2\nlist(loader)\n", "workers read `scale`, which line 8 changes"),
        ("def go():\n    global scale\n    scale = 2\n    list(loader)\ngo()\n", "workers need `scale`"),
        ("scale = int(input())\nlist(loader)\n", "line 6 calls `input`"),
    ],
)
def test_where_no_guard_is_safe_only_no_workers_is_offered(tail: str, reason: str) -> None:
    [fix] = fixes(SCALED + "loader = DataLoader(Rows(), num_workers=2)\n" + tail)
    assert fix.changes_behaviour
    assert fix.title.startswith("Use num_workers=0 on Windows (no guard is safe: ")
    assert reason in fix.title


def test_a_name_reused_for_a_batch_does_not_block_the_guard() -> None:
    text = SCALED + "x = 2\nscale = x\nfor x in DataLoader(Rows(), num_workers=2): pass\n"
    assert f"scale = x\n{GUARD}" in fixed(text)


def test_a_random_global_needs_a_seed() -> None:
    tail = "scale = torch.rand(1)\nlist(DataLoader(Rows(), num_workers=2))\n"
    assert "without a fixed seed" in fixes(f"import torch\n{SCALED}{tail}")[0].title
    assert f"torch.rand(1)\n{GUARD}" in fixed(f"import torch\n{SCALED}torch.manual_seed(0)\n{tail}")


def test_the_start_method_is_set_once_or_may_be_set_again() -> None:
    head, call = "import multiprocessing as mp\n", "mp.set_start_method('spawn',)\n"
    assert fixed(f"{head}{call}mp.Pool()\n") == f"{head}{GUARD}    {call}    mp.Pool()\n"
    forced = "mp.set_start_method('spawn', force=True,)\n"
    assert fixed(f"{head}{call}{GUARD}    mp.Pool()\n") == f"{head}{forced}{GUARD}    mp.Pool()\n"


def test_under_fork_the_guard_is_offered_but_not_fewer_workers() -> None:
    assert [fix.changes_behaviour for fix in fixes(HEAD + LOADER + "list(loader)\n", LINUX)] == [False]


@pytest.mark.parametrize(
    ("target", "arguments"),
    [
        (WINDOWS, '0 if sys.platform == "win32" else n, persistent_workers=False if sys.platform == "win32" else True'),
        (MACOS, '0 if sys.platform == "darwin" else n, persistent_workers=False if sys.platform == "darwin" else True'),
        (LINUX_314, "0, persistent_workers=False"),
    ],
)
def test_no_workers_changes_only_the_loader_at_fault(target, arguments: str) -> None:
    text = f"import sys\n{HEAD}n = 2\n{GUARD}    list(DataLoader([], num_workers=n))\n"
    text += "    list(DataLoader([], collate_fn=lambda rows: rows, num_workers={}))\n"
    assert fixed(text.format("n, persistent_workers=True"), target) == text.format(arguments)


def test_no_workers_reaches_into_keyword_dictionaries() -> None:
    text = HEAD + "extra = {'num_workers': 2} if True else {}\nlist(DataLoader([], **extra))\n"
    assert "{'num_workers': 0 if sys.platform == \"win32\" else 2}" in apply_edits(text, fixes(text)[-1].edits)


def test_a_finding_of_an_earlier_text_gets_no_fix() -> None:
    text = HEAD + LOADER + "list(loader)\n"
    [finding] = findings(text)
    assert script_fixes(finding, document("\n\n" + text), WINDOWS) == ()
    assert script_fixes(finding, document(text + "def ("), WINDOWS) == ()


PIECES = [
    "x = '''a\n  b\nc'''",
    "y = (1,\n2)",
    "z = 1 + \\\n  2",
    "# note",
    "",
    "\f",
    "def f(a=1):\n\treturn '''\n'''",
    "@f\nclass K:\n  'doc'",
    "if x:\n  print(f'''{x}\né''')\nelse:\n  pass",
    "try: import os\nexcept ImportError: pass",
    "print(1); w = 2",
    "for batch in loader: print(batch)",
]


@pytest.mark.slow
@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=4), st.lists(st.sampled_from(PIECES), max_size=6))
def test_the_guard_keeps_every_statement_and_line(first: list[str], last: list[str]) -> None:
    text = HEAD + LOADER + "\n".join([*first, "list(loader)", *last])
    repaired = fixed(text)
    unguarded = [
        inner for top in ast.parse(repaired).body for inner in (top.body if "__main__" in ast.dump(top) else [top])
    ]
    assert findings(repaired) == ()
    assert list(map(ast.dump, unguarded)) == list(map(ast.dump, ast.parse(text).body))
    assert repaired.replace(GUARD, "").split() == text.split()
