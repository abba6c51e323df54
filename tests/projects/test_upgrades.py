"""What a later install command does to the torch that is there."""

import pytest

from tests.support.sandbox import INDEX

FIRST = f"FROM python:3.12\nRUN pip install torch==2.6.0 -i {INDEX}/cu124\n"


@pytest.mark.parametrize(
    ("command", "torch"),
    [
        ("pip install --upgrade accelerate", "2.6.0+cu124"),
        ("pip install --upgrade torch", "2.16.0+cu132"),
        ("pip install --upgrade torchvision", "2.16.0+cu132"),
        ("pip install --upgrade --upgrade-strategy eager accelerate", "2.16.0+cu132"),
        ("uv pip install --upgrade accelerate", "2.16.0+cu132"),
        ("run_pip_quiet -r requirements.txt", "2.7.1+cu126"),
        ("Invoke-Pip -r requirements.txt", "2.7.1+cu126"),
        ("pip download -r requirements.txt", "2.6.0+cu124"),
        ("run_pipeline -r requirements.txt", "2.6.0+cu124"),
    ],
)
def test_the_torch_that_is_left(sandbox, command, torch):
    sandbox.given({"Dockerfile": f"{FIRST}RUN {command}\n", "requirements.txt": "torch==2.7.1\n"})
    last = [one for one in sandbox.check()["predictions"] if one["route"] and one["package"] == "torch"][-1]
    assert f"{last['version']}+{last['variant']}" == torch
