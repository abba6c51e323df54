"""The end of a report says what was judged, and names what was not."""

import pytest

from tests.support.environments import write
from tests.support.samples import notebook
from tests.support.sandbox import INDEX, LINUX, WINDOWS, machine, write_machine

pytestmark = pytest.mark.usefixtures("warm_matrix")

LIBRARY = '[build-system]\nrequires = ["hatchling"]\n[project]\nname = "a"\nversion = "1"\ndependencies = ["torch"]\n'
HEALTHY = {"requirements.txt": "torch==2.9.1\n"}

UNJUDGED = {
    "a nightly": (LINUX, "unknown-build", "requirements.txt", {"requirements.txt": f"-i {INDEX}/nightly/cu130\ntorch"}),
    "a nightly in a readme": (
        LINUX,
        "unknown-build",
        "README.md",
        {"README.md": f"    pip install torch -i {INDEX}/nightly/cu130"},
    ),
    "conda-forge": (LINUX, "unknown-build", "env.yml", {"env.yml": "channels: [conda-forge]\ndependencies: [pytorch]"}),
    "a library's range": (WINDOWS, "open-range", "pyproject.toml", {"pyproject.toml": LIBRARY}),
    "an include on the web": (
        LINUX,
        "include",
        "requirements.txt",
        {"requirements.txt": "-r https://example.com/more.txt\ntorch==2.9.1"},
    ),
    "a command on too long a line": (
        LINUX,
        "unreadable",
        "install.sh",
        {"install.sh": "pip install torch==1.0" + " numpy" * 1000},
    ),
    "a link to pytorch's page": (
        WINDOWS,
        "instructions",
        "README.md",
        {"README.md": "See https://pytorch.org/get-started/", "requirements.txt": "timm"},
    ),
    "only an import": (WINDOWS, "no-route", None, {"train.py": "import torch"}),
    "only a file for other hardware": (LINUX, "no-route", None, {"requirements-rocm.txt": "torch"}),
    "a radeon": (machine("linux", None, other_gpus=["amd"]), "gpu", None, HEALTHY),
    "no word of the driver": (machine("linux", driver="unknown"), "driver", None, HEALTHY),
}


def last_line(sandbox, command="check"):
    return sandbox.run(command).out.splitlines()[-1]


@pytest.mark.parametrize("name", UNJUDGED)
def test_what_was_not_judged_is_named(sandbox, name):
    on, reason, path, files = UNJUDGED[name]
    report = sandbox.given(files, on=on).check()
    assert report["not_judged"] == [{"reason": reason, "path": path, "target": None}]
    for command in ("check", "fix"):
        line = last_line(sandbox, command)
        assert "No problems found" not in line
        assert (path or "run `torchready ") in line.partition("Not checked: ")[2]


def test_a_project_that_was_judged_whole_has_no_problems(sandbox):
    sandbox.given({**HEALTHY, "requirements-rocm.txt": f"-i {INDEX}/nightly/rocm7.0\ntorch"}, on=LINUX)
    assert last_line(sandbox) == "No problems found. The files install torch 2.9.1 (cu128), which fits your RTX 4090."
    assert sandbox.check()["not_judged"] == []


def test_a_lock_that_a_fix_left_behind_is_named_until_it_is_renewed(sandbox):
    lock = '[[package]]\nname = "torch"\nversion = "{}"\n'
    pyproject = '[tool.poetry.dependencies]\npython = "^3.12"\ntorch = "2.8.0"\n'
    sandbox.given({"pyproject.toml": pyproject, "poetry.lock": lock.format("2.8.0")})
    assert sandbox.check()["not_judged"] == []
    assert sandbox.fix().check()["not_judged"] == [{"reason": "stale-lock", "path": "pyproject.toml", "target": None}]
    assert "Not checked: the lock file of pyproject.toml" in last_line(sandbox)
    torch = sandbox.predicted()["torch"]
    source = f'[package.source]\nurl = "{INDEX}/{torch.partition("+")[2]}"\n'
    sandbox.given({"poetry.lock": lock.format("2.8.0") + lock.format(torch) + source})
    assert last_line(sandbox).startswith("No problems found.")


def test_it_is_named_beside_warnings_too(sandbox):
    sandbox.given({"requirements.txt": "torch==2.5.1", "a/requirements.txt": f"-i {INDEX}/nightly/cu130\ntorch"})
    assert last_line(sandbox).startswith("Found 1 warning. Not checked: the torch that a/requirements.txt")


def test_an_installed_build_that_is_unknown_is_named(sandbox):
    sandbox.given("torch", on=LINUX, installed={"torch": "2.17.0.dev20261220+cu132"})
    assert "Not checked: the installed torch" in last_line(sandbox)
    assert "Not checked: the installed torch" in sandbox.run("doctor").out


def test_a_library_whose_installed_torch_works_is_judged(sandbox):
    sandbox.given({"pyproject.toml": LIBRARY}, installed={"torch": "2.9.1+cu128"})
    assert last_line(sandbox).startswith("No problems found.")


def test_what_was_not_judged_on_another_machine_is_named(sandbox):
    write_machine(sandbox.folder / "pc.toml", WINDOWS)
    sandbox.given({"pyproject.toml": LIBRARY + '[tool.torchready]\nmachines = ["pc.toml"]'}, on=LINUX)
    assert "Not checked: on pc, the unpinned torch in pyproject.toml" in last_line(sandbox)


@pytest.mark.parametrize(
    ("status", "name", "text"),
    [
        ("not-installed", "train.py", "import os, torch.nn as nn\n"),
        ("not-installed", "src/net.py", "def build():\n    from torchvision.models import resnet18\n"),
        ("not-installed", "train.py", "\ufeffimport torch\r\n"),
        ("not-installed", "detect.py", "from ultralytics import YOLO\n"),
        ("not-installed", "a.ipynb", notebook("x = 1\nimport torch")),
        ("not-installed", "install.sh", "pip install torch\n"),
        ("not-installed", "a.py", "try: import torch\nexcept ImportError: pass\n"),
        ("no-torch", "plot.py", "# import torch\nimport torchready\nprint('import torch')\n"),
        ("no-torch", "a.ipynb", notebook('print("import torch")')),
    ],
)
def test_a_project_that_imports_or_installs_torch_uses_it(sandbox, status, name, text):
    assert sandbox.given({name: text, "requirements.txt": "tqdm"}).check()["status"] == status
    for command in ("check", "doctor"):
        assert ("does not use torch" in sandbox.run(command).out) == (status == "no-torch")


@pytest.mark.parametrize("installed", [{}, {"torch": "2.9.1+cu128"}], ids=["torch is out", "torch is in"])
def test_a_swap_that_was_cut_short_is_a_broken_environment(sandbox, installed):
    sandbox.given({"notes.md": ""}, installed=installed)
    write(sandbox.environment / ".torchready/journal.json", "{}")
    assert sandbox.findings() == {"broken-environment": "error"}
    assert sandbox.check()["status"] == "problem"


def test_findings_with_one_cause_are_explained_once(sandbox):
    script = '# /// script\n# dependencies = ["{}"]\n# ///\n'
    files = {f"s{number}.py": script.format(name) for number, name in enumerate(["trl", "trl", "timm"])}
    text = sandbox.given({**files, "requirements.txt": "torch==2.5.1"}).run("check").out
    assert text.count("is CPU-only") == 2
    assert "  The same in 2 more places: s1.py:2, s2.py:2\n" in text
    assert text.endswith("Found 4 warnings.\n")
    assert len(sandbox.check()["findings"]) == 4
