import json
import os
import re

import pytest

from tests.support.environments import write
from tests.support.systems import linux_only
from tests.toolchain.support import SETUP, run
from torchready.actions.build.choice import choose
from torchready.actions.build.smoke_test import smoke_test
from torchready.cli.arguments import parse_arguments
from torchready.cli.opening import open_session
from torchready.model.machine import Gpu
from torchready.session.survey import full_survey

READY = {
    "toolkits": [{"root": "/opt/cuda-12.4", "version": "12.4"}],
    "selected": "/opt/cuda-12.4",
    "nvcc": "/opt/cuda-12.4",
    "compilers": [{"kind": "gcc", "version": "12.2", "path": "/usr/bin/gcc"}],
    "cudnn": [{"include": "/usr/include", "version": "9.1.0", "library": "/usr/lib"}],
    "tools": ["git"],
    "path": [],
    "free_disk_gb": 100,
}


def row(output: str, label: str) -> str:
    return " ".join(re.search(rf"^{re.escape(label)} +(.*)", output, re.MULTILINE)[1].split())


def build(project, **toolchain) -> tuple[int, str]:
    return project.on(toolkit="12.4", toolchain=READY | toolchain).run("doctor", "--build")


def test_a_wheel_needs_neither_toolkit_nor_cudnn(project):
    project.on(toolkit="12.4", toolchain=READY | {"stale_path": ["/opt/cuda-9/bin"]}).having({"torch": "2.5.1+cu121"})
    code, output = project.run("doctor")
    assert row(output, "Toolkit") == "- 12.4 in /opt/cuda-12.4 is not needed: CUDA 12.1 is bundled with torch"
    assert row(output, "cuDNN") == "ok about 9.1, bundled with torch; 9.1.0 in /usr is not needed"
    assert (code, "PATH" in output, "Compiler" in output) == (0, False, False)


def test_an_extension_makes_the_toolchain_matter(project):
    toolchain = READY | {"stale_path": ["/opt/cuda-9/bin"]}
    project.on(toolkit="12.4", toolchain=toolchain).with_file("setup.py", SETUP).having({"torch": "2.5.1+cu118"})
    code, output = project.run("doctor")
    assert row(output, "Toolkit") == "problem 12.4 in /opt/cuda-12.4, needed for the CUDA code in setup.py"
    assert row(output, "PATH") == "note /opt/cuda-9/bin does not exist"
    assert (code, row(output, "Next:")) == (
        1,
        "Install the CUDA 11.8 toolkit. To keep your toolkit, use torch 2.5.1+cu124.",
    )


def test_a_missing_toolkit_is_not_blamed_on_the_files(project):
    project.with_file("README.md", "```\npip install flash-attn --no-build-isolation\n```\n")
    output = project.requiring("torch==2.7.1", "flash-attn").run("doctor")[1]
    assert row(output, "Toolkit") == "problem none, and needed for flash-attn"
    assert row(output, "Files").startswith("ok")
    assert row(output, "Next:") == "Install the CUDA 12.6 toolkit, to match torch."


def test_an_old_cpp_runtime_on_windows(project):
    project.on(os="windows", toolchain={"vc_runtime": "14.29"}).having({"torch": "2.9.0+cu128"})
    output = project.run("doctor")[1]
    assert "older than 14.40" in row(output, "C++ runtime")
    assert output.count("WinError 1114") == output.count("Redistributable") == 1


@pytest.mark.parametrize(("python", "noticed"), [("other/bin/python", True), ("venv/bin/python", False)])
def test_a_notebook_whose_kernel_is_another_python(project, monkeypatch, python, noticed):
    project.having({"torch": "2.5.1+cpu"})
    write(project.root / "jupyter/kernels/ml/kernel.json", json.dumps({"argv": [str(project.root / python)]}))
    notebook = {"cells": [], "metadata": {"kernelspec": {"display_name": "ML", "name": "ml"}}}
    project.with_file("train.ipynb", json.dumps(notebook))
    monkeypatch.setenv("JUPYTER_PATH", str(project.root / "jupyter"))
    output = run("doctor", *project.environment)[1]
    assert ("train.ipynb uses the kernel ml" in output, "-m ipykernel install" in output) == (noticed, noticed)


