"""The whole output of the commands for each case in tests/cases, compared with its file in tests/snapshots.

After a deliberate change of output, or a new case, rewrite the files and review their diff:

    TORCHREADY_TEST_UPDATE_SNAPSHOTS=1 pytest tests/test_snapshots.py
"""

import os
import re
from pathlib import Path

import pytest

from tests.support.cases import CASES, set_up_case
from tests.support.environments import write
from torchready import __version__

pytestmark = pytest.mark.usefixtures("warm_matrix")

SNAPSHOTS = Path(__file__).with_name("snapshots")
UPDATE_VARIABLE = "TORCHREADY_TEST_UPDATE_SNAPSHOTS"
TOOL_VERSION = re.compile(rf'("torchready",\s+"version": "){re.escape(__version__)}')

COMMANDS = ("check", "fix --diff --change-versions")
DETAILED_COMMANDS = ("doctor", "check --format github", "check --format json", "check --format sarif")
# The longer outputs are kept for one case of each kind.
DETAILED_CASES = {
    "projects/ok-one-file-per-hardware",  # several routes
    "projects/triton-windows-in-linux-image",  # a Dockerfile
    "projects/uv-project-without-a-source",  # a fix in TOML
    "requirements/ok-ada-without-sm89",  # no finding
    "requirements/ok-private-index",  # no prediction
    "requirements/powershell-freeze-utf16",  # another encoding
    "requirements/rtx5090-needs-a-newer-release",  # a fix that changes versions
    "requirements/venv-overwritten-with-cpu-torch",  # the environment, so no line
    "requirements/windows-pypi-wheel-is-cpu",  # a fix that keeps versions
    "scripts/tutorial-script-no-guard",  # a script
    "toolchain/basicsr-with-torchvision17",  # a known issue
    "toolchain/nvcc118-with-cu121-extension",  # the CUDA toolkit
    "verdicts/launcher-pins-its-own-torch",  # a launcher, and several severities
}


def transcript(sandbox, command):
    """Run a command and return it with its output, in a form that is the same on every system and in every release."""
    outcome = sandbox.run(*command.split())
    text = f"$ torchready {command}\n{outcome.out}"
    if outcome.err:
        text += f"[stderr]\n{outcome.err}"
    text = text.replace(sandbox.root.as_posix(), "<root>").replace("\r", "<CR>")
    text = TOOL_VERSION.sub(r"\1<version>", text)
    return f"{text}[exit code {outcome.code}]\n"


@pytest.mark.parametrize("name", CASES)
def test_output_matches_the_snapshot(name, sandbox):
    set_up_case(sandbox, name)
    commands = COMMANDS + DETAILED_COMMANDS if name in DETAILED_CASES else COMMANDS
    output = "\n".join(transcript(sandbox, command) for command in commands)

    snapshot = SNAPSHOTS / f"{name}.txt"
    if os.environ.get(UPDATE_VARIABLE):
        write(snapshot, output)
    assert snapshot.exists(), f"set {UPDATE_VARIABLE}=1 to record it"
    assert output == snapshot.read_text(encoding="utf-8"), f"if this change is meant, set {UPDATE_VARIABLE}=1"


def test_no_snapshot_outlives_its_case():
    recorded = {f"{path.parent.name}/{path.stem}" for path in SNAPSHOTS.glob("*/*.txt")}
    assert (recorded | DETAILED_CASES) - set(CASES) == set()
