import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchready.model.machine import Gpu
from torchready.system.machine.driver_answer import DriverAnswer
from torchready.system.machine.smi_output import parse_fault, parse_list, parse_query, parse_versions


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("| NVIDIA-SMI 384.81     Driver Version: 384.81   |", ("384.81", None)),
        ("| NVIDIA-SMI 545.29.04   Driver Version: 546.17   CUDA Version: 12.3 |", ("546.17", (12, 3))),
        ("| NVIDIA-SMI 610.10.01   KMD Version: 610.10.01   CUDA UMD Version: 13.3 |", ("610.10.01", (13, 3))),
        ("| NVIDIA-SMI 540.3.0   Driver Version: N/A   CUDA Version: 12.6 |", (None, (12, 6))),
        ("DRIVER version : see below\nKMD version : 610.10\nCUDA UMD version : 13.3", ("610.10", (13, 3))),
    ],
)
def test_versions(text, expected):
    assert parse_versions(text) == expected


def test_a_query_with_gaps_and_a_warning():
    text = (
        "name, uuid, memory.total [MiB], driver_version, compute_cap, mig.mode.current\r\n"
        "NVIDIA A30, GPU-30, 24576 MiB, 550.54.14, 8.0, Enabled\r\n"
        "[Unknown Error], [N/A], Not Supported, 550.54.14, [N/A], [N/A]\r\n"
        "WARNING: infoROM is corrupted\r\n"
    )
    gpus = (Gpu("NVIDIA A30", (8, 0), "GPU-30", 24576, mig=True), Gpu("NVIDIA GPU"))
    assert parse_query(text) == DriverAnswer(version="550.54.14", gpus=gpus)


def test_a_list_counts_gpus_and_not_their_slices():
    text = "GPU 0: NVIDIA A30 (UUID: GPU-30)\r\n  MIG 1g.6gb Device 0: (UUID: MIG-1)\r\nGPU 1: Orin (nvgpu)\r\n"
    assert parse_list(text) == (Gpu("NVIDIA A30", uuid="GPU-30", mig=True), Gpu("Orin (nvgpu)"))


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("It couldn't communicate with the NVIDIA driver. Try again.", "not-loaded"),
        ("Failed to initialize NVML: Driver/library version mismatch", "mismatch"),
        ("Failed to initialize NVML: Unknown Error", "unknown-error"),
        ("Unable to determine the device handle for GPU1: Unknown Error", "lost"),
        ("|  0  N/A  4321  C+G  Insufficient Permissions  N/A |", None),
    ],
)
def test_faults(text, fault):
    assert (parse_fault(text) or DriverAnswer()).fault == fault


pieces = ["name", ", ", "\n", "compute_cap", "memory.total", "8.9", "²", "GPU 0: ", "Driver Version: ", "GPU is lost"]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from(pieces) | st.text(max_size=3)).map("".join))
def test_any_text_gives_well_formed_values(text):
    version, _ = parse_versions(text)
    assert version is None or version.replace(".", "").isdecimal()
    assert all(gpu.name for gpu in (*parse_list(text), *((parse_query(text) or DriverAnswer()).gpus or ())))
    assert "\n" not in (parse_fault(text) or DriverAnswer()).detail
