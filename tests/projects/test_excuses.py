"""One way to install a project clears another only if it was itself judged to fit."""

import pytest

from tests.support.sandbox import INDEX, LINUX, MAC, WINDOWS, machine

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("warm_matrix")]

CPU = {"cpu-only-build"}
GPU = {"gpu-unsupported"}
COMPANION = {"companion-mismatch"}
NEW_ON_WINDOWS = machine(gpu="RTX 5090")
NEW_ON_LINUX = machine("linux", "RTX 5090", "580.95.05")
NIGHTLY = f"pip install --pre torch --index-url {INDEX}/nightly/cu130"
OLD = f"pip install torch==2.4.1 --index-url {INDEX}/cu121"
NEW = f"pip install torch==2.8.0 --index-url {INDEX}/cu128"
CU126 = f"pip install torch --index-url {INDEX}/cu126"
FILE = "pip install -r requirements.txt"


def readme(*lines):
    return "".join(f"```\n{line}\n```\n" for line in lines)


def project(requirements, *lines, name="README.md"):
    return {"requirements.txt": requirements, name: readme(*lines) if name.endswith(".md") else "\n".join(lines)}


def launcher(*lines):
    return project("torch", "import os, subprocess, sys", *lines, name="launch.py")


AUTO = f"uv {FILE} --torch-backend=auto"
CASES = {
    "uv's own choice clears a file where it fits": (WINDOWS, set(), project("torch==2.8.0", AUTO)),
    "uv's own choice clears no file that is too old": (NEW_ON_WINDOWS, CPU, project("torch==2.4.1", AUTO)),
    "uv's own choice ignores the gpu": (machine(gpu="GTX 1080"), CPU, project("torch==2.8.0", AUTO)),
    "a script's file counts whatever its name": (
        NEW_ON_LINUX,
        GPU,
        {"deps/base.txt": "torch==2.4.1", "install.sh": "pip install -r deps/base.txt"},
    ),
    "a readme's file counts whatever its name": (
        NEW_ON_LINUX,
        GPU,
        {"deps.txt": "torch==2.4.1", "README.md": readme("pip install -r deps.txt")},
    ),
    "a script that only pulls torch in counts": (WINDOWS, CPU, {"install.bat": "pip install ultralytics"}),
    "a script that only pulls torch in adds nothing to a file": (
        WINDOWS,
        set(),
        project("-i https://x.example/simple\ntorch", "pip install ultralytics", name="install.bat"),
    ),
    "an install script's pin from pypi counts": (
        NEW_ON_LINUX,
        GPU,
        project("torch", "pip install torch==2.4.1", FILE, name="install.sh"),
    ),
    "a launcher's pin from pypi counts": (NEW_ON_LINUX, GPU, launcher("os.system('pip install torch==2.4.1')")),
    "an install script's pin may contradict its file": (
        LINUX,
        COMPANION,
        project("torchvision==0.20.1", f"{FILE} torch==2.6.0", name="install.sh"),
    ),
    "another script's pin does not count": (
        NEW_ON_LINUX,
        set(),
        project("torch", "pip install torch==2.4.1", FILE, name="test_oldest.sh"),
    ),
    "a nightly command clears no file": (WINDOWS, CPU, project("torch", NIGHTLY)),
    "a nightly command clears no command": (NEW_ON_LINUX, GPU, project("einops", OLD, NIGHTLY)),
    "a private index clears no file": (WINDOWS, CPU, project("torch", "pip install torch -i https://x.example/simple")),
    "a nightly file clears no file": (
        WINDOWS,
        CPU,
        {"requirements.txt": "torch", "requirements-cuda.txt": f"--pre -i {INDEX}/nightly/cu130\ntorch"},
    ),
    "an index in a variable clears no file": (
        WINDOWS,
        CPU,
        project("torch", f"pip install torch -i {INDEX}/%CUDA%", name="install.bat"),
    ),
    "an unknown image clears no file": (
        machine("linux", driver="550.54.14"),
        {"driver-too-old"},
        {"requirements.txt": "torch", "Dockerfile": f"FROM example/base\nRUN {FILE}"},
    ),
    "an image that will not start clears no file": (
        machine("linux", "GTX 1080", "550.54.14"),
        {"driver-too-old", "gpu-unsupported"},
        {
            "requirements.txt": "torch>=2",
            "Dockerfile": f"FROM nvidia/cuda:12.8.1-runtime-ubuntu24.04\nRUN pip install torch==2.7.1\nRUN {FILE}",
        },
    ),
    "an addition clears no command": (NEW_ON_LINUX, GPU, project("einops", OLD, "pip install torchvision")),
    "a command that fits clears one that does not": (NEW_ON_LINUX, set(), project("accelerate", OLD, NEW, FILE)),
    "a file that leaves torch to the readme": (NEW_ON_LINUX, GPU, project("accelerate==1.0.1", OLD, FILE)),
    "a file that names torch and fits": (NEW_ON_LINUX, set(), project("torch", OLD, FILE)),
    "a file that replaces the readme's torch": (NEW_ON_LINUX, set(), project("torch==2.9.1", OLD, FILE)),
    "a file whose torchvision replaces the readme's torch": (WINDOWS, CPU, project("timm", NEW, FILE)),
    "the same, where the readme leaves out the file": (WINDOWS, CPU, project("timm", NEW)),
    "a readme that brings torchvision too": (WINDOWS, set(), project("timm", f"{NEW} torchvision", FILE)),
    "a launcher's index alone": (WINDOWS, set(), {"start.py": f"URL = '{INDEX}/cu128'", "requirements.txt": "timm"}),
    "a file that replaces each branch's torch": (
        NEW_ON_LINUX,
        set(),
        project("timm", "if [ $1 ]; then", NEW, "else", "pip install torch==1.12.1", "fi", FILE, name="install.sh"),
    ),
    "a script that runs both": (NEW_ON_LINUX, GPU, project("torch", OLD, FILE, name="install.sh")),
    "a script that has nothing to do with the file": (NEW_ON_LINUX, set(), project("torch", OLD, name="old.sh")),
    "the readme's index for another system fits": (WINDOWS, set(), project("accelerate", "On Linux:", OLD)),
    "the readme's index for another system does not": (NEW_ON_WINDOWS, CPU, project("accelerate", "On Linux:", OLD)),
    "an index in a comment fits": (NEW_ON_WINDOWS, set(), {"requirements.txt": f"# {NEW}\naccelerate"}),
    "an index in a comment does not": (NEW_ON_WINDOWS, CPU, {"requirements.txt": f"# {OLD}\naccelerate"}),
    "a link does not make up for a command": (
        NEW_ON_WINDOWS,
        GPU,
        project("accelerate", "See https://pytorch.org/get-started/", OLD),
    ),
    "a script's file meets its torch": (LINUX, COMPANION, project("torchaudio", CU126, FILE, name="install.sh")),
    "a readme's file meets its torch": (LINUX, COMPANION, project("torchcodec==0.2.1\naccelerate", NEW, FILE)),
    "a script's file meets each branch": (
        LINUX,
        COMPANION,
        project(
            "torchaudio",
            "if [ $1 ]; then",
            CU126,
            "else",
            f"pip install torch -i {INDEX}/cpu",
            "fi",
            FILE,
            name="install.sh",
        ),
    ),
    "the same, after a file that has no bearing": (
        LINUX,
        COMPANION,
        {"extra-req.txt": "tqdm", **project("torchaudio", CU126, "pip install -r extra-req.txt", FILE)},
    ),
    "a file in a new environment meets nothing": (
        LINUX,
        set(),
        project("torchaudio\ntorch", CU126, "python -m venv other", FILE),
    ),
    "a mac skips the commands for cuda": (MAC, set(), project("torchaudio", NEW, FILE)),
    "a launcher's old pin": (NEW_ON_WINDOWS, GPU, launcher(f"run_pip('{OLD.removeprefix('pip ')}')")),
    "a launcher's old pin, though the file fits": (NEW_ON_LINUX, GPU, launcher(f"os.system('{OLD}')")),
    "a launcher's pin that fits": (NEW_ON_WINDOWS, set(), launcher(f"os.system('{NEW}')")),
    "a launcher's defaults": (
        NEW_ON_WINDOWS,
        GPU,
        launcher(
            f"index = os.environ.get('INDEX', '{INDEX}/cu121')",
            "command = os.environ.get('COMMAND', f'pip install torch==2.4.1 --extra-index-url {index}')",
            "subprocess.run(f'\"{sys.executable}\" -m {command}', shell=True)",
        ),
    ),
    "a launcher's list of arguments": (
        NEW_ON_WINDOWS,
        GPU,
        launcher(f"subprocess.run([sys.executable, '-m', 'pip', 'install', 'torch<2.5', '-i', '{INDEX}/cu121'])"),
    ),
    "a launcher's branches": (
        NEW_ON_WINDOWS,
        set(),
        launcher(
            "if is_new():",
            "    cuda = 'cu128'",
            "else:",
            "    cuda = 'cu118'",
            f"os.system('pip install torch==2.7.1 -i {INDEX}/' + cuda)",
        ),
    ),
    "a launcher's command that grows": (
        LINUX,
        set(),
        launcher("command = 'pip install torch==2.7.1+cu128'", "command += options()", "os.system(command)"),
    ),
    "a launcher that only gives advice": (NEW_ON_LINUX, set(), launcher(f"print('{OLD}')", f"raise OSError('{OLD}')")),
    "a launcher's old index alone": (NEW_ON_WINDOWS, CPU, launcher(f"INDEX = '{INDEX}/cu118'")),
    "any script that runs pip": (NEW_ON_LINUX, GPU, {"app.py": f"import os\nos.system('{OLD}')"}),
    "a test that runs pip": (NEW_ON_LINUX, set(), {"test_app.py": f"import os\nos.system('{OLD}')"}),
}


