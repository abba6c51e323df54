"""Dockerfiles, which are another system, and conda, of which only what is certain is reported."""

import pytest

from tests.support.sandbox import BLACKWELL, INDEX, LINUX, MAC, WINDOWS, machine

TORCH_IMAGE = "FROM pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime\n"
DOCKERFILES = {
    "linux on a windows host": (WINDOWS, set(), "FROM python:3.12\nRUN pip install torch==2.5.1\n"),
    "no gpu on a mac": (MAC, set(), "FROM python:3.12\nRUN pip install torch==2.5.1\n"),
    "the image's python": (
        LINUX,
        {"python-unsupported"},
        "ARG V=3.13\nFROM python:${V}-slim\nRUN pip install torch==2.0.1\n",
    ),
    "the system's python": (LINUX, {"python-unsupported"}, "FROM ubuntu:24.04\nRUN pip3 install torch==2.0.1\n"),
    "another python": (
        LINUX,
        set(),
        "FROM ubuntu:24.04\nRUN apt install python3.10 && python3.10 -m pip install torch==2.0.1\n",
    ),
    "musl": (LINUX, {"libc-unsupported"}, 'FROM python:3.12-alpine\nRUN ["pip", "install", "torch"]\n'),
    "the image's torch": (BLACKWELL, {"gpu-unsupported"}, TORCH_IMAGE + "RUN pip install torch timm\n"),
    "which is replaced": (
        BLACKWELL,
        set(),
        TORCH_IMAGE + "RUN pip install torch==2.8.0 torchvision torchaudio==2.8.0\n",
    ),
    "and leaves a companion": (LINUX, {"companion-mismatch"}, TORCH_IMAGE + "RUN pip install torch==2.8.0\n"),
    "an unknown image": (BLACKWELL, set(), "FROM nvcr.io/nvidia/pytorch:25.01-py3\nRUN pip install torch timm\n"),
    "an image for amd": (LINUX, set(), f"FROM rocm/dev-ubuntu-24.04\nRUN pip install torch -i {INDEX}/rocm6.3\n"),
    "an index in the environment": (
        LINUX,
        set(),
        f"FROM python:3.12\nENV PIP_EXTRA_INDEX_URL {INDEX}/cu118\nRUN pip install torch==2.5.1+cu118\n",
    ),
    "a comment inside": (
        LINUX,
        set(),
        f"FROM python:3.12\nRUN pip install torch==2.5.1+cu118 \\\n  # why\n  -i {INDEX}/cu118\n",
    ),
    "a heredoc": (
        LINUX,
        {"missing-index"},
        "FROM python:3.12 AS a\nFROM a\nRUN <<EOF\nset -e\npip install torch==2.5.1+cu118\nEOF\n",
    ),
    "uv's backend": (LINUX, set(), "FROM python:3.12\nRUN uv pip install torch==2.5.1+cu118 --torch-backend=cu118\n"),
    "no nvcc at run time": (
        LINUX,
        {"toolkit-missing"},
        TORCH_IMAGE + "RUN pip install torch flash-attn==2.7.4.post1\n",
    ),
}


@pytest.mark.parametrize("name", DOCKERFILES)
def test_dockerfile(sandbox, name):
    on, faults, text = DOCKERFILES[name]
    assert sandbox.given({"Dockerfile": text}, on=on).faults() == faults


def test_a_copied_file_is_judged_in_the_image_too(sandbox):
    dockerfile = "FROM python:3.13\nCOPY pins/a.txt /tmp/b.txt\nRUN pip install -r /tmp/b.txt\n"
    sandbox.given({"docker/Dockerfile": dockerfile, "pins/a.txt": "torch==2.0.1\n"}, on=LINUX)
    finding = sandbox.finding("python-unsupported")
    assert (finding["path"], finding["line"]) == ("docker/Dockerfile", 3)
    assert finding["message"].startswith("In this image, from ../pins/a.txt: ")


def test_a_cap_in_a_command_is_quoted(sandbox):
    sandbox.given({"Dockerfile": "FROM python:3.12\nRUN pip install torch && true\n"}, on=machine("linux", "GTX 1080"))
    expected = f'FROM python:3.12\nRUN pip install -f {INDEX}/cu126/torch/ "torch<=2.14.1" && true\n'
    assert sandbox.fix("--change-versions").text("Dockerfile") == expected


def conda(channels, *dependencies):
    return {
        "environment.yml": f"channels: [{channels}]\ndependencies:\n" + "".join(f"  - {one}\n" for one in dependencies)
    }


@pytest.mark.parametrize(
    ("on", "files", "findings"),
    [
        (BLACKWELL, conda("pytorch, nvidia", "pytorch", "pytorch-cuda=12.1"), {"gpu-unsupported": "error"}),
        (machine(gpu="RTX 5090"), conda("pytorch", "pytorch=2.4", "pytorch-cuda=12.1"), {"gpu-unsupported": "warning"}),
        (LINUX, conda("pytorch, nvidia", "pytorch=2.5.1", "pytorch-cuda=12.4", "triton", "mkl<2024"), {}),
        (LINUX, conda("conda-forge", "pytorch=2.6"), {"unknown-build": "info"}),
        (LINUX, conda("conda-forge", "pytorch::pytorch>=2.6"), {"no-such-build": "error"}),
        (WINDOWS, conda("pytorch", "pytorch", "cpuonly"), {"cpu-only-build": "info"}),
        (
            LINUX,
            conda("conda-forge", "pytorch=2.4.0", "torchvision=0.17.0"),
            {"companion-mismatch": "error", "unknown-build": "info"},
        ),
        (WINDOWS, conda("pytorch", "pytorch=2.5.1", "pytorch-cuda=12.4", "pip: [torch, six]"), {}),
        (WINDOWS, conda("defaults", "python=3.13", "pip: [torch==2.0.1]"), {"python-unsupported": "error"}),
    ],
    ids=range(9),
)
def test_conda(sandbox, on, files, findings):
    assert sandbox.given(files, on=on).findings() == findings


