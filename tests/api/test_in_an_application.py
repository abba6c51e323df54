"""What importing and calling the API does to the program around it. Each test has a Python of its own."""

import subprocess
import sys

import torchready
from tests.support.sandbox import INDEX

STATE = """
import gc, locale, logging, os, signal, sys, threading, warnings

def state():
    return (
        os.getcwd(), dict(os.environ), list(sys.path), sys.stdout, sys.stdout.errors, sys.getrecursionlimit(),
        gc.get_threshold(), gc.isenabled(), gc.get_freeze_count(), list(warnings.filters), threading.active_count(),
        [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)], locale.setlocale(locale.LC_ALL),
        list(logging.root.handlers), logging.root.level, list(logging.getLogger("torchready").handlers),
    )
"""


def printed_by(program, folder=None):
    done = subprocess.run([sys.executable, "-W", "error", "-c", program], cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_the_import_loads_nothing_else():
    program = "import sys; before = set(sys.modules); import torchready; print(*set(sys.modules) - before)"
    assert printed_by(program) == "torchready\n"


def test_no_module_takes_the_place_of_a_public_name():
    program = "import pkgutil, torchready; print(*(one.name for one in pkgutil.iter_modules(torchready.__path__)))"
    assert not set(printed_by(program).split()) & set(torchready.__all__)
    assert [getattr(torchready, name).__name__ for name in torchready.__all__] == torchready.__all__
    assert set(dir(torchready)) >= set(torchready.__all__)
    assert not hasattr(torchready, "Session")


def test_calls_print_nothing_and_leave_the_process_as_it_was(sandbox):
    files = {
        "requirements.txt": f"-f {INDEX}/cu124/torch/\ntorch==2.5.1\nflash-attn\n",
        "train.py": 'import torch\npattern = "\\d"\nlist(torch.utils.data.DataLoader([], num_workers=2))\n',
        # The current folder is on the path of `python -c`.
        "torch.py": "raise SystemExit('torch was imported')\n",
    }
    sandbox.given(files, installed={"torch": "2.5.1+cpu"})
    program = f"""{STATE}
before = state()
import torchready
torchready.check(machine=torchready.detect_machine(), env={str(sandbox.environment)!r})
assert torchready.check(machine=torchready.WhatIf(os="windows", gpu="RTX 5090")).findings
assert torchready.suggest(["torch", "torchvision"]).commands
assert state() == before
assert not {{"argparse", "pygls", "pynvml", "torch", "urllib3"}} & sys.modules.keys()
"""
    assert printed_by(program, sandbox.folder) == ""
