import pytest

from tests.support.environments import write_conda_record
from tests.toolchain.support import SETUP

CU121 = "-f https://download.pytorch.org/whl/cu121/torch/"
NO_GPU = {"gpus": [], "driver": "none"}


def issues(project) -> list[str]:
    return [one["message"] for one in project.findings() if one["rule"] == "known-issue" and one["severity"] != "info"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("machine", "lines", "words"),
    [
        ({"os": "windows", **NO_GPU}, ["torch==2.4.0"], "fbgemm.dll"),
        ({"os": "windows", **NO_GPU, "python": "3.8.10"}, ["torch==2.4.0"], None),
        ({"os": "windows", **NO_GPU, "libraries": [{"name": "omp140", "folder": "C:/W"}]}, ["torch==2.4.0"], None),
        ({}, ["torch==2.4.0"], None),
        ({"gpus": ["Tesla T4"]}, ["torch==2.7.1", "flash-attn"], "T4 (sm_75)"),
        ({**NO_GPU, "python": "3.7.9"}, ["torch==1.3.1", "torchvision==0.4.2", "Pillow==7.0.0"], "PILLOW_VERSION"),
        ({**NO_GPU, "python": "3.7.9"}, ["torch==1.3.1", "torchvision==0.4.2", "Pillow==8.4.0"], None),
        ({}, ["torch==2.2.2", "torchvision", "basicsr"], "basicsr 1.4.2 imports"),
        ({}, ["torch==2.2.2", "torchvision", "realesrgan"], "basicsr 1.4.2 imports"),
        ({}, ["torch==2.1.2", "torchvision", "basicsr"], None),
        ({}, ["torch==2.2.2", "torchvision", "basicsr @ git+https://example.org/basicsr"], None),
        ({}, ["torch==2.6.0", "flash-attn>=2"], "flash-attn 2.8.3"),
        ({}, ["torch==2.6.0", "flash-attn<2.8"], None),
        ({}, ["torch==2.7.1", "flash-attn"], None),
        ({"gpus": ["RTX 5090"]}, ["torch==2.8.0", "xformers==0.0.32.post2"], "RTX 5090 (sm_120)"),
        ({}, ["torch==2.8.0", "xformers==0.0.32.post2"], None),
        ({}, ["torch==2.4.1", "deepspeed==0.14.0"], "renamed"),
        ({}, ["torch==2.4.1", "deepspeed>=0.9"], None),
        ({}, ["torch==2.4.1", "deepspeed>=0.9,<0.16"], None),
        ({}, ["torch==2.4.1", "deepspeed<0.14.0"], "deepspeed 0.13.5 imports a logger"),
        ({}, ["torch==2.4.1", "timm==0.3.2"], "container_abcs"),
        ({}, ["torch==2.9.0", "torchaudio==2.9.0", "pyannote.audio~=3.1"], "AudioMetaData"),
        ({}, ["torch==2.9.0", "torchaudio==2.9.0", "pyannote.audio>=3.1"], None),
        ({}, ["torch==2.5.1", "torchaudio==2.11.0", "pyannote.audio==3.4.0"], None),
        ({}, ["torch==2.0.1", "setuptools==82.0.0"], None),
        ({"gpus": ["RTX 5090"]}, ["torch==2.7.0", "xformers==0.0.30"], None),
        ({}, ["torch==2.6.0", "bitsandbytes==0.43.1"], "triton.ops"),
        ({}, ["torch==2.6.0", "bitsandbytes==0.45.1"], None),
        ({"os": "windows"}, [CU121, "torch==2.3.1+cu121", "bitsandbytes==0.41.1"], "only for Linux"),
        ({"os": "windows"}, [CU121, "torch==2.3.1+cu121", "bitsandbytes==0.43.0"], None),
        ({}, ["torch==2.6.0", "bitsandbytes>=0.43"], None),
        ({"toolkit": "11.5"}, ["torch==2.0.1", "flash-attn==2.5.8"], "refuses the CUDA toolkit 11.5"),
        ({"toolkit": "11.8"}, ["torch==2.0.1", "flash-attn==2.5.8"], None),
        ({}, ["torch==2.1.2", "mmcv==2.2.0", "mmdet==3.3.0"], "older than 2.2.0"),
        ({}, ["torch==2.1.2", "mmcv==2.1.0", "mmdet==3.3.0"], None),
        ({}, ["torch==2.1.2", "mmcv==2.1.0", "mmsegmentation==1.1.2"], "older than 2.1.0"),
        ({}, ["torch==2.1.2", "mmcv==2.1.0", "mmdet==2.28.2"], "written for mmcv 1"),
        ({"os": "windows", "toolchain": {"vc_runtime": "14.29"}}, ["torch==2.9.1"], "Windows has 14.29"),
        ({"os": "windows", "toolchain": {"vc_runtime": "14.44"}}, ["torch==2.9.1"], None),
        ({"os": "windows", "toolchain": {"vc_runtime": "14.29"}}, ["torch==2.8.0"], None),
        ({"os": "windows", "toolchain": {"vc_runtime": "14.29"}}, ["torch==2.9.1", "msvc-runtime"], None),
    ],
)
def test_rows_hold_only_under_all_their_conditions(project, machine, lines, words):
    found = issues(project.on(**machine).requiring(*lines))
    assert [bool(words) and words in message for message in found] == ([True] if words else [])