def test_the_pip_section_is_fixed_in_its_own_indentation(sandbox):
    sandbox.given({"env.yml": "dependencies:\n- pip:\n    - torch==2.5.1  # model\n"}).fix()
    assert (
        sandbox.text("env.yml")
        == f"dependencies:\n- pip:\n    - -f {INDEX}/cu124/torch/\n    - torch==2.5.1  # model\n"
    )


def test_pixi_takes_cuda_builds_only_when_told_of_the_driver(sandbox):
    text = '[workspace]\nchannels = ["conda-forge"]\n[dependencies]\npytorch = ">=2.8"\n'
    assert sandbox.given({"pixi.toml": text}).fix().text("pixi.toml") == text + '\n[system-requirements]\ncuda = "13"\n'
    feature = '[feature.gpu.system-requirements]\ncuda = "12"\n[environments]\ngpu = ["gpu"]\n'
    assert sandbox.given({"pixi.toml": text + feature}).faults() == set()


def test_an_image_that_fits_clears_its_file_only_where_nothing_else_installs_it(sandbox):
    files = {"Dockerfile": "FROM pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime\nRUN pip install -r requirements.txt\n"}
    old_driver = machine("linux", driver="550.54.14")
    assert sandbox.given({**files, "requirements.txt": "torch>=2\n"}, on=old_driver).faults() == set()
    assert sandbox.faults(on=machine()) == {"cpu-only-build"}
    assert sandbox.given({}, installed={}).faults() == {"driver-too-old"}


@pytest.mark.parametrize(
    ("text", "faults"),
    [
        (
            f"FROM python:3.11\nRUN pip config set user.index-url {INDEX}/cu124\nRUN pip install torch==2.5.1+cu124",
            set(),
        ),
        ("FROM pytorch/pytorch:2.1.0-cuda12.1-cudnn8-runtime\nRUN pip install numpy", set()),
        ("FROM pytorch/pytorch:2.1.0-cuda12.1-cudnn8-runtime\nRUN pip install numpy==2.0.1", {"numpy-abi"}),
        ("FROM pytorch/pytorch:2.4.0-cuda12.4-cudnn9-runtime\nRUN pip install torch==2.6.0", {"companion-mismatch"}),
    ],
    ids=range(4),
)
def test_a_step_meets_what_the_earlier_ones_left(sandbox, text, faults):
    assert sandbox.given({"Dockerfile": text}, on=machine("linux")).faults() == faults
    assert sandbox.fix("--change-versions").faults() == set()


def test_an_image_may_name_its_processor(sandbox):
    text = f"FROM --platform=linux/amd64 python:3.11\nRUN pip install torch==2.5.1+cpu -i {INDEX}/cpu"
    assert sandbox.given({"Dockerfile": text}, on=machine("macos", None)).predicted() == {"torch": "2.5.1+cpu"}


def test_a_variable_is_corrected_and_the_json_form_is_left(sandbox):
    text = f"FROM python:3.11\nARG CU=cu126\nRUN pip install torch==2.7.1 -i {INDEX}/${{CU}}\n"
    sandbox.given({"Dockerfile": text}, on=machine("linux", "RTX 5090"))
    assert sandbox.fix().text("Dockerfile") == text.replace("cu126", "cu128")
    text = 'FROM python:3.11\nRUN ["pip", "install", "torch==2.7.1"]\n'
    assert sandbox.given({"Dockerfile": text}).fix("--change-versions").text("Dockerfile") == text
    assert sandbox.faults() == {"gpu-unsupported"}


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        (
            "Dockerfile",
            "FROM pytorch/pytorch:2.4.1-cuda12.1-cudnn9-runtime",
            "Use an image with torch 2.7.0 and CUDA 12.8.",
        ),
        ("env.yml", "channels: [pytorch]\ndependencies: [pytorch, pytorch-cuda=12.4]", "with pip."),
    ],
    ids=range(2),
)
def test_advice_where_no_wheel_is_installed(sandbox, name, text, advice):
    sandbox.given({name: text}, on=machine("linux", "RTX 5090"))
    assert sandbox.finding("gpu-unsupported")["message"].endswith(advice)


@pytest.mark.parametrize(
    ("on", "channels", "listed", "rule"),
    [
        (machine(), "pytorch, nvidia", "pytorch, pytorch-cuda=12.8", "no-such-build"),
        (machine(), "pytorch", "pytorch=2.1.0, cudatoolkit=11.8", "cpu-only-build"),
        (machine(), "pytorch, nvidia", "pytorch=2.5.1, torchvision=0.21, pytorch-cuda=12.4", "companion-mismatch"),
        (machine(), "pytorch, nvidia", "pytorch=2.1.2, pytorch-cuda=12.1, numpy=2.0", "numpy-abi"),
        (machine("linux"), "conda-forge", "numpy=2.1, {pip: [torch==2.2.2]}", "numpy-abi"),
        (machine("macos", None), "pytorch", "pytorch=1.11.0, cudatoolkit=11.3", "platform-unsupported-package"),
        (machine("linux", "RTX 5090"), "pytorch", "pytorch=1.12.1, cudatoolkit=11.3", "gpu-unsupported"),
    ],
    ids=range(7),
)
def test_what_is_certain_of_a_conda_file(sandbox, on, channels, listed, rule):
    text = f"channels: [{channels}]\ndependencies: [python=3.10, {listed}]\n"
    assert sandbox.given({"environment.yml": text}, on=on).faults() == {rule}
