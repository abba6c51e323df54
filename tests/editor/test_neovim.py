import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support.sandbox import INDEX, write_machine
from tests.support.tools import program


def test_neovim_gets_the_diagnostic_and_applies_the_fix(sandbox):
    neovim = program("nvim")
    sandbox.given("# mod\u00e8le\r\ntorch==2.5.1  # \U0001f525\r\nflask\r\n")
    machine = write_machine(sandbox.root / "machine.toml", sandbox.machine)
    script = [Path(__file__).with_name("neovim.lua"), sys.executable, machine, sandbox.folder / "requirements.txt"]
    environ = os.environ | {"XDG_STATE_HOME": str(sandbox.root / "state")}
    done = subprocess.run(
        [neovim, "--headless", "--clean", "-n", "-l", *script], env=environ, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {"code": "cpu-only-build", "line": 1, "source": "torchready"}
    assert sandbox.text() == f"# mod\u00e8le\r\n-f {INDEX}/cu124/torch/\r\ntorch==2.5.1  # \U0001f525\r\nflask\r\n"
