"""Measures torchready against baselines on one machine, and prints the table of docs/development/measurements.md.

Each pair is run in turns, so that a change in the machine's load falls on both. Arguments name the groups of rows to
run. The `doctor` rows need venvs with real torch: a CPU build in TORCHREADY_TEST_TORCH_VENV, and a CUDA build in
TORCHREADY_TEST_CUDA_VENV. Linux only, as the server's memory and CPU time are read from /proc.
"""

import compileall
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from server_driver import EMPTY_SERVER, ServerDriver
from workspaces import (
    LINUX_MACHINE,
    MACHINE,
    READ_AND_PARSE,
    large_project,
    monorepo,
    project_with,
    small_project,
    store_loose_packages,
    venv_with_torch,
)

TORCHREADY = [sys.executable, "-c", "from torchready.cli.main import run; run()"]
"""What the installed `torchready` script does."""
Measure = Callable[[], float]


class Row(NamedTuple):
    what: str
    against: str
    medians: tuple[float, float]
    """torchready's figure, and the baseline's."""
    limit: float
    unit: str = "ms"

    @property
    def ratio(self) -> float:
        measured, baseline = self.medians
        return measured / baseline

    def __str__(self) -> str:
        figures = [f"{rounded(value)} {self.unit}" for value in self.medians]
        return f"| {' | '.join([self.what, self.against, *figures])} | {self.ratio:.2f} | {self.limit} |"


def rounded(value: float) -> str:
    if value < 1:
        return f"{value:.2f}"
    return f"{value:.1f}" if value < 100 else f"{value:,.0f}"


def timed(
    command: Sequence[str | Path], folder: Path, codes: Sequence[int] = (0,), environ: Mapping[str, str] | None = None
) -> Measure:
    def measure() -> float:
        start = time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=environ, capture_output=True)
        assert done.returncode in codes, done.stderr.decode()
        return (time.perf_counter() - start) * 1000

    return measure


def medians(measure: Measure, baseline: Measure, runs: int) -> tuple[float, float]:
    """Run both in turns. The first pair, which fills the caches of bytecode and of the disk, is not counted."""
    pairs = [(measure(), baseline()) for _ in range(runs + 1)][1:]
    return statistics.median(first for first, _ in pairs), statistics.median(second for _, second in pairs)


def check_command(machine: Path) -> list[str]:
    return [*TORCHREADY, "check", "--machine", str(machine), "--format", "json"]


def command_rows(root: Path, machine: Path) -> Iterator[Row]:
    check = check_command(machine)
    baseline = timed([sys.executable, "-c", "import packaging.requirements"], root)
    healthy, faulty = small_project(root / "healthy", healthy=True), small_project(root / "faulty", healthy=False)
    against = "`import packaging.requirements`"
    yield Row("`check`, small healthy project", against, medians(timed(check, healthy), baseline, 31), 2)
    yield Row("the same with a finding and its fix", against, medians(timed(check, faulty, [1]), baseline, 31), 3)


def api_rows(root: Path, _machine: Path) -> Iterator[Row]:
    def python(program: str) -> Measure:
        return timed([sys.executable, "-c", program], root)

    yield Row("`import torchready`", "starting Python", medians(python("import torchready"), python(""), 31), 1.1)
    if venv := os.environ.get("TORCHREADY_TEST_TORCH_VENV"):
        asking = python(f"import torchready; torchready.check([], env={venv!r})")
        torch = timed([Path(venv) / "bin/python", "-c", "import torch"], root, environ=with_bytecode(root))
        yield Row("an application's check of its own CPU torch", "`import torch`", medians(asking, torch, 11), 0.15)


def doctor_rows(root: Path, _machine: Path) -> Iterator[Row]:
    folder, cache = small_project(root / "installed", healthy=True), root / "cache"
    environ = {**os.environ, "XDG_CACHE_HOME": str(cache)}
    for build, variable in (("CPU", "TORCHREADY_TEST_TORCH_VENV"), ("CUDA", "TORCHREADY_TEST_CUDA_VENV")):
        if not (venv := os.environ.get(variable)):
            continue
        doctor = timed([*TORCHREADY, "doctor", "--env", venv], folder, [0, 1], environ)
        torch = timed([Path(venv) / "bin/python", "-c", "import torch"], folder, environ=with_bytecode(root))
        first_time = medians(after_removing(cache, doctor), torch, 11)
        yield Row(f"`doctor` with real {build} torch, the first time", "`import torch`", first_time, 0.5)
        yield Row("the same again", "`import torch`", medians(doctor, torch, 11), 0.15)


def with_bytecode(root: Path) -> dict[str, str]:
    """Return variables under which Python keeps bytecode, without which `import torch` is an easy baseline."""
    return {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(root / "bytecode")}


def after_removing(folder: Path, measure: Measure) -> Measure:
    def measure_afresh() -> float:
        shutil.rmtree(folder, ignore_errors=True)
        return measure()

    return measure_afresh


