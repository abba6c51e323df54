"""What a project's scripts and commands do beyond its files: restored names, open extras, earlier and later steps."""

import pytest

from tests.support.sandbox import LINUX, WINDOWS, machine

PYTORCH = "https://download.pytorch.org/whl"
PYANNOTE = "torch==2.10.0\ntorchaudio==2.10.0\npyannote.audio==3.3.2\n"
BASICSR = "torch==2.5.1\ntorchvision==0.20.1\nbasicsr==1.4.2\n"
FUNCTIONAL_TENSOR = "torchvision.transforms.functional_tensor"


@pytest.mark.parametrize(
    ("requirements", "code"),
    [
        (PYANNOTE, "import torchaudio\ntorchaudio.AudioMetaData = tuple\n"),
        (PYANNOTE, "import torchaudio as ta\nta.AudioMetaData = tuple\n"),
        (PYANNOTE, "import torchaudio\nsetattr(torchaudio, 'AudioMetaData', tuple)\n"),
        (BASICSR, f'import sys\nsys.modules["{FUNCTIONAL_TENSOR}"] = object()\n'),
        (BASICSR, f'import sys\nsys.modules.setdefault("{FUNCTIONAL_TENSOR}", object())\n'),
    ],
)
def test_a_package_is_not_blamed_for_a_name_that_the_project_puts_back(sandbox, requirements, code):
    image = "FROM python:3.12\nCOPY . .\nRUN pip install -r requirements.txt\n"
    assert "known-issue" in sandbox.given({"requirements.txt": requirements, "Dockerfile": image}, on=LINUX).faults()
    assert "known-issue" not in sandbox.given({"app/audio/compat.py": code}).findings()


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("app.py", "# torchaudio.AudioMetaData = tuple"),
        ("app.py", "torchaudio.list_audio_backends = list"),
        ("app.py", "print(hasattr(torchaudio, 'AudioMetaData'))"),
        ("tests/test_app.py", "torchaudio.AudioMetaData = tuple"),
    ],
)
def test_a_comment_a_test_or_another_name_puts_nothing_back(sandbox, name, line):
    sandbox.given({"requirements.txt": PYANNOTE, name: f"import torchaudio\n{line}\n"}, on=LINUX)
    assert sandbox.findings()["known-issue"] == "error"


def readme(*commands):
    return "".join(f"Then:\n\n```\n{command}\n```\n\n" for command in commands)


NIGHTLY = "pip install --pre torch --index-url https://rocm.nightlies.amd.com/v2/gfx120X-all/"
THE_FILE = "pip install -r requirements.txt"
RDNA4 = machine("windows", "RX 9070 XT", None)


def test_a_file_after_amds_nightly_for_this_gpu_is_not_judged(sandbox):
    sandbox.given({"requirements.txt": "torch\n", "README.md": readme(NIGHTLY, THE_FILE)}, on=RDNA4)
    assert sandbox.findings() == {"cpu-only-build": "info"}
    assert "Not checked: the torch that README.md tells you to install first" in sandbox.run("check").out
    assert "+rocm" in sandbox.given({}, installed={}).run("install", "--dry-run").out


@pytest.mark.parametrize(
    ("on", "requirement", "commands"),
    [
        (machine("windows", "RX 7900 XTX", None), "torch", (NIGHTLY, THE_FILE)),
        (WINDOWS, "torch", (NIGHTLY, THE_FILE)),
        (RDNA4, "torch==2.8.0", (NIGHTLY, THE_FILE)),
        (RDNA4, "torch", (THE_FILE, NIGHTLY)),
        (RDNA4, "torch", ("pip install torch --index-url https://wheels.example.com/rocm/", THE_FILE)),
    ],
)
def test_any_other_unknown_command_leaves_the_files_fault(sandbox, on, requirement, commands):
    sandbox.given({"requirements.txt": f"{requirement}\n", "README.md": readme(*commands)}, on=on)
    assert sandbox.faults() == {"cpu-only-build"}


def image_findings(sandbox, torch, command, tables=""):
    project = f'[project]\nname = "app"\ndependencies = ["{torch}"]\noptional-dependencies.old = ["torch<2.8"]\n'
    files = {"pyproject.toml": project + tables, "Dockerfile": f"FROM python:3.12\nCOPY . .\nRUN {command}\n"}
    findings = sandbox.given(files, on=machine("linux", "GTX 1080", "580.65")).check("Dockerfile")["findings"]
    return {finding["rule"] for finding in findings}


@pytest.mark.parametrize(
    "command",
    [
        "uv sync --extra $(cat /cuda)",
        "uv sync --extra=$(cat /cuda)",
        "uv sync --extra `cat /cuda`",
        "uv sync --group cu${CUDA}",
    ],
)
def test_an_extra_that_is_named_when_the_command_runs_is_unknown(sandbox, command):
    assert image_findings(sandbox, "torch", command) == {"unknown-build"}


BOUND = f"""
[tool.uv]
sources.torch = {{ index = "pytorch" }}
index = [{{ name = "pytorch", url = "{PYTORCH}/cu128", explicit = true }}]
"""


@pytest.mark.parametrize(("torch", "command"), [("torch", "uv sync"), ("torch==2.9.1", "uv sync --extra $EXTRA")])
def test_a_torch_that_no_extra_changes_is_judged(sandbox, torch, command):
    assert "gpu-unsupported" in image_findings(sandbox, torch, command, BOUND)


@pytest.mark.parametrize(
    ("torch", "ending"),
    [("torch==2.10.0+cu128", ", but a later command there will fail."), ("torch", ", which fits your RX 7900 XTX.")],
)
def test_the_last_line_says_that_a_command_fits_only_if_its_torch_stays(sandbox, torch, ending):
    files = {
        "pyproject.toml": f'[project]\nname = "app"\ndependencies = ["{torch}"]  # torchready: ignore\n',
        "requirements-rocm.txt": "# First get torch from https://repo.radeon.com/rocm/manylinux/\ntimm\n",
        "README.md": readme(f"pip install torch==2.9.1 --index-url {PYTORCH}/rocm6.4", "pip install -e ."),
    }
    last_line = sandbox.given(files, on=machine("linux", "RX 7900 XTX", None)).run("check").out.splitlines()[-1]
    assert f"you get torch 2.9.1+rocm6.4{ending}" in last_line
