"""After a fix for one system, real pip and uv give the other the build that it had."""

import pytest

from tests.differential.generate import CARDS, Sample
from tests.differential.test_pip import pip_picks
from tests.differential.test_uv import compiled
from tests.support.environments import write_environment
from tests.support.sandbox import INDEX

DRIVERS = {"linux": "575.57.08", "windows": "576.28"}


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize(
    ("system", "text", "fixed"),
    [
        ("windows", "torch==2.7.1\ntorchvision==0.22.1\n", "2.7.1+cu128"),
        ("windows", "torchvision==0.22.1\n", "2.7.1+cu128"),
        ("windows", f"--extra-index-url {INDEX}/cu118\ntorch>=2.7,<2.8\n", "2.7.1+cu128"),
        ("windows", f"--index-url {INDEX}/cu130\ntorch>=2.4,<2.11\n", "2.10.0+cu128"),
        ("linux", f"--index-url {INDEX}/cu118\ntorch==2.7.1\ntorchvision\n", "2.7.1+cu128"),
    ],
    ids=range(5),
)
def test_the_other_system_keeps_its_build(world, sandbox, installer, system, text, fixed):
    own, other = (Sample(one, "3.12", CARDS[-1], DRIVERS[one], {}, "") for one in sorted(DRIVERS, key=system.__ne__))
    picks = pip_picks if installer == "pip" else compiled
    sandbox.given(text, on=own.machine)
    if installer == "uv":
        sandbox.environment = write_environment(sandbox.root / "venv", python="3.12.4", os=system, kind="uv")
    before = picks(world, sandbox, other)
    sandbox.fix()
    assert picks(world, sandbox, own)["torch"] == fixed
    assert picks(world, sandbox, other) == before
    assert before
