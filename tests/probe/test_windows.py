"""The parts of the Windows probe that need no Windows."""

import pytest

from tests.support.environments import write
from torchready.model.machine import Gpu
from torchready.system.machine.diagnosis import diagnose
from torchready.system.machine.driver_answer import DriverAnswer
from torchready.system.machine.operating_system import windows_system
from torchready.system.machine.pci import PciCard, windows_cards
from torchready.system.machine.smi import find_smi


def test_only_graphics_devices_count():
    devices = {
        r"PCI\VEN_10DE&DEV_28A0&SUBSYS_0&REV_A1\4&1": [r"PCI\VEN_10DE&CC_030200", r"PCI\CC_0302"],
        r"PCI\VEN_10DE&DEV_22BE&SUBSYS_0&REV_A1\4&2": [r"PCI\CC_0403"],
        r"PCI\VEN_8086&DEV_A788&SUBSYS_0&REV_04\3&1": [r"PCI\CC_0300"],
    }
    assert windows_cards(devices) == (PciCard("nvidia", "28a0"), PciCard("intel", "a788"))
    assert windows_cards({}) is None


@pytest.mark.parametrize(
    ("environ", "arch"),
    [
        ({"PROCESSOR_ARCHITECTURE": "AMD64"}, "x86_64"),
        ({"PROCESSOR_ARCHITECTURE": "x86", "PROCESSOR_ARCHITEW6432": "AMD64"}, "x86_64"),
        ({"PROCESSOR_ARCHITECTURE": "AMD64", "PROCESSOR_IDENTIFIER": "ARMv8 (64-bit) Family 8"}, "arm64"),
        ({}, None),
    ],
)
def test_the_processor_is_the_machines_not_the_processs(environ, arch):
    assert windows_system(environ, None).arch == arch


def test_a_driver_that_a_32_bit_python_cannot_load_is_not_missing(tmp_path):
    environ, cards = {"WINDIR": str(tmp_path)}, (PciCard("nvidia", "2684"),)
    driver, gpus = diagnose(DriverAnswer("absent"), windows_system(environ, cards))
    assert (driver.state, gpus) == ("none", (Gpu(gpus[0].name),))
    write(tmp_path / "Sysnative/nvcuda.dll")
    assert diagnose(DriverAnswer("absent"), windows_system(environ, cards))[0].state == "unknown"


@pytest.mark.parametrize(
    "folder",
    ["win/System32", "programs/NVIDIA Corporation/NVSMI", "win/System32/DriverStore/FileRepository/nv_dispi.inf_1"],
)
def test_nvidia_smi_is_found_off_the_path(tmp_path, folder):
    program = write(tmp_path / folder / "nvidia-smi.exe")
    program.chmod(0o755)
    assert (
        find_smi("windows", {"WINDIR": f"{tmp_path}/win", "PROGRAMFILES": f"{tmp_path}/programs"}) == program.as_posix()
    )