@pytest.mark.parametrize("name", CASES)
def test_excuses(sandbox, name):
    on, faults, files = CASES[name]
    assert sandbox.given(files, on=on).faults() == faults


def test_a_launcher_is_marked_on_its_pin_and_never_edited(sandbox):
    files = launcher(f"os.system('{OLD}')")
    finding = sandbox.given(files, on=NEW_ON_WINDOWS).finding("gpu-unsupported")
    assert (finding["path"], finding["line"], finding["column"], finding["end_column"]) == ("launch.py", 2, 24, 36)
    assert sandbox.fix("--change-versions").text("launch.py") == files["launch.py"]


def test_a_command_that_would_fail_is_noted_beside_a_file_that_fits(sandbox):
    finding = sandbox.given(project("torch", OLD, FILE), on=NEW_ON_LINUX).finding("gpu-unsupported")
    assert (finding["path"], finding["severity"]) == ("README.md", "info")
    assert finding["message"].endswith("On this machine, use requirements.txt.")


def test_install_takes_the_file_that_was_warned_about_and_not_the_nightly(sandbox):
    plan = sandbox.given(project("torch==2.5.1", NIGHTLY), installed={}).run("install", "--dry-run").out
    assert "2.5.1+cu124" in plan
    assert "nightly" not in plan


