"""The commands, through torchready.exe, on a machine that they detect for themselves."""

import json

import pytest

from tests.support.nvml import DRIVER_NOT_LOADED, RTX_5090
from tests.support.sandbox import INDEX
from tests.windows.project import CPU_ONLY, FOLDER_NAME, PINNED, driver
from tests.windows.wine import TOOL_PYTHON

UNGUARDED = (
    "# 学習\r\nfrom torch.utils.data import DataLoader\r\n\r\n"
    "loader = DataLoader(range(8), num_workers=2)\r\nfor batch in loader:\r\n    print(batch)\r\n"
)


def test_it_is_the_wheel_that_runs_on_windows_python(wine):
    code = "import sys, torchready.system.matrix_files as m; print(sys.platform, sys.version, m.matrix_folder())"
    told = wine.succeed(TOOL_PYTHON, "-X", "utf8", "-c", code)
    assert told.startswith("win32") and "MSC" in told
    assert told.endswith(r"my tools\Lib\site-packages\torchready\shared-matrix")


def test_a_healthy_project_is_ready(project):
    report = project.given(f"-f {INDEX}/cu124/torch/\r\n{PINNED}").make_venv("2.5.1+cu124").check()
    assert report["status"] == "ready"
    assert [one for one in report["findings"] if one["severity"] != "info"] == []


def test_suggested_commands_reach_pip_whole_through_cmd_and_pass_a_check(project):
    commands = project.make_venv().run("suggest", "torch==2.2.2", "tqdm>=4,!=4.1").out
    assert project.run("check", "-", typed=commands.encode("utf-16")).code == 0

    project.given(
        {"pip.py": "import sys; print(*sys.argv[2:])", "run.bat": commands.replace("pip ", "@python pip.py ")}
    )
    assert project.wine.succeed("cmd", "/c", "run.bat", cwd=project.folder).splitlines() == [
        f"torch==2.2.2+cu121 numpy<2 --index-url {INDEX}/cu121",
        "torch==2.2.2+cu121 tqdm!=4.1,>=4",
    ]


def test_the_gpu_and_the_driver_come_from_the_dll(project):
    project.given(f"-f {INDEX}/cu124/torch/\r\n{PINNED}").variables = driver("576.88", [RTX_5090])
    assert project.faults() == [("gpu-unsupported", "requirements.txt")]
    described = project.run("machine").out
    for fact in ('os = "windows"', 'arch = "x86_64"', 'driver = "576.88"', 'python = "3.11.', RTX_5090.name):
        assert fact in described


@pytest.mark.parametrize("fault", [DRIVER_NOT_LOADED, "crash"])
def test_a_driver_that_fails_is_never_ready(project, fault):
    project.make_venv("2.5.1+cu124").variables = driver(faults={"init": fault})
    assert project.check()["status"] in ("unknown", "problem")


def test_doctor_reads_the_venv(project, code_page):
    outcome = project.given(PINNED).make_venv("2.5.1+cpu").run("doctor", code_page=code_page)
    assert outcome.code == 1
    for fact in ("RTX 4090", "581.57", "3.11.", "2.5.1+cpu", "torchready install"):
        assert fact in outcome.out


def test_doctor_looks_for_the_toolchain(project):
    outcome = project.make_venv().run("doctor", "--build")
    assert outcome.code == 1
    assert "Visual Studio" in outcome.out


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp932"])
def test_fix_keeps_the_encoding_and_the_line_ends(project, encoding):
    project.given(f"# 依存の表\r\n{PINNED}".encode(encoding))
    assert project.faults() == [(CPU_ONLY, "requirements.txt")]
    assert project.run("fix").code == 0
    added = f"-f {INDEX}/cu124/torch/\r\n"
    assert project.content() in (
        f"# 依存の表\r\n{added}{PINNED}".encode(encoding),
        f"{added}# 依存の表\r\n{PINNED}".encode(encoding),
    )
    assert [path.name for path in project.folder.iterdir()] == ["requirements.txt"]


def test_fix_guards_a_script(project):
    project.given({"学習 用/train.py": UNGUARDED})
    assert [path for _, path in project.faults()] == ["学習 用/train.py"]
    assert project.run("fix").code == 0
    fixed = project.content("学習 用/train.py")
    assert b'if __name__ == "__main__":\r\n' in fixed
    assert b"\n" not in fixed.replace(b"\r\n", b"")


def test_an_environment_is_named_by_its_interpreter(project):
    interpreter = project.make_venv("2.5.1+cu124").wine.path(project.venv / "Scripts/python.exe")
    (elsewhere := project.folder.parent / "elsewhere").mkdir()
    assert FOLDER_NAME in interpreter
    assert project.check("--env", interpreter.upper(), cwd=elsewhere)["status"] == "ready"


def test_watching_reports_a_change(project):
    with project.given(PINNED).running("check", "--watch", "--format", "json") as watching:
        assert json.loads(watching.stdout.readline())["status"] == "problem"
        project.given(f"-f {INDEX}/cu124/torch/\r\n{PINNED}")
        assert any(json.loads(line)["status"] == "not-installed" for line in watching.stdout)
