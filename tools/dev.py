"""Sets up `.venv` if it must, then runs one job: `python tools/dev.py JOB [ARGUMENTS]`."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / os.environ.get("TORCHREADY_VENV", ".venv")
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

WRITE_RULES = (
    "from pathlib import Path; from torchready.report.rule_pages import rules_document;"
    "Path('docs/rules.md').write_bytes(rules_document().encode())"
)
CHECK_EXAMPLE = "-m torchready check examples/windows-project --machine examples/windows-rtx4090.toml"
PYTEST = ["-m", "pytest", "--numprocesses=auto", "--dist=worksteal"]
QUICK_TESTS = "not (installer or torch or editor or wine or slow)"
EXIT_FOUND_PROBLEMS = 1


class Job(NamedTuple):
    summary: str
    command: list[str]
    """Arguments for the venv's Python. The user's own are added to them."""
    before: tuple[list[str], ...] = ()
    after: tuple[list[str], ...] = ()
    lock: str = "dev"
    """The file in requirements/ that has what the job needs."""
    expected_exit_code: int = 0


JOBS = {
    "example": Job(
        "check the example project", CHECK_EXAMPLE.split(), lock="runtime", expected_exit_code=EXIT_FOUND_PROBLEMS
    ),
    "test": Job("run the tests", PYTEST),
    "quick": Job("run the tests that take little time", [*PYTEST, "-m", QUICK_TESTS]),
    "coverage": Job(
        "run the tests and report the lines that they miss",
        ["-m", "coverage", "run", *PYTEST],
        before=(["-m", "coverage", "erase"],),
        after=(["-m", "coverage", "combine", "--quiet"], ["-m", "coverage", "report"]),
    ),
    "lint": Job(
        "run ruff, mypy and the matrix's lints",
        ["tools/matrix_lint.py"],
        before=(["-m", "ruff", "check"], ["-m", "ruff", "format", "--check"], ["-m", "mypy"]),
    ),
    "setup": Job("only set up .venv", ["-m", "torchready", "--version"]),
    "docs": Job("write docs/rules.md", ["-c", WRITE_RULES], lock="runtime"),
    "benchmark": Job("measure speed", ["benchmarks/ratios.py"], lock="runtime"),
    "lock": Job("write the files in requirements/", ["tools/locks.py"]),
    "build": Job("write the sdist and the wheel to dist/", ["-m", "uv", "build", "--no-build-isolation"]),
}


def create_venv() -> None:
    if subprocess.run([sys.executable, "-m", "venv", VENV]).returncode:
        # Debian's Python leaves a venv without pip behind when python3-venv is missing.
        PYTHON.unlink(missing_ok=True)
        sys.exit(f"Could not create {VENV.name}.")


def pip_install(*arguments: str | Path) -> None:
    command = [PYTHON, "-m", "pip", "install", "--no-deps", *arguments]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, errors="replace")
    if result.returncode:
        sys.exit(result.stdout + result.stderr)


def set_up(lock: str) -> None:
    """Install the lock's packages and torchready itself, unless neither has changed since the last time."""
    lock_file = ROOT / "requirements" / f"{lock}.txt"
    digest = hashlib.sha256(lock_file.read_bytes() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = VENV / f"installed-{lock}"
    if stamp.exists() and stamp.read_text() == digest:
        return
    print(f"Setting up {VENV.name} ...", file=sys.stderr, flush=True)
    if not PYTHON.exists():
        create_venv()
    pip_install("--require-hashes", "--requirement", lock_file)
    pip_install("--editable", ".")
    stamp.write_text(digest)


def run_python(arguments: list[str], expected_exit_code: int = 0) -> None:
    exit_code = subprocess.run([PYTHON, *arguments], cwd=ROOT).returncode
    if exit_code != expected_exit_code:
        sys.exit(exit_code or 1)


def usage() -> str:
    return "\n".join([__doc__, "", *(f"  {name:<11}{job.summary}" for name, job in JOBS.items())])


def main(arguments: list[str]) -> None:
    if not arguments or arguments[0] not in JOBS:
        sys.exit(usage())
    job = JOBS[arguments[0]]
    set_up(job.lock)
    for command in job.before:
        run_python(command)
    run_python([*job.command, *arguments[1:]], job.expected_exit_code)
    for command in job.after:
        run_python(command)


if __name__ == "__main__":
    main(sys.argv[1:])
