"""What a base image demands of the driver, and forward compatibility."""

import pytest

from tests.support.sandbox import machine

CUDA_128 = "FROM nvidia/cuda:12.8.1-runtime-ubuntu24.04"
INSTALL = "\nRUN pip install torch==2.8.0\n"


@pytest.mark.parametrize(
    ("gpu", "driver", "text", "severity"),
    [
        ("GeForce RTX 4090", "550.127.05", CUDA_128, "error"),
        ("RTX 4090", "565.77", "FROM nvcr.io/nvidia/cuda:12.8.1-cudnn-devel-ubuntu24.04", "error"),
        ("RTX 4090", "550.127.05", "FROM pytorch/pytorch:2.8.0-cuda12.8-cudnn9-devel", "error"),
        ("RTX 4090", "550.127.05", f"{CUDA_128} AS base\nFROM base", "error"),
        ("RTX 4090", "550.127.05", f"{CUDA_128}\nARG NVIDIA_DISABLE_REQUIRE=1", "error"),
        ("RTX 4090", "550.127.05", f"{CUDA_128}\nENV NVIDIA_DISABLE_REQUIRE=false", "error"),
        ("RTX 4090", "550.127.05", 'FROM python:3.12\nENV NVIDIA_REQUIRE_CUDA="cuda>=12.6"', "error"),
        ("A100", "545.23.08", CUDA_128, "warning"),
        ("RTX 4090", "570.26", CUDA_128, None),
        ("A100", "535.161.08", CUDA_128, None),
        ("RTX A6000", "550.127.05", CUDA_128, None),
        ("RTX 4090", "unknown", CUDA_128, None),
        ("RTX 4090", "535.161.08", "FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04", None),
        ("RTX 4090", "550.127.05", "FROM pytorch/pytorch:2.8.0-cuda12.8-cudnn9-runtime", None),
        ("RTX 4090", "550.127.05", f"{CUDA_128}\nENV NVIDIA_DISABLE_REQUIRE=true", None),
        ("RTX 4090", "550.127.05", f'{CUDA_128}\nENV NVIDIA_REQUIRE_CUDA=""', None),
        ("RTX 4090", "550.127.05", f"{CUDA_128} AS build\nFROM python:3.12\nCOPY --from=build /a /a", None),
    ],
)
def test_the_image_demands_a_driver(sandbox, gpu, driver, text, severity):
    sandbox.given({"Dockerfile": text + INSTALL}, on=machine("linux", gpu, driver))
    found = [one for one in sandbox.check()["findings"] if one["rule"] == "driver-too-old"]
    assert [(one["severity"], one["line"]) for one in found] == ([(severity, 1)] if severity else [])


def test_the_demand_does_not_hold_up_a_fix_of_torch(sandbox):
    text = "FROM nvidia/cuda:12.8.1-runtime-ubuntu24.04\nRUN pip install torch==2.11.0\n"
    sandbox.given({"Dockerfile": text}, on=machine("linux", "RTX 4090", "550.127.05")).fix()
    assert sandbox.predicted()["torch"].startswith("2.11.0+cu12")


@pytest.mark.parametrize(("gpu", "faults"), [("A100", set()), ("GeForce RTX 4090", {"driver-too-old"})])
def test_a_reported_cuda_counts_only_where_forward_compatibility_works(sandbox, gpu, faults):
    sandbox.given("torch==2.14.1\n", on=machine("linux", gpu, "550.127.05", driver_cuda="13.0"))
    assert sandbox.faults() == faults


@pytest.mark.parametrize(
    ("base", "faults"), [("nvidia/cuda:13.0.1-runtime-ubuntu24.04", set()), ("python:3.12", {"driver-too-old"})]
)
def test_nvidias_image_brings_forward_compatibility(sandbox, base, faults):
    files = {"Dockerfile": f"FROM {base}\nRUN pip install torch==2.14.1\n"}
    assert sandbox.given(files, on=machine("linux", "A100", "535.161.08")).faults() == faults
