"""`install` and `verify` at the top of a workspace act on its only project's environment."""

import subprocess
import sys

from tests.support.workshop import CUDA


def test_the_only_projects_environment_is_mended_and_no_other_is_made(shop):
    shop.sandbox.given({"backend/requirements.txt": "torch\ntorchvision\n"})
    shop.venv = shop.sandbox.folder / "backend/.venv"

    installed = shop.with_cpu_torch("uv").install("--yes")

    assert installed.returncode == 0, installed.stdout + installed.stderr
    assert shop.holds() == CUDA
    assert not (shop.sandbox.folder / ".venv").exists()
    doctor = [sys.executable, "-m", "torchready", "doctor"]
    report = subprocess.run(doctor, cwd=shop.sandbox.folder, env=shop.environ, capture_output=True, text=True)
    assert "passed `verify`" in report.stdout
