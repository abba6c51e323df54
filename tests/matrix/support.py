"""A release far beyond any that the bundled data will have, and short ways to update and to look."""

import json
import os
from pathlib import Path

from jsonschema import Draft202012Validator

from tests.matrix.indexes import LINUX, MAC, PYPI, WINDOWS, wheel
from torchready.actions.update import update_store
from torchready.actions.update.changes import describe_update
from torchready.system.matrix_files import current_matrix, matrix_folder

TODAY = "2090-06-15"
CUDA_RUNTIME = 'cuda-toolkit[cudart]==19.0.1; platform_system == "Linux"'
TRITON = 'triton==12.0.0; platform_system == "Linux" and python_version < "3.13"'


def publish_on_pypi(site, release="9.0.0"):
    """torch and torchvision with the same number, for CUDA 19.0 on Linux."""
    for platform, label, cuda in ((LINUX, "+cu190", "'19.0'"), (WINDOWS, "+cpu", "None"), (MAC, "", "None")):
        inside = f"__version__ = '{release}{label}'\ncuda: Optional[str] = {cuda}\n"
        for python in ("cp313t", "cp312", "cp313"):
            site.pypi.append(wheel("torch", release, platform, CUDA_RUNTIME, TRITON, python=python, inside=inside))
        inside = f"__version__ = '{release}{label}'\n" + "cuda = 19000\n" * (platform == LINUX)
        needs = (f"torch (=={release})", "torch>=1; extra == 'old'", "numpy")
        site.pypi.append(wheel("torchvision", release, platform, *needs, inside=inside, requires_python=">=3.12"))


def publish_on_index(site, release="9.0.0", variants=("cpu", "cu190")):
    for variant in variants:
        for platform in (LINUX, WINDOWS):
            full = f"{release}+{variant}"
            site.add(variant, *(wheel("torch", full, platform, python=python) for python in ("cp312", "cp314")))
            site.add(variant, wheel("torchvision", full, platform, f"torch=={full}"))


def publish(site, release="9.0.0"):
    publish_on_pypi(site, release)
    publish_on_index(site, release)


def point_at(monkeypatch, url):
    monkeypatch.setenv("TORCHREADY_MIRROR", f"{url}/whl")
    monkeypatch.setenv("PIP_INDEX_URL", url + PYPI)


def update(today=TODAY):
    """The report."""
    return "\n".join(describe_update(update_store(os.environ, today, lambda line: None)))


def rows(package, release, platform):
    """Of the data in use, by place."""
    return {build.where[0]: build for build in current_matrix(os.environ).builds(package, platform).of(release)}


def schema_path(name):
    return Path(matrix_folder(), "schema", f"{name.partition('/')[0]}.schema.json")


def schema_faults(name, data):
    validator = Draft202012Validator(json.loads(schema_path(name).read_bytes()))
    return [f"{name}{error.json_path[1:]}: {error.message[:200]}" for error in validator.iter_errors(data)]