def server_rows(root: Path, machine: Path) -> Iterator[Row]:
    folder = small_project(root / "served", healthy=False)
    real, empty = [*TORCHREADY, "server"], [sys.executable, "-c", EMPTY_SERVER]

    def start(command: list[str]) -> float:
        with ServerDriver(command, folder, machine) as server:
            return server.started_in

    against = "an empty pygls server"
    yield Row("server start to first diagnostics", against, medians(lambda: start(real), lambda: start(empty), 11), 1.4)
    with ServerDriver(real, folder, machine) as server, ServerDriver(empty, folder, machine) as baseline:
        yield Row("edit to diagnostics, requirements file", against, medians(server.edit, baseline.edit, 300), 15)
        memory = server.megabytes(), baseline.megabytes()
        yield Row("the daemon's memory after those edits", against, memory, 1.5, "MB")


def size_rows(root: Path, machine: Path) -> Iterator[Row]:
    check = check_command(machine)
    folder = large_project(root / "large", scripts=5000)
    large = timed(check, folder, [0, 1])
    reading = timed([sys.executable, "-c", READ_AND_PARSE], folder)
    against = "reading those files and parsing those that start workers"
    yield Row("`check`, 5,000 Python files beside a 60,000-file venv", against, medians(large, reading, 7), 2)
    larger = timed(check, large_project(root / "larger", scripts=50_000), [0, 1])
    yield Row("the same at ten times the size", "the line above", medians(larger, large, 3), 11)


def sub_project_rows(root: Path, machine: Path) -> Iterator[Row]:
    few, many = (monorepo(root / f"monorepo{size}", sub_projects=size, healthy=False) for size in (200, 2000))
    commands = {
        "check": check_command(machine),
        "fix --diff": [*TORCHREADY, "fix", "--diff", "--machine", str(machine)],
    }
    for name, command in commands.items():
        times = medians(timed(command, many, [1]), timed(command, few, [1]), 3)
        yield Row(f"`{name}`, 2,000 sub-projects with a fault each", "the same with 200", times, 11)


def keystroke_rows(root: Path, machine: Path) -> Iterator[Row]:
    command, venv = [*TORCHREADY, "server"], venv_with_torch(root / "environment")
    cases = [
        ("in requirements.txt among 2,000 healthy sub-projects", "requirements.txt", True, {}),
        ("in requirements.txt among 2,000 faulty ones", "requirements.txt", False, {}),
        ("in pyproject.toml among 2,000 healthy ones, with a venv", "pyproject.toml", True, {"env": str(venv)}),
        ("in pyproject.toml among 2,000 faulty ones, with a venv", "pyproject.toml", False, {"env": str(venv)}),
    ]
    for number, (what, name, healthy, options) in enumerate(cases):
        few = monorepo(root / f"few{number}", sub_projects=2, healthy=healthy, manifest=name)
        many = monorepo(root / f"many{number}", sub_projects=2000, healthy=healthy, manifest=name)
        with (
            ServerDriver(command, many, machine, f"project0/{name}", **options) as among_many,
            ServerDriver(command, few, machine, f"project0/{name}", **options) as among_few,
        ):
            among_many.wait_until_settled()
            times = medians(among_many.cpu_of_edit, among_few.cpu_of_edit, 200)
        yield Row(f"a keystroke {what}", "the same among 2", times, 2, "ms of CPU")


def package_rows(root: Path, _machine: Path) -> Iterator[Row]:
    machine = root / "linux.toml"
    machine.write_text(LINUX_MACHINE)
    environ = {**os.environ, "XDG_DATA_HOME": str(root / "data")}
    packages = store_loose_packages(environ, count=30)
    loose = timed(check_command(machine), project_with(root / "loose", ["torch", *packages]), [1], environ)
    alone = timed(check_command(machine), project_with(root / "alone", ["torch"]), [0], environ)
    what = "`check`, 30 loose packages that depend on torch and one conflict"
    yield Row(what, "torch alone", medians(loose, alone, 11), 3)


GROUPS = {
    "commands": command_rows,
    "api": api_rows,
    "doctor": doctor_rows,
    "server": server_rows,
    "size": size_rows,
    "sub-projects": sub_project_rows,
    "keystroke": keystroke_rows,
    "packages": package_rows,
}


def main() -> int:
    names = sys.argv[1:] or list(GROUPS)
    if not GROUPS.keys() >= set(names):
        sys.exit(f"the groups are: {', '.join(GROUPS)}")
    print("| What | Against | torchready | Baseline | Ratio | At most |\n|---|---|---|---|---|---|")
    # As an installer does, since this Python may have been told not to write bytecode.
    compileall.compile_dir(Path(__file__).parent.parent / "server", quiet=1)
    is_within_limits = True
    with tempfile.TemporaryDirectory() as folder:
        machine = Path(folder) / "machine.toml"
        machine.write_text(MACHINE)
        for name in names:
            for row in GROUPS[name](Path(folder), machine):
                print(row, flush=True)
                is_within_limits &= row.ratio <= row.limit
    return 0 if is_within_limits else 1


if __name__ == "__main__":
    sys.exit(main())