@pytest.mark.parametrize(("setuptools", "count"), [("69.5.1", 0), ("70.0.0", 1), ("81.0.0", 0), ("82.0.0", 1)])
def test_setuptools_matters_where_an_extension_is_built(project, setuptools, count):
    project.on(toolkit="11.8").with_file("setup.py", SETUP).having({"torch": "2.1.2+cu118", "setuptools": setuptools})
    assert len(issues(project)) == count


@pytest.mark.parametrize(
    ("channel", "mkl", "count"),
    [("pytorch", "2024.1.0", 1), ("pytorch", "2024.0.0", 0), ("conda-forge", "2025.0.0", 0)],
)
def test_mkl_in_a_conda_environment(project, channel, mkl, count):
    root = project.on(**NO_GPU).having({"torch": "2.0.1"}, kind="conda")
    write_conda_record(root, "pytorch", "2.0.1", channel=channel)
    write_conda_record(root, "mkl", mkl)
    assert len(issues(project)) == count


def test_the_fix_moves_torch_with_its_label_and_companion_only_when_allowed(project):
    before = [CU121, CU121.replace("torch/", "torchvision/"), "torch==2.4.0+cu121  # kept", "torchvision==0.19.0"]
    project.on(os="windows").requiring(*before)
    assert project.run("fix")[0] == 1
    assert project.run("fix", "--change-versions")[0] == 0
    after = (project.folder / "requirements.txt").read_text().splitlines()
    assert after == [*before[:2], "torch==2.4.1+cu121  # kept", "torchvision==0.19.1"]


def test_the_fix_pins_a_package_that_had_no_version(project):
    project.on(toolkit="12.4").requiring("torch==2.6.0", "flash-attn")
    project.with_file("README.md", "    pip install flash-attn --no-build-isolation\n")
    assert project.run("fix", "--change-versions")[0] == 0
    assert (project.folder / "requirements.txt").read_text() == "torch==2.6.0\nflash-attn==2.7.4.post1\n"


def test_the_fix_caps_mkl_in_a_conda_file(project):
    text = "channels:\n  - pytorch\n  - conda-forge\ndependencies:\n  - pytorch=1.12.1\n  - cudatoolkit=11.6\n"
    project.on(python="3.9.1", gpus=["RTX 3090"]).with_file("environment.yml", text)
    assert project.run("fix", "--change-versions")[0] == 0
    assert (project.folder / "environment.yml").read_text() == text.replace("ies:\n", "ies:\n  - mkl<2024.1\n")


def test_a_fix_passes_over_a_release_with_a_known_issue(project):
    project.on(os="windows").requiring("torch>=2.3.1,<=2.4.0")
    assert project.run("fix", "--change-versions")[0] == 0
    assert project.faults() == []


@pytest.mark.parametrize(("more", "count"), [("", 1), ("-c conda-forge", 0), ("mkl=2023.1", 0)])
def test_a_newer_conda_torch_meets_the_newest_mkl_only_on_the_default_channel(project, more, count):
    command = f"conda install pytorch==2.3.1 pytorch-cuda=12.1 -c pytorch -c nvidia {more}"
    project.with_file("README.md", f"```\n{command}\n```\n")
    assert len([message for message in issues(project) if "iJIT_NotifyEvent" in message]) == count
