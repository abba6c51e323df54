"""Under spawn a fixed script does what it did under fork, or it was left alone. Both are really run."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.scripts.generated import Generated, generate
from tests.scripts.support import WINDOWS
from tests.support.systems import needs_fork
from torchready.model.text import Document, apply_edits
from torchready.session.scripts import ScriptCache

SEEDS = range(int(os.environ.get("TORCHREADY_TEST_SEEDS", "30")))
# Each runs its argument as Python would, with another default start method.
METHOD = "import multiprocessing, runpy, sys; multiprocessing.set_start_method(sys.argv.pop(1)); "
AS_SCRIPT = METHOD + "runpy.run_path(sys.argv.pop(1), run_name='__main__')"
AS_MODULE = METHOD + "runpy.run_module(sys.argv.pop(1))"

pytestmark = [needs_fork, pytest.mark.slow]


def written(folder: Path, files: dict[str, str]) -> Path:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    (folder / ".git").mkdir()
    return folder


def repaired(project: Generated, folder: Path) -> str | None:
    """What `torchready fix` makes of the script. None where it makes no edit, and then the finding says why."""
    document = Document((written(folder, project.files) / "train.py").as_posix(), project.files["train.py"])
    scripts = ScriptCache()
    scripts.check(document.path, (document,), WINDOWS)
    (finding,) = (one for one in scripts.results[document.path].findings if one.rule == "missing-main-guard")
    automatic = [fix for fix in scripts.fixes(finding) if not fix.changes_behaviour]
    assert bool(automatic) != ("not safe" in finding.advice)
    return apply_edits(document.text, automatic[0].edits) if automatic else None


def run(folder: Path, launcher: str, method: str, target: str) -> list[str]:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONHASHSEED"}
    command = [sys.executable, "-B", "-S", "-u", "-c", launcher, method, target]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdout=pipe, stderr=pipe, text=True, start_new_session=True
    ) as process:
        try:
            printed, errors = process.communicate(timeout=30)
        except subprocess.TimeoutExpired:
            # A Pool whose workers fail restarts them without end.
            os.killpg(process.pid, signal.SIGKILL)
            raise
    assert process.returncode == 0, errors
    return printed.splitlines()


def behaviour(folder: Path, method: str) -> tuple[list[str], dict[str, int]]:
    """What the script prints, and the lines in each file that it leaves."""
    printed = run(folder, AS_SCRIPT, method, str(folder / "train.py"))
    left = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".py"]
    return printed, {str(path.relative_to(folder)): len(path.read_text().splitlines()) for path in left}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fixed_script_keeps_its_meaning(seed: int, tmp_path: Path) -> None:
    project = generate(seed)
    text = repaired(project, tmp_path / "checked")
    if text is None:
        return
    after = project.files | {"train.py": text}
    expected = behaviour(written(tmp_path / "fork", project.files), "fork")
    assert "True" in expected[0]
    assert behaviour(written(tmp_path / "spawn", after), "spawn") == expected
    if project.importer:
        (printed,) = run(written(tmp_path / "imported", after), AS_MODULE, "spawn", project.importer)
        assert printed in ("<class 'tuple'>", "<class 'str'>")


def test_nearly_all_ordinary_scripts_get_their_fix(tmp_path: Path) -> None:
    ordinary = {seed: project for seed in SEEDS if (project := generate(seed)).is_ordinary}
    declined = [seed for seed, project in ordinary.items() if repaired(project, tmp_path / str(seed)) is None]
    assert len(ordinary) >= len(SEEDS) // 4
    assert len(declined) <= len(ordinary) // 10, declined
