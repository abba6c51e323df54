"""A project in which `install` really runs, with a loopback index and stand-ins for torch and the driver."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pip

from tests.support.environments import site_packages
from tests.support.index import PYPI, Wheel, installer_environ
from tests.support.nvml import RTX_4090, stand_in
from tests.support.pythons import make_venv, python_up_to
from tests.support.stand_in_torch import torch_files, torchvision_files
from tests.support.tools import program
from torchready.system.python.environment import read_environment

MIRROR = "/pytorch/whl"
# The newest release that every Python of the tests has.
TORCH, VISION = "2.14.1", "0.29.1"


def torch_wheel(version, cuda=None, requires=()):
    return Wheel(f"torch-{version}-py3-none-any.whl", requires, torch_files(version, cuda))


def vision_wheel(version):
    return Wheel(f"torchvision-{version}-py3-none-any.whl", ["torch"], torchvision_files(version))


class Workshop:
    def __init__(self, sandbox, index):
        self.sandbox, self.index, self.venv = sandbox, index, sandbox.folder / ".venv"
        self.python = sys.executable
        self.environ = installer_environ(index, sandbox.root) | stand_in("575.57.08", [RTX_4090])
        self.environ |= {"TORCHREADY_MIRROR": index.url + MIRROR, "XDG_DATA_HOME": str(sandbox.root / "data")}
        # uv and Poetry look for the project's Python there.
        self.environ["PATH"] += os.pathsep + os.path.dirname(os.path.realpath(sys.executable))

    def with_cpu_torch(self, maker="venv"):
        if maker == "uv":
            self.call("uv", "venv", "-q", "--python", self.python, self.venv)
        else:
            make_venv(self.python, self.venv, pip=True)
        source = f"{self.index.url}{MIRROR}/cpu"
        self.call("uv", "pip", "install", "-q", "--python", self.venv, "--index-url", source, "torch", "torchvision")
        return self

    def with_venv(self, maker, *requirements):
        """Create a venv with the newest pip or with none, and install the requirements without dependencies."""
        if maker == "uv":
            self.call("uv", "venv", "-q", "--python", self.python, self.venv)
        else:
            make_venv(self.python, self.venv)
            (site_packages(self.venv) / "pip").symlink_to(os.path.dirname(pip.__file__))
        if requirements:
            links = []
            if any("+cpu" in requirement for requirement in requirements):
                links = ["--find-links", f"{self.index.url}{MIRROR}/cpu/torch/"]
            self.call("uv", "pip", "install", "-q", "--no-deps", "--python", self.venv, *links, *requirements)
        self.index.requests.clear()
        return self

    def with_new_driver(self):
        """Use a driver that runs PyPI's build, and a Python for which PyPI has that build."""
        self.python = python_up_to(14)
        self.environ |= stand_in("580.95.05", [RTX_4090])
        return self

    def with_old_driver(self):
        self.environ |= stand_in("575.57.08", [RTX_4090])
        return self

    def with_poetry(self):
        self.environ["PATH"] += os.pathsep + os.path.dirname(program("poetry"))
        self.environ |= {"POETRY_KEYRING_ENABLED": "false", "POETRY_CONFIG_DIR": str(self.sandbox.root / "poetry")}
        return self

    def environment(self):
        return read_environment(str(self.venv))

    def versions(self):
        return {name: package.version for name, package in self.environment().packages.items()}

    def call(self, *command):
        subprocess.run(command, cwd=self.sandbox.root, env=self.environ, check=True)

    def install(self, *flags, answers=""):
        command = [sys.executable, "-m", "torchready", "install", *flags]
        return subprocess.run(
            command, cwd=self.sandbox.folder, env=self.environ, input=answers, capture_output=True, text=True
        )

    @contextmanager
    def stalled_install(self, filename):
        """An install that is in the middle of this download, and that is killed unless the block has ended it."""
        stall = self.index.stall(filename)
        command = [sys.executable, "-m", "torchready", "install", "--yes"]
        with subprocess.Popen(
            command,
            cwd=self.sandbox.folder,
            env=self.environ,
            start_new_session=True,
            # A shell starts its background jobs with Ctrl-C ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            try:
                while not stall.reached.wait(0.1):
                    assert process.poll() is None
                yield process
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                self.index.mend()

    def holds(self):
        packages = read_environment(str(self.venv)).packages
        return {name: packages[name].version for name in ("torch", "torchvision") if name in packages}


def publish(index):
    index.add(PYPI, "numpy-2.1.0-py3-none-any.whl", "flask-3.0.3-py3-none-any.whl", torch_wheel(TORCH, "13.0"))
    index.add(PYPI, vision_wheel(VISION))
    for variant in ("cpu", "cu126", "cu130"):
        index.add(f"{MIRROR}/{variant}", torch_wheel(f"{TORCH}+{variant}"), vision_wheel(f"{VISION}+{variant}"))


CPU = {"torch": f"{TORCH}+cpu", "torchvision": f"{VISION}+cpu"}
CUDA = {"torch": f"{TORCH}+cu126", "torchvision": f"{VISION}+cu126"}