def test_names_that_double_with_every_line_come_to_an_end(sandbox):
    lines = ["a = 'pip install torch '", *["a = a + a"] * 80, "os.system(a)"]
    assert sandbox.given(launcher(*lines), on=LINUX).faults() == set()


IMAGE = f"FROM python:3.13\nCOPY requirements.txt .\nRUN {FILE}\n"


def test_an_images_fault_is_in_its_dockerfile_and_leaves_the_status(sandbox):
    sandbox.given({"Dockerfile": IMAGE, "requirements.txt": "torch==2.4.1\n"}, on=LINUX)
    report = sandbox.check()
    [fault] = [one for one in report["findings"] if one["severity"] != "info"]
    assert (fault["rule"], fault["path"], fault["line"]) == ("python-unsupported", "Dockerfile", 3)
    assert fault["message"].startswith("In this image, from requirements.txt: ")
    assert report["status"] == "not-installed"
    assert sandbox.given({}, installed={"torch": "2.4.1+cu121"}).check()["status"] == "ready"
    assert sandbox.fix("--change-versions").faults(fresh=True) == set()


def test_an_image_that_is_the_only_way_decides_the_status(sandbox):
    sandbox.given({"Dockerfile": "FROM python:3.13\nRUN pip install torch==2.4.1\n"}, on=LINUX)
    assert sandbox.check()["status"] == "problem"


def test_a_fault_of_the_image_and_of_this_machine_is_said_once(sandbox):
    sandbox.given({"Dockerfile": IMAGE, "requirements.txt": "torch==2.6.0\n"}, on=NEW_ON_LINUX)
    assert [one["path"] for one in sandbox.check()["findings"] if one["severity"] != "info"] == ["requirements.txt"]


@pytest.mark.parametrize("name", ["Dockerfile", "requirements.txt"])
def test_an_images_fault_is_silenced_in_either_file(sandbox, name):
    files = {"Dockerfile": IMAGE, "requirements.txt": "torch==2.4.1\n"}
    files[name] = files[name].rstrip() + "  # torchready: ignore[python-unsupported]\n"
    assert sandbox.given(files, on=LINUX).faults() == set()
