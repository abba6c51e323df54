"""The listed packages that an environment lacks: when a report names them, and what `install` plans for them."""

import json

import pytest

from tests.support.environments import site_packages, write_environment
from tests.support.sandbox import LINUX, WINDOWS, machine
from torchready.actions.transaction.pythons import InstalledPython
from torchready.model.commands import EDITOR_VARIABLE
from torchready.system.python.deleted import deleted_environment

TORCH = {"torch": "2.5.1+cu124", "numpy": "2.0.0"}
PIN = "torch==2.5.1\n"
HEAD = '[project]\nname = "a"\nversion = "1"\ndependencies = ["torch==2.5.1", "tqdm"]\n'
POETRY = '[tool.poetry.dependencies]\ntorch = "2.5.1"\ntqdm = "*"\n[tool.poetry.group.dev.dependencies]\npytest = "*"\n'
GPU_FILE = "--index-url https://download.pytorch.org/whl/cu124\ntorch==2.5.1\n"


def report(sandbox, files, on=LINUX, **installed):
    installed = {name.replace("_", "-"): version for name, version in installed.items()}
    sandbox.given(files, on=on, installed=TORCH | installed)
    return json.loads(sandbox.run("doctor", "--format", "json").out)


def plan(sandbox):
    outcome = sandbox.run("install", "--dry-run")
    return " ".join((outcome.out + outcome.err).split())


@pytest.mark.parametrize(
    "files",
    [
        PIN + "tqdm\n",
        {"requirements.txt": PIN + "-r more.txt\n", "more.txt": "tqdm\n"},
        {"requirements.txt": "tqdm\n"},
        {"requirements.txt": "tqdm\n", "README.md": "```\npip install torch==2.5.1\n```\n"},
        {"requirements.txt": PIN + "tqdm\n", "requirements-gpu.txt": GPU_FILE},
        {"pyproject.toml": HEAD},
        {"pyproject.toml": POETRY},
        {"Pipfile": '[packages]\ntorch = "==2.5.1"\ntqdm = "*"\n'},
        {"setup.py": 'from setuptools import setup\nsetup(name="a", install_requires=["torch==2.5.1", "tqdm"])\n'},
    ],
)
def test_a_missing_package_is_named_and_planned_and_fails_no_check(sandbox, files):
    said = report(sandbox, files)
    assert (said["status"], said["headline"], said["next_action"]) == ("not-installed", "tqdm not installed", "install")
    assert "tqdm" in said["summary"]
    assert sandbox.run("check").code == 0
    assert "Plan: Install tqdm." in plan(sandbox)


@pytest.mark.parametrize(
    "files",
    [
        PIN + "TQDM\nopencv_python\nargparse\npywin32; sys_platform == 'win32'\n",
        PIN + "nvidia-cudnn-cu12==9.1.0.70\n",
        {"requirements.txt": PIN + "-c limits.txt\n", "limits.txt": "flask==3\n"},
        {"requirements.txt": PIN, "requirements-dev.txt": "-r requirements.txt\npytest\n"},
        {"requirements-dev.txt": PIN + "pytest\n"},
        {"requirements.txt": PIN, "docs/requirements.txt": "sphinx\n", "examples/requirements.txt": PIN + "flask\n"},
        {"requirements.txt": PIN, "README.md": "```\npip install torch==2.5.1 jupyter\n```\n"},
        {"pyproject.toml": HEAD + '[project.optional-dependencies]\nplots = ["timm"]\n'},
        {"pyproject.toml": HEAD + '[dependency-groups]\ndev = ["pytest"]\n[tool.uv]\n'},
        {"pyproject.toml": POETRY},
        PIN + "git+https://example.org/someone/Other-Name.git\n",
    ],
)
def test_a_healthy_environment_lacks_nothing(sandbox, files):
    said = report(sandbox, files, tqdm="4.66", opencv_python_headless="4.10")
    assert said["status"] == "ready", said["summary"]


def metadata_of(sandbox, name):
    return next(site_packages(sandbox.environment).glob(f"{name}-*.dist-info"))


