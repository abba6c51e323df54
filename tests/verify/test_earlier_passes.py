"""A pass that an earlier release stored ran none of torch's own kernels, and proves nothing of them."""

import json
import os
from pathlib import Path

import pytest

from tests.support.sandbox import BLACKWELL, LINUX, write_machine
from torchready.model.verification import Verification
from torchready.probe.environment import read_environment
from torchready.probe.verifications import remember, remembered, store_path
from torchready.session.host import MachineChoice, load_host

UP_TO_HOPPER = ("sm_50", "sm_80", "sm_86", "sm_90")


def stored_earlier(sandbox, result):
    """Writes the entry as format 1 first had it, and gives what is read back."""
    choice = MachineChoice([str(write_machine(sandbox.root / "machine.toml", sandbox.machine))])
    machine, environment = load_host(choice, os.environ).machine, read_environment(str(sandbox.environment))
    remember(environment, machine, os.environ, result)
    path = Path(store_path(os.environ))
    store = json.loads(path.read_bytes())
    del store["environments"][environment.root]["result"]["ran_kernels"]
    path.write_text(json.dumps(store))
    return remembered(environment, machine, os.environ)


def test_it_opens_whole_and_hides_no_missing_kernels(sandbox):
    sandbox.given("torch\n", on=BLACKWELL, installed={"torch": "2.5.1+cu124"})
    result = Verification(True, "cuda", ("RTX 5090",), UP_TO_HOPPER, "9.1.0")
    assert stored_earlier(sandbox, result) == result
    assert sandbox.findings()["gpu-unsupported"] == "error"


@pytest.mark.parametrize(("kernels", "status"), [(UP_TO_HOPPER, "ready"), ((), "unknown")])
def test_its_list_of_kernels_still_counts(sandbox, kernels, status):
    sandbox.given("torch\n", on=LINUX, installed={"torch": "2.6.0.dev20241001+cu124"})
    stored_earlier(sandbox, Verification(True, "cuda", ("RTX 4090",), kernels))
    assert sandbox.check()["status"] == status
    assert "torchready verify" in sandbox.run("doctor").out
