"""Targets and matrices for tests that call the backends and the solver directly."""

from torchready.backends.target import target_of
from torchready.matrix.matrix import Matrix
from torchready.model.machine import Driver, Gpu, Machine, Python
from torchready.system.matrix_files import bundled_matrix

MATRIX = bundled_matrix()

KEPLER = Gpu("Tesla K80", (3, 7))
PASCAL = Gpu("NVIDIA GeForce GTX 1080", (6, 1))
ADA = Gpu("NVIDIA GeForce RTX 4090", (8, 9))
HOPPER = Gpu("NVIDIA H100", (9, 0))
BLACKWELL = Gpu("NVIDIA GeForce RTX 5090", (12, 0))


def target(*present, platform="linux-x86_64", driver="590.48", python=(3, 11), **fields):
    """Return a target with the given GPUs. `driver` is a version or a Driver, and `fields` are those of a Machine."""
    system, _, arch = platform.partition("-")
    if isinstance(driver, str):
        driver = Driver("ok", driver)
    machine = Machine(system, arch, driver=driver, **{"gpus": present, **fields})
    return target_of(machine, MATRIX, Python(python))


def matrix_with_companions(companions):
    """Return the bundled matrix with more rows in companions.json."""

    def load(name):
        return MATRIX.data(name) | companions if name == "companions" else MATRIX.data(name)

    return Matrix(load)
