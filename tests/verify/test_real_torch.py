"""`verify` against real CPU torch, in the venv that TORCHREADY_TEST_TORCH_VENV names."""

import io
import os

import pytest

from tests.support.targets import MATRIX
from torchready.actions.verify import verify
from torchready.model.machine import Driver, Gpu, Machine
from torchready.system.python.environment import read_environment
from torchready.system.python.verifications import remembered


@pytest.fixture
def environment(torch_venv):
    return read_environment(torch_venv)


@pytest.fixture
def environ(tmp_path):
    return {**os.environ, "XDG_CACHE_HOME": str(tmp_path)}


def test_it_passes_on_the_cpu_and_says_so(environment, environ):
    machine, out = Machine("linux", driver=Driver("none"), gpus=()), io.StringIO()
    result = verify(environment, machine, MATRIX, environ, out)
    assert (result.passed, result.device, result.arch_list) == (True, "cpu", ()), out.getvalue()
    assert "cpu elementwise operation ... ok" in out.getvalue() and "cpu reduction ... ok" in out.getvalue()
    assert "cpu convolution and backward pass ... ok" in out.getvalue()
    assert f"torch {environment.packages['torch'].runtime_version} works, on the CPU only" in out.getvalue()
    assert remembered(environment, machine, environ) == result


def test_it_fails_beside_an_nvidia_gpu(environment, environ):
    machine = Machine("linux", driver=Driver("ok", "550.54.14"), gpus=(Gpu("NVIDIA GeForce RTX 4090", (8, 9)),))
    result = verify(environment, machine, MATRIX, environ, io.StringIO())
    assert not result.passed
    assert "is a CPU-only build, so it cannot use the GPU, your NVIDIA GeForce RTX 4090" in result.cause
