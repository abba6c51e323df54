"""What the guard must take with it, and what it must leave, for the script to go on working."""

import pytest

from tests.scripts.support import WINDOWS, fixed, fixes

HEAD = "import os, shutil, torch\nfrom collections import namedtuple\nfrom torch.utils.data import DataLoader\n"
START = "list(DataLoader([], num_workers=2))\n"
GUARD = 'if __name__ == "__main__":\n'
ROWS = "class Rows:\n    def __getitem__(self, i):\n        return table[i]\n"
USE_ROWS = "list(DataLoader(Rows(), num_workers=2))\n"


def guarded(text: str) -> str:
    return GUARD + "".join(f"    {line}\n" for line in text.splitlines())


@pytest.mark.parametrize(
    ("definitions", "effect"),
    [
        ("def fresh(d):\n    shutil.rmtree(d)\n", "fresh('out')"),
        ("def a():\n    b()\ndef b():\n    a()\n    os.mkdir('out')\n", "a()"),
        ("class Log:\n    def __init__(self):\n        self.f = open('log', 'w')\n", "log = Log()\nlog.f.flush()"),
        ("def begin():\n    global log\n    log = open('log', 'w')\n", "begin()\nname = log.name"),
        ("", "logging.basicConfig(filename='log', filemode='w')"),
        ("", "table = Path('loss.csv').open('w')"),
        ("", "store = h5py.File('features.h5', mode='w')"),
        ("", "shutil.move('a', 'b')"),
        ("", "os.chdir('data')"),
        ("", "if not os.path.exists('out'):\n    os.mkdir('out')"),
        ("from somewhere import prepare\n", "prepare()"),
        ("", "os.system('unzip data.zip')"),
        ("", "assert not os.path.exists('out')"),
        ("", "if out.exists() and not resume:\n    sys.exit(1)"),
        ("", "torch.distributed.init_process_group('gloo')\nrank = torch.distributed.get_rank()"),
    ],
)
def test_what_must_not_run_again_is_guarded(definitions: str, effect: str) -> None:
    assert fixed(f"{HEAD}{definitions}{effect}\n{START}") == HEAD + definitions + guarded(f"{effect}\n{START}")


@pytest.mark.parametrize(
    "harmless",
    [
        "device = torch.device('cuda' if torch.cuda.is_available() else 'cpu')",
        "os.environ['CUDA_VISIBLE_DEVICES'] = '0'",
        "try:\n    import cv2\nexcept ImportError:\n    cv2 = None",
        "torch.set_default_dtype(torch.float64)",
        "def never_called():\n    os.remove('x')",
    ],
)
def test_what_can_run_again_stays(harmless: str) -> None:
    assert fixed(f"{HEAD}{harmless}\n{START}") == f"{HEAD}{harmless}\n{guarded(START)}"


@pytest.mark.parametrize(
    "kept",
    [
        "torch.backends.cudnn.benchmark = True\n",
        "Row = namedtuple('Row', 'x')\n",
    ],
)
def test_what_later_workers_do_not_inherit_stays_outside(kept: str) -> None:
    assert fixed(HEAD + START + kept + START) == HEAD + guarded(START) + kept + guarded(START)


def test_a_constructor_that_runs_in_the_worker_keeps_its_globals() -> None:
    kept = "K = 3\nclass Scale:\n    def __init__(self): self.k = K\n    def __call__(self, x): return x\n"
    kept += "def collate(rows): return Scale()(rows)\n"
    last = "list(DataLoader([], num_workers=2, collate_fn=collate))\n"
    assert fixed(HEAD + START + kept + last) == HEAD + guarded(START) + kept + guarded(last)


def test_a_file_that_is_written_once_and_read_by_each_worker() -> None:
    write = "with open('t', 'w') as f:\n    f.write('abc')\n"
    read = "with open('t') as f:\n    table = f.read()\n"
    assert fixed(HEAD + ROWS + write + read + USE_ROWS) == HEAD + ROWS + guarded(write) + read + guarded(USE_ROWS)


@pytest.mark.parametrize(
    ("setup", "reason"),
    [
        (f"table = {{}}\n{START}table.update(a=1)\n", "changes after they start"),
        ("def fresh(d):\n    shutil.rmtree(d)\n    return d\ntable = fresh('out')\n", "calls `shutil.rmtree`"),
        ("torch.distributed.init_process_group('gloo')\ntable = [torch.distributed.get_rank()]\n", "get_rank"),
        (f"table = [1]\n{START}torch.set_default_dtype(torch.float64)\n", "changes after they start"),
    ],
)
def test_no_guard_is_safe(setup: str, reason: str) -> None:
    (fix,) = fixes(HEAD + ROWS + setup + USE_ROWS, WINDOWS)
    assert fix.changes_behaviour
    assert reason in fix.title
