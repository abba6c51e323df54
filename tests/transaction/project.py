"""What the tests of the transaction share: an index's contents, and a real environment to change."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.environments import site_packages
from tests.support.index import PYPI, LoopbackIndex, Wheel, installer_environ
from tests.support.pythons import make_venv
from tests.support.stand_in_torch import torch_files, torchvision_files
from torchready.actions.transaction.execute import carry_out
from torchready.actions.transaction.install_request import InstallRequest
from torchready.model.environment import Environment
from torchready.system.python.environment import read_environment

CUDA_TORCH = "torch-2.5.1+cu124-py3-none-any.whl"
CUDNN = "nvidia_cudnn_cu12-9.1-py3-none-any.whl"

# For what does not depend on the installer. uv is the quicker one.
once = pytest.mark.parametrize("project", ["uv"], indirect=True)
with_pip = pytest.mark.parametrize("project", ["pip"], indirect=True)


def wheel(name: str, version: str, *requires: str, files: dict[str, str] | None = None) -> Wheel:
    files = {f"{name}/__init__.py": f"__version__ = {version!r}"} if files is None else files
    return Wheel(f"{name}-{version}-py3-none-any.whl", requires, files)


def torch_wheel(version: str, *requires: str, extra: dict[str, str] | None = None) -> Wheel:
    files = torch_files(version) | {
        f"torch/lib/{version.partition('+')[2] or 'pypi'}.so": "a library",
        "torchgen/__init__.py": f"def main(): print({version!r})",
        "{dist-info}/entry_points.txt": "[console_scripts]\ntorchrun = torchgen:main\n",
    }
    return wheel("torch", version, "sympy", *requires, files=files | (extra or {}))


def nvidia_wheel(library: str, cuda: int, version: str, *requires: str) -> Wheel:
    files = {"nvidia/__init__.py": "", f"nvidia/{library}/lib{library}.so": "x" * cuda}
    return wheel(f"nvidia_{library}_cu{cuda}", version, *requires, files=files)


def publish(index: LoopbackIndex) -> None:
    index.add(PYPI, *(wheel(name, version) for name in ("numpy", "sympy") for version in ("1.0", "2.0")))
    index.add(PYPI, torch_wheel("2.5.1"), nvidia_wheel("cublas", 12, "12.4"))
    index.add(PYPI, nvidia_wheel("cudnn", 12, "9.1", "nvidia-cublas-cu12"))
    for label, needs in (("cpu", []), ("cu124", ["nvidia-cudnn-cu12==9.1", "absent; python_version < '3'"])):
        vision = wheel("torchvision", f"0.20.1+{label}", "torch==2.5.1", "numpy")
        vision = vision._replace(files=torchvision_files(f"0.20.1+{label}"))
        index.add(f"/whl/{label}", torch_wheel(f"2.5.1+{label}", *needs), vision)


class Project:
    def __init__(self, folder: Path, index: LoopbackIndex, installer: str) -> None:
        self.root = folder / ".venv"
        self.index = index
        self.installer = installer
        self.environ = installer_environ(index, folder.parent)
        self.out = io.StringIO()

    @classmethod
    def create(cls, folder: Path, index: LoopbackIndex, installer: str, python: str) -> "Project":
        project = cls(folder, index, installer)
        if installer == "uv":
            subprocess.run(
                [sys.executable, "-m", "uv", "venv", "-qp", python, project.root], env=project.environ, check=True
            )
        else:
            make_venv(python, project.root, pip=True)
        links = [word for url in project.links("cpu") for word in ("-f", url)]
        project.by_hand("install", *links, "torch==2.5.1+cpu", "torchvision==0.20.1+cpu", "sympy==1.0", "numpy==2.0")
        return project

    @property
    def environment(self) -> Environment:
        return read_environment(str(self.root))

    @property
    def site(self) -> Path:
        return site_packages(self.root)

    def links(self, label: str) -> tuple[str, ...]:
        return tuple(f"{self.index.url}/whl/{label}/{name}/" for name in ("torch", "torchvision"))

    def request(self, label: str = "cu124") -> InstallRequest:
        return InstallRequest((f"torch==2.5.1+{label}", f"torchvision==0.20.1+{label}", "numpy<2"), self.links(label))

    def carry_out(self, request: InstallRequest) -> bool:
        self.index.requests.clear()
        return carry_out(self.environment, request, self.environ, self.out)

    def by_hand(self, command: str, *arguments: str) -> str:
        python = self.environment.interpreter
        pip = (
            [python, "-m", "pip", command]
            if self.installer == "pip"
            else [sys.executable, "-m", "uv", "pip", command, "-p", python]
        )
        return self.run(*pip, *arguments)

    def run(self, *command: str | Path) -> str:
        done = subprocess.run(command, env=self.environ, cwd=self.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def imported(self, *modules: str) -> str:
        """The versions that the project's Python really imports."""
        code = f"print(*(__import__(name).__version__ for name in {modules or ('torch', 'torchvision', 'numpy')}))"
        return self.run(self.environment.interpreter, "-B", "-c", code)

    def snapshot(self) -> dict[str, bytes | None]:
        """Every file and folder, apart from pip's own and bytecode."""
        found = {}
        for folder, children, files in os.walk(self.root):
            children[:] = [name for name in children if name not in ("__pycache__", "pip", "setuptools")]
            found[folder] = None
            found |= {str(path): path.read_bytes() for name in files if not (path := Path(folder, name)).is_symlink()}
        return found
