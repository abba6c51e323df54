import io
import os
import sys

import pytest

from tests.support.environments import write
from tests.support.systems import posix_only
from tests.toolchain.support import SETUP


def explain(project, text: str) -> tuple[int, str]:
    return project.run("explain", "--error", str(write(project.root / "error.txt", text)))


def test_the_checks_finding_gives_the_fix(project):
    project.on(gpus=["RTX 5090"]).having({"torch": "2.5.1+cu121"})
    code, output = explain(project, "RuntimeError: CUDA error: no kernel image is available for execution")
    assert code == 0
    assert "RTX 5090 (sm_120)" in output
    assert "such as torch 2.7.0+cu128" in output


def test_a_failed_build_is_explained_from_the_projects_scripts(project):
    project.on(toolkit="11.8").with_file("setup.py", SETUP).having({"torch": "2.5.1+cu121"})
    text = "The detected CUDA version (11.8) mismatches the version that was used to compile\nPyTorch (12.1)."
    assert explain(project, text)[1].endswith(
        "Next: Install the CUDA 12.1 toolkit. To keep your toolkit, use torch 2.5.1+cu118.\n"
    )


def test_a_known_issue_that_holds_comes_before_the_general_cause(project):
    project.on(toolkit="12.4").having({"torch": "2.6.0+cu124", "flash-attn": "2.8.3"})
    output = explain(project, "ImportError: flash_attn_2_cuda.so: undefined symbol: _ZN3c105ErrorC2ENS_14Source")[1]
    assert "flash-attn 2.8.3" in output
    assert output.endswith("Next: Use flash-attn 2.7.4.post1.\n")


def test_a_known_issue_from_another_set_up(project):
    output = explain(project, "ImportError: cannot import name 'PILLOW_VERSION' from 'PIL'")[1]
    assert "does not see it in this project" in output
    assert "pillow<7" in output


def test_it_says_when_it_does_not_know(project, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"KeyError: '\xff'")))
    code, output = project.run("explain", "--error", "-")
    assert code == 1
    assert output.startswith("torchready does not know this error.")


@pytest.mark.parametrize("arguments", [("--error", "missing.txt"), ("known-issue", "--error", "-")])
def test_bad_input_is_refused_in_one_line(project, arguments):
    code, output = project.run("explain", *arguments)
    assert (code, output.count("\n")) == (2, 1)
    assert "internal error" not in output


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("no kernel image is available for execution", "supports your RTX 4090"),
        ("sm_120 is not compatible with the current PyTorch installation", "another environment or machine"),
        ("The NVIDIA driver on your system is too old", "is new enough for torch 2.5.1+cu124"),
        ("operator torchvision::nms does not exist", "matches torch 2.5.1+cu124"),
        ("AttributeError: _ARRAY_API not found", "accepts NumPy 2.1.0"),
        ("RuntimeError: Numpy is not available", "accepts NumPy 2.1.0"),
        ("Found no NVIDIA driver on your system", "although this machine has one"),
    ],
)
def test_a_set_up_that_fits_is_not_blamed(project, text, words):
    project.having({"torch": "2.5.1+cu124", "torchvision": "0.20.1+cu124", "numpy": "2.1.0"})
    assert words in " ".join(explain(project, text)[1].split())


def test_a_build_that_cannot_be_judged_is_not_cleared(project):
    project.having({"torch": "2.6.0.dev20241001+cu124"})
    assert "has no code for the GPU, your RTX 4090" in " ".join(
        explain(project, "no kernel image is available")[1].split()
    )


@posix_only("/dev/fd")
def test_an_error_can_come_through_a_named_pipe(project):
    reading, writing = os.pipe()
    os.write(writing, b"CUDA out of memory")
    os.close(writing)
    with open(reading, "rb"):
        assert "too little free memory" in project.run("explain", "--error", f"/dev/fd/{reading}")[1]