def test_a_version_that_the_project_excludes_is_named_and_planned_and_leaves_torch_ready(sandbox):
    said = report(sandbox, PIN + "tqdm>=4.66\nrich>=13\n", tqdm="4.60", rich="13.1")
    assert (said["status"], said["next_action"]) == ("ready", "install")
    assert "tqdm 4.60 is installed where the project asks for tqdm>=4.66" in said["summary"]
    assert "rich" not in said["summary"]
    assert "Plan: Replace tqdm." in plan(sandbox)

    (metadata_of(sandbox, "tqdm") / "direct_url.json").write_text('{"url": "file:///checkout", "dir_info": {}}')
    assert "tqdm" not in sandbox.run("doctor").out + plan(sandbox)


@pytest.mark.parametrize(("extra", "is_lacking"), [("audio", True), ("progress", False), ("java", False)])
def test_what_a_listed_extra_adds_is_missed(sandbox, extra, is_lacking):
    sandbox.given(f"{PIN}data[{extra}]\n", on=LINUX, installed=TORCH | {"data": "1.0", "tqdm": "4.66"})
    needs = ('soundfile>=0.12; extra == "audio"', "tqdm; extra == 'progress'", 'x; os_name == "j" and extra == "java"')
    with (metadata_of(sandbox, "data") / "METADATA").open("a") as file:
        file.writelines(f"Requires-Dist: {need}\n" for need in needs)
    assert ("is installed without" in sandbox.run("doctor").out) == is_lacking
    assert ("Plan:" in plan(sandbox)) == is_lacking


@pytest.mark.parametrize("installed", [{}, {"a": "1"}])
def test_a_listed_folder_is_missed_until_it_is_installed(sandbox, installed):
    said = report(sandbox, {"requirements.txt": PIN + "-e ./a\n", "a/pyproject.toml": HEAD}, tqdm="4.66", **installed)
    assert (said["status"] == "ready") == bool(installed), said["summary"]


def test_torch_does_not_pass_for_a_package_of_a_like_name(sandbox):
    assert report(sandbox, PIN + "torch-contrib\n")["headline"] == "torch-contrib not installed"


@pytest.mark.parametrize(
    ("script", "is_planned"), [("demos/chat.py", True), ("min_gpt/train.py", True), ("chat.py", False)]
)
def test_the_project_is_installed_where_a_script_could_not_import_it_otherwise(sandbox, script, is_planned):
    setup = 'from setuptools import setup\nsetup(name="Min-GPT", install_requires=["torch==2.5.1"])\n'
    files = {"setup.py": setup, "min_gpt/__init__.py": "", script: "from min_gpt.model import GPT\n"}
    sandbox.given(files, on=LINUX, installed=TORCH)
    assert ("Install the project itself" in plan(sandbox)) == is_planned


def test_a_python_that_the_project_excludes_is_not_called_ok(sandbox):
    sandbox.given({"pyproject.toml": HEAD + 'requires-python = ">=3.13"\n'}, on=LINUX)
    chain = json.loads(sandbox.run("doctor", "--format", "json").out)["chain"]
    [row] = [row for row in chain if row["label"] == "Python"]
    assert (row["verdict"] == "ok", ">=3.13" in row["text"]) == (False, True)


def test_this_computers_venv_is_not_in_the_way_of_another_machines_plan(sandbox, monkeypatch):
    write_environment(sandbox.given(PIN).folder / ".venv", TORCH)
    python = InstalledPython(executable="/opt/python", version=(3, 12, 4), bits=64, free_threaded=False)
    monkeypatch.setattr("torchready.actions.install.target_environment.installed_pythons", lambda _: [python])
    outcome = sandbox.bare("install", "--dry-run", "--os", "macos", "--gpu", "Apple M2")
    assert outcome.code == 0, outcome.err


