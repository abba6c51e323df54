"""A pass that an earlier release stored ran none of torch's own kernels, and proves nothing of them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.environments import site_packages, write
from tests.support.nvml import stand_in
from tests.support.pythons import make_venv
from tests.support.stand_in_torch import torch_files
from torchready.model.machine import Gpu
from torchready.system.python.verifications import store_path

pytestmark = pytest.mark.slow


def passed_earlier(folder: Path, version: str, gpu: Gpu):
    """Stores a pass as format 1 first had it, and gives a function that runs a command there."""
    site = site_packages(make_venv(sys.executable, folder / ".venv"))
    metadata = {f"torch-{version}.dist-info/METADATA": f"Name: torch\nVersion: {version}\n"}
    for path, text in (torch_files(version) | metadata).items():
        write(site / path, text)
    # The stand-in torch sees a GPU that it has kernels for, whatever the driver lists.
    environ = {**os.environ, **stand_in(gpus=[gpu]), "XDG_CACHE_HOME": str(folder / "cache")}

    def run(*arguments: str) -> str:
        command = [sys.executable, "-m", "torchready", *arguments]
        return subprocess.run(command, cwd=folder, env=environ, capture_output=True, text=True).stdout

    assert "PASSED" in run("verify")
    path = Path(store_path(environ))
    store = json.loads(path.read_bytes())
    for entry in store["environments"].values():
        del entry["amid"], entry["files"], entry["add_ons"], entry["result"]["ran_kernels"]
    path.write_text(json.dumps(store))
    return run


@pytest.mark.parametrize("version", ["2.5.1+cu124", "2.6.0.dev20241001+cu124"])
def test_it_hides_no_missing_kernels(tmp_path, version):
    run = passed_earlier(tmp_path, version, Gpu("NVIDIA GeForce RTX 5090", (12, 0), "GPU-1"))
    report = json.loads(run("check", "--format", "json"))
    assert report["status"] == "problem"
    assert ("gpu-unsupported", "error") in [(one["rule"], one["severity"]) for one in report["findings"]]


def test_its_list_of_kernels_still_counts(tmp_path):
    run = passed_earlier(tmp_path, "2.6.0.dev20241001+cu124", Gpu("NVIDIA GeForce RTX 4090", (8, 9), "GPU-1"))
    assert json.loads(run("check", "--format", "json"))["status"] == "ready"
    assert "Next: Run `torchready verify`" in run("doctor")