def test_the_steps_come_in_order(project):
    code, output = build(project.on(gpus=["RTX 4090", "RTX 3090"]).requiring("torch==2.5.1"))
    steps = [
        "python3.11 -m venv venv",
        "--branch v2.5.1 https://github.com/pytorch/pytorch",
        "git submodule update --init --recursive",
        "export TORCH_CUDA_ARCH_LIST='8.6;8.9'",
        "python setup.py bdist_wheel",
        "--branch v0.20.1 https://github.com/pytorch/vision",
        "--find-links wheels torch==2.5.1+local torchvision==0.20.1+local",
        "torchready verify",
    ]
    assert code == 0
    assert re.search(".*".join(map(re.escape, steps)), output, re.DOTALL)
    assert "You may not need to" in output


def test_a_newer_release_is_built_with_pip(project):
    toolkit = {"toolkits": [{"root": "/opt/cuda-12.8", "version": "12.8"}]}
    output = build(project.requiring("torch==2.9.1"), **toolkit)[1]
    assert "pip install --group dev" in output
    assert "pip wheel --no-build-isolation" in output
    assert "setup.py" not in output


@pytest.mark.parametrize(
    ("toolchain", "label", "advice"),
    [
        ({"compilers": [{"kind": "gcc", "version": "14.2"}]}, "Compiler", "Install GCC 13"),
        ({"compilers": [{"kind": "gcc", "version": "9.3"}]}, "Compiler", "Install GCC 13"),
        ({"cudnn": []}, "cuDNN", "Install cuDNN 8.5 or later for CUDA 12"),
        ({"tools": ["cmake"]}, "Tools", "Install git."),
        ({"free_disk_gb": 12}, "Disk", "Free 18 GB"),
        ({"toolkits": [{"root": "/opt/cuda-10.2", "version": "10.2"}]}, "Toolkit", "Install the CUDA 12.4 toolkit"),
    ],
)
def test_a_missing_prerequisite(project, toolchain, label, advice):
    code, output = build(project.requiring("torch==2.5.1"), **toolchain)
    assert (code, row(output, label).split()[0]) == (1, "problem")
    assert row(output, "Next:").startswith(advice)


def test_what_a_machine_file_leaves_out_is_no_problem(project):
    code, output = project.on(toolkit="12.4").requiring("torch==2.5.1").run("doctor", "--build")
    assert (code, row(output, "Compiler").split()[0]) == (0, "unknown")


@pytest.mark.parametrize(
    ("vendor", "mkl", "told"), [("amd", "2020.0", True), ("amd", "2020.1", False), ("intel", "2019.4", False)]
)
def test_the_variable_for_amd_is_only_for_an_mkl_that_reads_it(project, vendor, mkl, told):
    output = build(project.requiring("torch==2.5.1"), cpu_vendor=vendor, mkl=mkl)[1]
    assert ("export MKL_DEBUG_CPU_TYPE=5" in output) == told


def test_on_windows_the_steps_choose_a_toolset_that_nvcc_takes(project):
    compilers = [
        {"kind": "msvc", "version": toolset, "path": f"C:/V S/VC/Tools/MSVC/{toolset}/bin/Hostx64/x64/cl.exe"}
        for toolset in ("14.44.1", "14.38.1")
    ]
    toolkits = [{"root": "C:/CUDA/v12.1", "version": "12.1"}]
    project.on(os="windows").requiring("torch==2.5.1")
    code, output = build(project, compilers=compilers, toolkits=toolkits, long_paths=False)
    assert code == 0
    assert re.search(r"Enter-VsDevShell -VsInstallPath 'C:\\V S' .*-vcvars_ver=14.38'", output)
    assert "$env:CUDA_PATH = 'C:\\CUDA\\v12.1'" in output
    assert "LongPathsEnabled" in output


