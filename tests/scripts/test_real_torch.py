"""Prove the fixes by running them with real torch: they fail under spawn before, and match fork after."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.scripts.support import LINUX_314, failing, fixes
from tests.support.environments import write
from tests.support.systems import needs_fork
from torchready.model.text import apply_edits

SHAPES = sorted(Path(__file__).with_name("shapes").glob("*.txt"))
# Runs the file as the main module, as `python FILE` does, with another default start method.
LAUNCHER = (
    "import multiprocessing, runpy, sys; multiprocessing.set_start_method(sys.argv.pop(1)); "
    "runpy.run_path(sys.argv.pop(1), run_name='__main__')"
)
# Every process imports torch, and a third of that time would go into collecting garbage.
SITECUSTOMIZE = "import atexit, gc; gc.disable(); atexit.register(gc.freeze)"
FAILURES = ("bootstrapping phase", "Can't pickle", "Can't get local", "FileExistsError")

each_shape = pytest.mark.parametrize("shape", SHAPES, ids=lambda path: path.stem)


def launch(python: Path, folder: Path, text: str, method: str) -> subprocess.Popen[str]:
    folder.mkdir()
    (folder / "train.py").write_bytes(text.encode())
    command = [python, "-u", "-c", LAUNCHER, method, folder / "train.py"]
    customized = write(folder.with_name("site") / "sitecustomize.py", SITECUSTOMIZE).parent
    environ = os.environ | {"PYTHONPATH": str(customized)}
    pipe = subprocess.PIPE
    return subprocess.Popen(
        command, cwd=folder, env=environ, stdout=pipe, stderr=pipe, text=True, start_new_session=True
    )


def output(process: subprocess.Popen[str]) -> str:
    try:
        printed, errors = process.communicate(timeout=240)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise
    assert process.returncode == 0, errors
    return printed


def first_failure(process: subprocess.Popen[str]) -> str | None:
    """A failing Pool restarts its workers without end, so stop at the first error."""
    with process:
        for line in process.stderr or ():
            if any(failure in line for failure in FAILURES):
                os.killpg(process.pid, signal.SIGKILL)
                return line
    return None


def test_there_are_enough_shapes() -> None:
    assert len([shape for shape in SHAPES if not shape.stem.startswith("no_workers")]) >= 10


def script_of(shape: Path) -> str:
    text = shape.read_text(encoding="utf-8")
    if "crlf" in shape.stem:
        return text.replace("\n", "\r\n").rstrip()
    return text


@each_shape
def test_the_first_fix_leaves_no_finding(shape: Path) -> None:
    text = script_of(shape)
    fix = fixes(text, LINUX_314)[0]
    assert fix.changes_behaviour == shape.stem.startswith("no_workers")
    assert failing(apply_edits(text, fix.edits), LINUX_314) == []


@needs_fork
@each_shape
def test_the_fixed_script_prints_under_spawn_what_it_printed_under_fork(
    shape: Path, torch_venv: str, tmp_path: Path
) -> None:
    python = Path(torch_venv, "bin", "python")
    text = script_of(shape)
    repaired = apply_edits(text, fixes(text, LINUX_314)[0].edits)

    expected = output(launch(python, tmp_path / "fork", text, "fork"))
    assert expected
    assert first_failure(launch(python, tmp_path / "before", text, "spawn"))
    assert output(launch(python, tmp_path / "after", repaired, "spawn")) == expected
