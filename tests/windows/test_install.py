"""`install` with the real pip, against an index on the loopback interface."""

import shutil

import pytest

from tests.support import nvml
from tests.support.index import PYPI, LoopbackIndex, Wheel
from tests.support.sandbox import INDEX
from tests.support.stand_in_torch import torch_files
from tests.windows.console import in_console, plain
from tests.windows.holding import AS_LIBRARY, held
from tests.windows.project import FOLDER_NAME, PINNED

CPU_WHEEL = "torch-2.5.1-cp311-cp311-win_amd64.whl"
CUDA_WHEEL = "torch-2.5.1+cu124-cp311-cp311-win_amd64.whl"
LIBRARY = "torch/lib/c10.dll"


@pytest.fixture
def index(project, tmp_path):
    shared = {
        # Any real DLL will do, for another program to load.
        LIBRARY: nvml.build(tmp_path, windows=True).read_bytes(),
        "torchgen/__init__.py": "def main(): import torch; print(torch.__version__)",
        "{dist-info}/entry_points.txt": "[console_scripts]\ntorchrun = torchgen:main\n",
    }
    with LoopbackIndex() as index:
        index.add(PYPI, "numpy-2.1.0-py3-none-any.whl", "sympy-1.13.1-py3-none-any.whl")
        index.add(PYPI, Wheel(CPU_WHEEL, ["sympy"], torch_files("2.5.1+cpu") | shared))
        index.add("/whl/cu124", Wheel(CUDA_WHEEL, ["sympy"], torch_files("2.5.1+cu124") | shared))
        project.variables |= {
            "TORCHREADY_MIRROR": f"{index.url}/whl",
            "PIP_INDEX_URL": index.url + PYPI,
            "PIP_NO_CACHE_DIR": "1",
            "PIP_RETRIES": "0",
            "PIP_RESUME_RETRIES": "0",
        }
        yield index


@pytest.fixture
def with_cpu_torch(wine, project, index):
    """What `pip install -r requirements.txt` leaves on Windows."""
    project.given(PINNED).make_venv()
    # Much quicker than ensurepip, which the test of a new venv runs.
    for part in (wine.drive_c / "Python/Lib/site-packages").glob("pip*"):
        shutil.copytree(part, project.site_packages / part.name)
    python = wine.path(project.venv / "Scripts/python.exe")
    wine.succeed(python, "-m", "pip", "install", "torch==2.5.1", variables=project.variables)
    return project


def torch_that_runs(project) -> str:
    return project.wine.succeed(project.wine.path(project.venv / "Scripts/torchrun.exe"))


def test_a_venv_is_made_filled_and_verified(project, index):
    outcome = project.given(PINNED).run("install", "--yes", code_page="cp932")
    assert outcome.code == 0, outcome
    assert FOLDER_NAME in outcome.out
    assert CUDA_WHEEL in index.downloads and CPU_WHEEL not in index.downloads
    assert torch_that_runs(project) == "2.5.1+cu124"
    assert project.check()["status"] == "ready"


def test_a_cpu_build_outlives_two_failures_and_is_then_replaced(wine, with_cpu_torch, index):
    project = with_cpu_torch
    with held(wine, project.site_packages / LIBRARY, AS_LIBRARY):
        outcome = project.run("install", "--yes")
    assert outcome.code == 2 and "c10.dll" in outcome.err, outcome

    index.cut_off(CUDA_WHEEL)
    outcome = project.run("install", "--yes")
    assert outcome.code == 2 and CUDA_WHEEL in index.downloads, outcome
    assert (torch_that_runs(project), project.content()) == ("2.5.1+cpu", PINNED.encode())

    index.mend()
    outcome = project.run("install", "--yes")
    assert outcome.code == 0, outcome
    assert torch_that_runs(project) == "2.5.1+cu124"
    assert project.content() == f"-f {INDEX}/cu124/torch/\r\n{PINNED}".encode()
    assert project.faults() == []
    assert sorted(path.name for path in project.venv.iterdir()) == ["Include", "Lib", "Scripts", "pyvenv.cfg"]


def test_the_answer_is_typed_at_a_console(project, index, code_page):
    code, drawn = in_console(project.given(PINNED), "install", answers=("[Y/n]", "n"), code_page=code_page)
    assert code == 0
    assert "Nothing was changed." in plain(drawn)
    assert not project.venv.exists() and index.requests == []
