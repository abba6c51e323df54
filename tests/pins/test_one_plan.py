"""The build that a message names is the one that the fix installs, over many files and machines."""

import random
import re

import pytest

from tests.support.sandbox import INDEX, machine

MACHINES = [
    machine("windows", "RTX 4090", "581.57"),
    machine("windows", "RTX 5090", "581.57", "3.11.9"),
    machine("windows", "GTX 1080", "551.23", "3.10.11"),
    machine("windows", "RTX 2060", "560.94", "3.8.10"),
    machine("linux", "RTX 5090", "575.57.08"),
    machine("linux", "RTX 5090", "580.95.05", "3.11.9"),
    machine("linux", "A100", "535.161.08", "3.10.12"),
    machine("linux", "GTX 1080", "580.95.05"),
    machine("linux", "V100", "470.256.02", "3.11.9"),
]
TORCH = ["torch", "torch>=2.1", "torch>=2,<2.6", "torch~=2.7.0", "torch==2.4.1+cu121"]
TORCH += [f"torch=={release}" for release in ("1.8.0", "2.1.2", "2.4.0", "2.5.1", "2.7.1", "2.9.1", "2.14.1")]
SOURCES = ["", "", "", f"--extra-index-url {INDEX}/cu121", f"-f {INDEX}/cu118/torch/"]
COMPANIONS = ["", "", "torchvision", "torchaudio", "torchvision==0.20.1", "xformers"]
OTHERS = [
    "accelerate",
    "timm",
    "whisperx",
    "whisperx==3.8.6",
    "unsloth",
    "pyannote.audio==4.0.2",
    "faster-whisper",
    "onnxruntime-gpu",
    "bitsandbytes",
    "some-unknown-package",
]
LINUX_ONLY = ["vllm", "sglang", "flash-attn", "torch-scatter"]
ADVICE = re.compile(r"(?:Use|[Ss]witch to|[Mm]ove to) torch (\d+\.\d+\.\d+)(?:\+| \()(\w+)")


def generated(seed):
    choose = random.Random(seed)
    on = choose.choice(MACHINES)
    others = OTHERS + LINUX_ONLY if on["os"] == "linux" else OTHERS
    lines = [choose.choice(SOURCES), choose.choice(TORCH), choose.choice(COMPANIONS)]
    lines += {line.partition("=")[0]: line for line in choose.sample(others, choose.choice([0, 0, 1, 1, 2]))}.values()
    return "".join(f"{line}\n" for line in lines if line), on


def advised_builds(sandbox):
    failures = [finding for finding in sandbox.check()["findings"] if finding["severity"] != "info"]
    return {"+".join(match) for finding in failures for match in ADVICE.findall(finding["message"])}


UNCURABLE = (14,)
"""Each build that fits leaves a fault in xformers that no edit cures, so no fix is made."""
TWO_PLANS = pytest.mark.xfail(reason="the cure of a runtime moves whisperx, and that moves torch again", strict=True)


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[TWO_PLANS] * (seed == 22)) for seed in range(48)])
def test_the_fix_installs_the_build_that_the_messages_name(sandbox, seed):
    text, on = generated(seed)
    advised = advised_builds(sandbox.given(text, on))
    assert len(advised) <= 1, text
    fixed = sandbox.fix("--change-versions").text()
    if seed in UNCURABLE:
        assert fixed == text
    elif advised:
        assert {sandbox.predicted()["torch"]} == advised, f"{on}\n{text}\n{fixed}"
