"""Reads the real CPU wheel of torch 2.13.0, in the venv that TORCHREADY_TEST_TORCH_VENV names."""

import json
import subprocess
import sys

from torchready.system.python.environment import read_environment


def test_the_reading_agrees_with_torch_itself(torch_venv):
    found = read_environment(torch_venv)
    torch = found.packages["torch"]
    assert (torch.version.partition("+")[0], torch.runtime_version, found.damage) == ("2.13.0", "2.13.0+cpu", ())

    program = """
import importlib.metadata, json, re, sys, torch
packages = {re.sub(r"[-_.]+", "-", each.name).lower(): each.version for each in importlib.metadata.distributions()}
print(json.dumps([sys.version_info[:3], torch.__version__, torch.version.cuda, torch.version.hip, packages]))
"""
    truth = json.loads(subprocess.check_output([found.interpreter, "-I", "-c", program]))
    versions = {name: package.version for name, package in found.packages.items()}
    assert [list(found.python.version), torch.runtime_version, torch.cuda, torch.hip, versions] == truth


def test_nothing_is_imported_or_run(torch_venv):
    program = """
import sys
from torchready.system.python.environment import read_environment

def forbid(event, arguments):
    starts = event.startswith(("subprocess.", "os.exec", "os.posix_spawn", "os.system", "ctypes."))
    if starts or (event in ("import", "compile", "exec") and "torch" in str(arguments).replace("torchready", "")):
        raise SystemExit(event)

sys.addaudithook(forbid)
print(read_environment(sys.argv[1]).packages["torch"].runtime_version, "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program, torch_venv], text=True) == "2.13.0+cpu False\n"