def test_an_add_on_that_would_be_compiled_is_left_to_the_user_with_its_command(sandbox):
    files = {
        "requirements.txt": PIN + "git+https://github.com/facebookresearch/detectron2.git#egg=detectron2\ntqdm\n",
    }
    sandbox.given(files, on=LINUX, installed=TORCH)
    said = plan(sandbox)
    assert "Plan: Install tqdm." in said
    assert "detectron2 has to be compiled" in said
    sandbox.given(files["requirements.txt"].removesuffix("tqdm\n"))
    assert "--no-build-isolation" in sandbox.run("doctor").out.partition("Next:")[2]


def test_a_package_for_another_system_is_left_out(sandbox):
    sandbox.given(PIN + "triton\ntqdm\n", on=WINDOWS, installed=TORCH)
    assert "Install tqdm, from" in plan(sandbox)


def test_a_package_for_cuda_only_is_neither_missed_nor_installed_beside_a_radeon(sandbox):
    on = machine("linux", gpu="RX 7900 XTX", driver=None)
    files = "--extra-index-url https://download.pytorch.org/whl/rocm6.2\n" + PIN + "onnxruntime-gpu\ntqdm\n"
    said = report(sandbox, files, on=on, torch="2.5.1+rocm6.2")
    assert [row["text"] for row in said["chain"] if row["label"] == "Packages"] == ["not installed: tqdm"]
    assert "Install tqdm, from" in plan(sandbox)


@pytest.mark.parametrize("installed", [{}, {"tqdm": "4.66"}])
def test_what_a_conda_file_lists_is_left_to_conda(sandbox, installed):
    listed = "channels: [pytorch, nvidia]\ndependencies: [python=3.12, pytorch=2.5.1, pytorch-cuda=12.4, tqdm]\n"
    sandbox.given({"environment.yml": listed}, on=LINUX)
    sandbox.environment = write_environment(sandbox.root / "ml", TORCH | installed, kind="conda")
    for said in (sandbox.run("doctor").out, plan(sandbox)):
        assert ("conda env update" in said) == (not installed), said
    assert "Plan:" not in plan(sandbox)


def test_a_system_python_with_the_right_torch_is_not_added_to_unless_it_is_named(sandbox, monkeypatch):
    sandbox.given(PIN + "tqdm\n", on=LINUX)
    sandbox.environment = write_environment(sandbox.root / "usr", TORCH, kind="system")
    python = InstalledPython(executable="/opt/python", version=(3, 12, 4), bits=64, free_threaded=False)
    monkeypatch.setattr("torchready.actions.install.target_environment.installed_pythons", lambda _: [python])
    assert "Plan: Install tqdm." in plan(sandbox)
    monkeypatch.setenv(EDITOR_VARIABLE, "1")
    assert "Create .venv" in plan(sandbox)
    assert "Then tqdm" in plan(sandbox)


@pytest.mark.parametrize(
    ("named", "root"),
    [
        ("project/.venv", "project/.venv"),
        ("project/venv311/Scripts/python.exe", "project/venv311"),
        ("project/gpu/bin/python3.12", "project/gpu"),
        ("project/empty-env", "project/empty-env"),
        (".virtualenvs/gpu", ".virtualenvs/gpu"),
        ("project/.vnev", None),
        ("project/nosuch", None),
        ("project/bin/python", None),
        ("project/data/bin/python", None),
        ("project/nowhere/.venv", None),
        ("conda/envs/gpu/bin/python", None),
    ],
)
def test_only_what_is_plainly_an_environment_that_is_gone_may_be_made_again(tmp_path, named, root):
    for folder in ("project/empty-env", "project/data/images", ".virtualenvs", "conda/envs"):
        (tmp_path / folder).mkdir(parents=True)
    top = tmp_path.as_posix()
    assert deleted_environment(f"{top}/{named}", f"{top}/project") == (root and f"{top}/{root}")


@pytest.mark.parametrize(
    "arguments",
    [("check", "--env", ".venv-2"), ("install", "--dry-run", "--env", "venv"), ("doctor", "--env", "nosuch")],
)
def test_a_check_and_a_typo_are_still_refused(sandbox, arguments):
    write_environment(sandbox.given(PIN).folder / ".venv", TORCH)
    outcome = sandbox.bare(*arguments)
    assert (outcome.code, "no such environment" in outcome.err) == (2, True)
