"""A package that is compiled meets the torch and the toolkit that the project's earlier steps have left."""

import pytest

from tests.support.sandbox import LINUX

MISSING = {"toolkit-missing"}
IMAGE = "FROM pytorch/pytorch:2.7.1-cuda12.6-cudnn9-runtime\n"
PROJECT = '[project]\ndependencies = ["torch==2.7.1", "flash-attn"]\n'
CASES = {
    "alone": ("requirements.txt", "torch\nsimple-knn", MISSING),
    "on a base image": ("Dockerfile", IMAGE + "RUN pip install flash-attn", MISSING),
    "without asking for torch": ("Dockerfile", IMAGE + "RUN pip install simple-knn", MISSING),
    "by its repository": (
        "requirements.txt",
        "torch\ngit+https://example.org/a/tiny-cuda-nn.git@v1#subdirectory=b",
        MISSING,
    ),
    "after conda's toolkit": ("env.yml", "dependencies:\n- cuda-nvcc=12.6\n- pip: [torch==2.7.1, flash-attn]", set()),
    "as a wheel": (
        "pyproject.toml",
        PROJECT + '[tool.uv.sources]\nflash-attn = { url = "https://example.org/f.whl" }',
        set(),
    ),
    "told not to compile": (
        "pyproject.toml",
        PROJECT + '[tool.uv.extra-build-variables]\nflash-attn = { FLASH_ATTENTION_SKIP_CUDA_BUILD = "TRUE" }',
        set(),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_compiled_package(sandbox, name):
    file, text, faults = CASES[name]
    assert sandbox.given({file: text}, on=LINUX).faults() - {"extension-needs-wheel"} == faults


def test_a_cpp_extension_needs_no_toolkit_but_meets_setuptools(sandbox):
    files = {"requirements.txt": "", "ops.py": "from torch.utils.cpp_extension import CppExtension\n"}
    sandbox.given(files, on=LINUX, installed={"torch": "2.1.2+cu121", "setuptools": "82.0.0"})
    assert sandbox.faults() == {"known-issue"}
