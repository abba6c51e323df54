"""An environment whose wheels are unpacked as an installer would leave them, and what torchready reads from it."""

import io
import os
import time
import zipfile

from tests.support.environments import site_packages, write_environment
from tests.support.index import Wheel
from torchready.backends.target import platform_target
from torchready.system.contents.cache import with_contents
from torchready.system.matrix_files import bundled_matrix
from torchready.system.python.environment import read_environment

MATRIX = bundled_matrix()
TORCH_FILES = {
    "torch/__init__.py": "import torch.nn\n",
    "torch/version.py": "__version__ = '2.14.1+cu130'\ncuda = '13.0'\n",
    "torch/nn/__init__.py": "class Module:\n    pass\n",
}


def wheel(name, version="1.0", files=None, requires=(), installer="pip"):
    files = {"{dist-info}/INSTALLER": f"{installer}\n", **(files or {})}
    return Wheel(f"{name.replace('-', '_')}-{version}-py3-none-any.whl", requires, files)


def torch_wheel(requires=(), files=None, installer="pip"):
    return wheel("torch", "2.14.1", TORCH_FILES | (files or {}), requires, installer)


class Unpacked:
    def __init__(self, folder, *wheels):
        self.root = write_environment(folder / "venv")
        self.site = site_packages(self.root)
        self.environ = {"XDG_CACHE_HOME": str(folder / "cache")}
        self.add(*wheels)

    def add(self, *wheels):
        for package in wheels:
            with zipfile.ZipFile(io.BytesIO(package.archive())) as archive:
                archive.extractall(self.site)

    def age(self):
        """Date every file back, since what has only just changed is not cached."""
        then = time.time() - 100
        for path in (self.root, *self.root.rglob("*")):
            os.utime(path, (then, then))

    def contents(self, platform="linux-x86_64"):
        environment = read_environment(str(self.root), files_only=True)
        target = platform_target(platform, environment.python)
        return with_contents(environment, target, MATRIX, self.environ, files_only=True).contents