def test_where_no_wheel_fits_the_check_points_here_and_an_old_release_is_chosen(project):
    project.on(gpus=[{"name": "GT 730", "compute_capability": "3.5"}], driver="470.256.02").requiring("torch")
    assert any("`torchready doctor --build`" in one["message"] for one in project.findings())
    output = project.run("doctor", "--build")[1]
    assert output.startswith("Building torch 2.7.1 from source with CUDA 11.8 for your GT 730 (sm_35).")


@pytest.mark.slow
@pytest.mark.usefixtures("cuda_compilers")
@pytest.mark.parametrize(("capability", "verdict", "words"), [((8, 0), "ok", "sm_80"), ((9, 9), "problem", "_99")])
def test_the_smoke_test_with_the_real_compilers(project, capability, verdict, words):
    session = open_session(parse_arguments(["doctor", "--build"]))
    survey = full_survey(session)
    choice = choose(session, survey.machine)
    if not (choice.toolkit and choice.compiler):
        pytest.skip("the installed nvcc and GCC cannot build any release")
    note = smoke_test(choice._replace(target=choice.target._replace(gpus=(Gpu("GPU", capability),))), survey.place)
    assert note.verdict == verdict
    assert words in note.text
    assert os.listdir(project.folder) == []


@linux_only("a CUDA toolkit with GCC")
def test_check_probes_the_toolchain_and_runs_nothing_of_the_project(project, monkeypatch):
    for name in ("nvcc", "gcc", "g++"):
        write(project.folder / f"tools/bin/{name}", f"#!/bin/sh\necho > '{project.root}/ran'\n").chmod(0o755)
    write(project.folder / "tools/version.txt", "CUDA Version 12.4.1")
    project.with_file("setup.py", SETUP).having({"torch": "2.5.1+cu118"})
    monkeypatch.setenv("PATH", str(project.folder / "tools/bin"))
    assert "The CUDA toolkit is 12.4" in run("check", *project.environment)[1]
    assert "lies within the project" in run("doctor", "--build", *project.environment)[1]
    assert not (project.root / "ran").exists()


def test_a_torch_without_kernels_is_not_called_ok(project):
    project.on(gpus=["RTX 5090"]).requiring("torch==2.5.1").having({"torch": "2.5.1+cu124"})
    output = project.run("doctor")[1]
    assert row(output, "torch") == "problem 2.5.1+cu124"
    assert row(output, "Files").endswith("which would not work as it stands")


def test_each_size_of_memory_is_shown(project):
    project.on(gpus=[{"name": "RTX 3060", "memory_mib": 12288}, {"name": "RTX 4090", "memory_mib": 24564}])
    assert row(project.run("doctor")[1], "GPU").endswith(", 12 and 24 GB")


def test_a_hidden_gpu_is_the_next_step(project):
    project.on(env={"CUDA_VISIBLE_DEVICES": ""}).having({"torch": "2.5.1+cu124"})
    assert "Next: Unset CUDA_VISIBLE_DEVICES" in project.run("doctor")[1]


def test_a_conda_project_is_sent_to_conda(project):
    project.with_file(
        "environment.yml", "channels: [pytorch]\ndependencies: [pytorch=2.5.1, pytorch-cuda=12.4, mkl<2024]"
    )
    assert project.run("doctor")[1].endswith("Next: Run `conda env create -f environment.yml`.\n")


def test_a_fault_of_the_files_alone_is_put_on_the_files(project):
    project.on(gpus=["RTX 5090"]).requiring("torch==2.5.1").having({"torch": "2.7.0+cu128"})
    output = project.run("doctor")[1]
    assert [row(output, label).split()[0] for label in ("GPU", "torch", "Files")] == ["ok", "ok", "problem"]
    assert "torchready install" not in output
