"""A result is remembered for one install, its GPUs and its driver."""

import json
import os
from pathlib import Path

import pytest

from tests.support.environments import install, site_packages, write_environment
from torchready.model.machine import Driver, Gpu, Machine
from torchready.model.verification import Verification
from torchready.system.python.environment import read_environment
from torchready.system.python.verifications import remember, remembered, store_path

MACHINE = Machine("linux", driver=Driver("ok", "550.54.14"), gpus=(Gpu("Tesla T4", (7, 5), "GPU-1"),))
RESULT = Verification(True, "cuda", ("Tesla T4",), ("sm_75", "compute_90"), "9.1.0")


@pytest.fixture
def environ(tmp_path):
    return {"XDG_CACHE_HOME": str(tmp_path / "cache")}


@pytest.fixture
def environment(tmp_path, environ):
    environment = read_environment(str(write_environment(tmp_path / "venv", {"torch": "2.5.1+cu124"})))
    remember(environment, MACHINE, environ, RESULT)
    return environment


def test_each_environment_has_its_own_result(environment, environ, tmp_path):
    other = read_environment(str(write_environment(tmp_path / "other", {"torch": "2.5.1+cu124"})))
    assert remembered(other, MACHINE, environ) is None
    failure = Verification(False, cause="It broke.", next_step="Mend it.")
    remember(other, MACHINE, environ, failure)
    assert [remembered(each, MACHINE, environ) for each in (environment, other)] == [RESULT, failure]
    assert os.listdir(tmp_path / "cache/torchready") == ["verifications.json"]


@pytest.mark.parametrize(
    "change",
    [
        {"driver": Driver("ok", "560.28.03")},
        {"driver": Driver("broken", "550.54.14")},
        {"gpus": (Gpu("Tesla T4", (7, 5), "GPU-2"),)},
        {"gpus": None},
        {"env": {"LD_LIBRARY_PATH": "/usr/local/cuda-11/lib64"}},
        {"env": {"CUDA_VISIBLE_DEVICES": ""}},
    ],
)
def test_another_machine_has_no_result(environment, environ, change):
    assert remembered(environment, MACHINE._replace(**change), environ) is None


def test_installing_the_same_version_again_ends_the_result(environment, environ):
    os.utime(site_packages(Path(environment.root)) / "torch-2.5.1+cu124.dist-info", (1, 1))
    assert remembered(environment, MACHINE, environ) is None


@pytest.mark.parametrize(
    ("name", "expected"), [("numpy", None), ("torchvision", None), ("nvidia_cudnn_cu12", None), ("flask", RESULT)]
)
def test_only_packages_that_the_test_runs_end_the_result(environment, environ, name, expected):
    install(site_packages(Path(environment.root)), name, "2.0.0")
    assert remembered(read_environment(environment.root), MACHINE, environ) == expected


@pytest.mark.parametrize(
    "content", [b"", b"\xff{", b"[]", b'{"format": 1, "environments": 3}', b"[" * 100_000], ids=len
)
def test_a_damaged_store_is_ignored_and_replaced(environment, environ, content):
    Path(store_path(environ)).write_bytes(content)
    assert remembered(environment, MACHINE, environ) is None
    remember(environment, MACHINE, environ, RESULT)
    assert remembered(environment, MACHINE, environ) == RESULT


@pytest.mark.parametrize(
    "field", ["format", "passed", "device", "device_names", "arch_list", "cudnn", "cause", "ran_kernels", "new"]
)
def test_another_format_or_a_wrong_type_is_ignored(environment, environ, field):
    path = Path(store_path(environ))
    store = json.loads(path.read_bytes())
    (store if field == "format" else store["environments"][environment.root]["result"])[field] = 2
    path.write_text(json.dumps(store))
    assert remembered(environment, MACHINE, environ) is None


def test_a_failure_ends_with_any_package_or_another_library_path(environment, environ):
    failure = Verification(False, cause="It broke.", next_step="Mend it.")
    remember(environment, MACHINE, environ, failure)
    assert remembered(environment, MACHINE._replace(env={"LD_LIBRARY_PATH": "/opt/lib"}), environ) is None
    install(site_packages(Path(environment.root)), "filelock", "3.0.0")
    assert remembered(read_environment(environment.root), MACHINE, environ) is None
